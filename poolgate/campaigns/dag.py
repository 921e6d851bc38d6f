"""Write a plan as a DAG, with a node for each job. node.py makes each job when it is due."""

import json
import math
import shlex
import shutil
import sys
from pathlib import Path

from poolgate.campaigns import runner
from poolgate.campaigns.node import NODES, RUN, SKIP
from poolgate.campaigns.plan import Plan
from poolgate.campaigns.progress import CAMPAIGN, campaign_id
from poolgate.campaigns.schema import Step
from poolgate.campaigns.tasks import shared_files
from poolgate.files import write_state
from poolgate.policy.network import Tags
from poolgate.policy.schema import Policy

DAG = "campaign.dag"
# If it is strict, as by default, DAGMan ends at a mere warning, such as that it is under /tmp.
_DAGMAN_CONFIG = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\nDAGMAN_USE_STRICT = 0\n"
# A job that is held for a failed transfer would otherwise wait for a person.
_IS_STUCK = "JobStatus == 5 && !member(HoldReasonCode, {1, 16}) && RoutedFromJobId is undefined"


def submit_lines(plan: Plan, name: str, policy: Policy, proxy: str | None) -> list[str]:
    """Those that are the same for all of a step's jobs."""
    step = plan.campaign.steps[name]
    lines = {
        "executable": "runner.py",
        "should_transfer_files": "YES",
        "request_cpus": step.cpus,
        "request_memory": math.ceil(step.memory / 1024**2),
        "request_disk": step.disk and math.ceil(step.disk / 1024),
        "request_gpus": step.gpus,
        "x509userproxy": proxy and proxy.replace("$", "$(DOLLAR)"),
        "periodic_remove": _IS_STUCK,
        f"+{policy.walltime_attribute}": step.time
        and math.ceil(step.time * step.tasks_per_job / 60),
        f"+{(policy.tags or Tags()).attribute}": step.kind and str(step.kind == "io"),
        f"+{CAMPAIGN}": f'"{campaign_id(plan.store.folder)}"',
        **step.submit,
    }
    return [f"{key} = {value}" for key, value in lines.items() if value]


def write_dag(plan: Plan, policy: Policy, proxy: str | None) -> Path:
    """Returns its folder."""
    folder = plan.store.folder / "run"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "jobs").mkdir(parents=True)
    shutil.copyfile(runner.__file__, folder / "runner.py")
    (folder / "runner.py").chmod(0o755)
    (folder / "dagman.conf").write_text(_DAGMAN_CONFIG)
    # A DAG cannot quote a path with a space in it.
    script, lines = "node.sh", ["CONFIG dagman.conf"]
    command = f'exec {shlex.quote(sys.executable)} -m poolgate.campaigns.node "$@"'
    (folder / script).write_text(f"#!/bin/sh\n{command}\n")
    (folder / script).chmod(0o755)
    node_of: dict[tuple[str, str], str] = {}
    ends: dict[str, str] = {}
    steps = {}
    with (folder / NODES).open("wb") as nodes:
        for index, (name, each) in enumerate(plan.steps.items()):
            step, own_nodes = each.step, []
            shared = {place: each.checksums[place] for place in shared_files(step)}
            steps[name] = _settings(step) | {
                "shared": shared,
                "submit": submit_lines(plan, name, policy, proxy),
                "tasks": len(each.tasks),
            }
            write_state(
                folder / f"tasks/{name}.json", {"names": [task.name for task in each.tasks]}
            )
            for number, share in enumerate(each.jobs()):
                node = f"{name}.{index}.{number}"
                tasks = [
                    {
                        "name": task.name,
                        "own": own,
                        "files": {place: each.checksums[place] for place in task.files},
                        "follows": task.follows,
                        "events": task.events,
                        "outputs": task.outputs,
                    }
                    for task, own in share
                ]
                lines += [
                    f"JOB {node} jobs/{nodes.tell()}/job.sub",
                    f"SCRIPT PRE {node} {script} pre {nodes.tell()}",
                    f"SCRIPT POST {node} {script} post {nodes.tell()} $RETURN $JOBID",
                    f"PRE_SKIP {node} {SKIP}",
                    f"RETRY {node} {(step.retries + 2) * len(share)}",  # the reports count
                    f"PRIORITY {node} {index}",
                ]
                nodes.write(json.dumps({"step": name, "tasks": tasks}).encode() + b"\n")
                followed = (step.follows or "", (n for task, _ in share for n in task.follows))
                parents = {node_of.get((followed[0], other)) for other in followed[1]}
                parents |= set(map(ends.get, step.needs))
                if names := sorted(filter(None, parents)):
                    lines.append(f"PARENT {' '.join(names)} CHILD {node}")
                node_of |= {(name, task.name): node for task, _ in share}
                own_nodes.append(node)
            if own_nodes and any(name in other.needs for other in plan.campaign.steps.values()):
                ends[name] = end = f"{name}.{index}.end"
                lines += [f"JOB {end} none NOOP", f"PARENT {' '.join(own_nodes)} CHILD {end}"]
    (folder / DAG).write_text("\n".join(lines) + "\n")
    run = {"name": plan.path.stem, "sites_attribute": policy.sites_attribute, "steps": steps}
    write_state(folder / RUN, run)
    return folder


def _settings(step: Step) -> dict[str, object]:
    kept = ("command", "parameters", "needs", "setup", "image", "sites", "retries", "patience")
    return {key: getattr(step, key) for key in (*kept, "patterns", "follows", "after")} | {
        "watchdog": step.watchdog and dict(step.watchdog)
    }
