"""Start, follow and stop a campaign's DAGMan job."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from poolgate.campaigns import progress
from poolgate.campaigns.dag import DAG, submit_lines, write_dag
from poolgate.campaigns.node import RUN
from poolgate.campaigns.plan import Plan
from poolgate.campaigns.records import Record, Records
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError, on_one_line
from poolgate.files import read_state
from poolgate.policy.schema import Policy
from poolgate.waiting import wait_for


@dataclass
class Standing:
    is_running: bool
    steps: progress.Progress
    broken: dict[str, str]  # the cause, by task
    queue: str = ""

    @property
    def is_complete(self) -> bool:
        counts = [each["states"] for each in self.steps.values()]
        return all(states["succeeded"] == sum(states.values()) for states in counts)


def is_running(state_dir: Path, host: Host) -> bool:
    return host.has_job(f"{_own_jobs(state_dir, host)} && JobUniverse == 7")


def queue_in_words(state_dir: Path, host: Host) -> str:
    """Empty if it is not running."""
    rows = host.values(_own_jobs(state_dir, host), ["JobUniverse", "JobStatus", "HoldReason"])
    if not any(universe == "7" for universe, _, _ in rows):
        return ""
    for universe, status, reason in rows:
        if (universe, status) == ("7", "5"):
            return f"DAGMan is held: {reason}; release it, or stop the campaign"
    statuses = [status for universe, status, _ in rows if universe != "7"]
    return "jobs: {} idle, {} running, {} held".format(*map(statuses.count, "125"))


def _own_jobs(state_dir: Path, host: Host) -> str:
    ours = f'{progress.CAMPAIGN} =?= "{progress.campaign_id(state_dir)}"'
    return f'{ours} && Owner =?= "{host.account_name}" && RoutedFromJobId is undefined'


def standing_of_plan(plan: Plan) -> Standing:
    keys = (f"{name}/{task.name}" for name, each in plan.steps.items() for task in each.tasks)
    after = {name: each.step.after for name, each in plan.steps.items()}
    return _standing(False, after, {key: plan.records[key] for key in keys})


def standing_of_run(store: Records, running: bool) -> Standing:
    steps = read_state(store.folder / "run" / RUN, lambda run: dict(run["steps"])) or {}
    after = {name: step["after"] for name, step in steps.items()}
    records = progress.running_records(store)
    if not running:
        records |= {
            k: Record() for k, r in records.items() if r.state not in ("succeeded", "broken")
        }
    return _standing(running, after, records)


def _standing(running: bool, after: dict[str, list[str]], records: dict[str, Record]) -> Standing:
    broken = {key: record.cause for key, record in records.items() if record.state == "broken"}
    return Standing(running, progress.count_states(after, records.items()), broken)


def remember(plan: Plan) -> None:
    """What planning has found out. Callers hold the lock."""
    plan.checksums.save()
    will_run = any(each.to_run for each in plan.steps.values())
    for name, each in plan.steps.items() if will_run or plan.found_done else ():
        for task in (task for task in each.tasks if task.name in each.done):
            key = f"{name}/{task.name}"
            # A task that is about to run goes by the reports of those before it.
            if key in plan.found_done or not plan.store.report_path(key).exists():
                outputs = dict(zip(task.outputs, each.done[task.name], strict=True))
                report = plan.store.of(key)[1] | {"task": key, "outputs": outputs}
                plan.store.write_report(key, plan.records[key], report)
    if plan.found_done:
        plan.store.rewrite(plan.records)


def start(plan: Plan, policy: Policy, host: Host) -> None:
    """Callers hold the lock, and have seen that it is not running."""
    proxy = _proxy() if plan.campaign.proxy else None
    stop(plan.store.folder, host)  # the jobs of a DAGMan that was removed by force
    folder = write_dag(plan, policy, proxy)
    host = replace(host, folder=folder)
    for name in plan.steps:
        lines = [*submit_lines(plan, name, policy, proxy), "queue\n"]
        done = host.attempt("condor_submit", "-dry-run", os.devnull, "-", stdin="\n".join(lines))
        if done.returncode:
            raise UsageError(f"step {name}: {on_one_line(PoolgateError(done.stderr))}")
    plan.store.rewrite(plan.records)
    shown = progress.encode(plan.path.stem, standing_of_plan(plan).steps)
    own = {
        progress.CAMPAIGN: f'"{progress.campaign_id(plan.store.folder)}"',
        progress.PROGRESS: shown,
    }
    options = [word for name, value in own.items() for word in ("-append", f"+{name} = {value}")]
    host.run("condor_submit_dag", "-notification", "never", *options, DAG)


def stop(state_dir: Path, host: Host) -> bool:
    """Whether it had any job. What has succeeded stays."""
    ours = _own_jobs(state_dir, host)
    if not host.has_job(ours):
        return False
    host.act_on_jobs(f"{ours} && JobStatus != 3", "condor_rm", "-constraint", ours)
    wait_for("DAGMan to end", lambda: not is_running(state_dir, host), 300)
    return True


def _proxy() -> str:
    path = os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}"
    if not os.path.isfile(path):
        raise PoolgateError(f"there is no proxy at {path}; run voms-proxy-init")
    return os.path.abspath(path)
