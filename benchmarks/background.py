"""What background jobs cost the foreground, and how much of a drain they fill, on real pilots.

foreground_loss: background over foreground CPU time, with one job of each pinned to one core.
tail_use: the jobs' CPU time over that of two cores, from `frontend drain` to the end of the last
foreground job. One of the two ends after 10 s and the other after 60 s, and more are queued.
The pool's own daemons run on the same cores, and count as idle time.
"""

import json
import os
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for
from tests.e2e.cgroups import delegated_cgroup, run_in
from tests.e2e.pilot_pools import PilotPools

CORES = sorted(os.sched_getaffinity(0))[:2]
OURS = ("sched_idle", "cpu_idle")
LOSS_SECONDS, ENDS, BACKGROUND_JOB_SECONDS = 30, (10, 60), 15
SPINNER = """\
import os, sys, time
folder, kind, most = sys.argv[1:]
open(f"{folder}/{kind}.{os.getpid()}", "w").close()
while time.process_time() < float(most) and not os.path.exists(f"{folder}/end.{os.getpid()}"):
    sum(range(100_000))
"""
# Slower than the testbed's own timers, though still far quicker than HTCondor's.
TIMERS = "NEGOTIATOR_INTERVAL = 5\nSCHEDD_INTERVAL = 30\nPERIODIC_EXPR_INTERVAL = 60"


class Run:
    """In the thesis, a background job has the weight of a foreground job with one core. That is
    a pilot with twice the cores, whose second half runs them as ordinary jobs."""

    def __init__(self, pools, setup, cores):
        self.pools, self.setup, self.cores, self.cpu = pools, setup, cores, {}
        (pools.gates / "spin.py").write_text(SPINNER)

    def submit(self, kind, seconds, count):
        pinned = f"taskset -c {','.join(map(str, self.cores))}"
        command = f"exec {pinned} python3 {self.pools.gates}/spin.py {self.pools.gates}"
        lines = ["environment = PATH=/usr/bin:/bin"]
        if kind == "background":
            equal = f"max_materialize = {len(self.cores)}"
            lines.append(equal if self.setup == "thesis" else "+PoolgateBackground = true")
        return self.pools.script("bob", f"{command} {kind} {seconds}", *lines, f"queue {count}")

    def pids(self, kind):
        return [int(path.suffix[1:]) for path in self.pools.gates.glob(f"{kind}.*")]

    def sample(self):
        """CPU seconds so far, by kind."""
        totals = {}
        for kind in ("foreground", "background"):
            for pid in (pids := self.pids(kind)):
                with suppress(OSError):
                    self.cpu[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
            totals[kind] = sum(self.cpu.get(pid, 0) for pid in pids)
        return totals

    def watch(self, until):
        while time.monotonic() < until:
            time.sleep(0.1)
            self.sample()


@contextmanager
def running(setup, mode, cores, background_seconds):
    with temporary_testbed() as bed, ExitStack() as stack:
        bed.policy.write_text((bed.root / "pilots.yaml").read_text())
        (bed.pools["submit"].folder / "config.d/10-timers.conf").write_text(TIMERS)
        bed.start("submit")
        launcher = []
        if setup == "cpu_idle":
            cgroup = stack.enter_context(delegated_cgroup(bed.accounts["sitepilot"].uid))
            if not cgroup:
                yield None
                return
            launcher = run_in(cgroup)
        pools = PilotPools(bed, stack)
        pools.policy["frontend"]["interval"] = "4s"
        cpus = len(cores) * (2 if setup == "thesis" else 1)
        pools.use_backend("local", cpus=cpus, max_pilots=1, idle_timeout="5m")
        if setup in OURS:
            pools.entry["background"] = {"mode": mode}
        pools.install("schedd", "central-manager")
        run = Run(pools, setup, cores)
        run.submit("foreground", 9999, len(cores))
        pools.bed.run(*launcher, sys.executable, "-m", "poolgate", "frontend", "run", "--once")
        wait_for("the foreground", lambda: len(run.pids("foreground")) == len(cores))
        if setup != "none":
            run.submit("background", background_seconds, 20)
        if setup == "thesis" or (setup != "none" and mode == "always"):
            wait_for("the background", lambda: len(run.pids("background")) >= len(cores))
        yield run


def foreground_loss(setup):
    with running(setup, "always", CORES[-1:], 9999) as run:
        if not run:
            return "not run"
        before = run.sample()
        run.watch(time.monotonic() + LOSS_SECONDS)
        used = {kind: seconds - before[kind] for kind, seconds in run.sample().items()}
        return round(used["background"] / used["foreground"], 4)


def tail_use(setup, mode="always"):
    with running(setup, mode, CORES, BACKGROUND_JOB_SECONDS) as run:
        if not run:
            return "not run"
        if setup in OURS:  # the baselines drain at once, by getting no further job
            run.submit("foreground", 9999, 4)
            run.pools.poolgate("frontend", "drain", "tamu")
        start, before = time.monotonic(), sum(run.sample().values())
        for pid, seconds in zip(run.pids("foreground"), ENDS, strict=True):
            run.watch(start + seconds)
            (run.pools.gates / f"end.{pid}").touch()
        used = sum(run.sample().values()) - before
        assert len(run.pids("foreground")) == len(CORES), "a job started during the drain"
        return round(used / (len(CORES) * (time.monotonic() - start)), 3)


def main():
    if os.geteuid() != 0 or len(CORES) < 2:
        sys.exit("this needs two cores and several accounts: see docs/development.md")
    results = {}
    for setup in (*OURS, "thesis", "none"):
        results[setup] = {"foreground_loss": foreground_loss(setup), "tail_use": tail_use(setup)}
        print(setup, results[setup], file=sys.stderr)
    ours = results.pop("sched_idle") | {"tail_use_in_drain_mode": tail_use("sched_idle", "drain")}
    print(json.dumps(ours | results))


if __name__ == "__main__":
    main()
