"""Everything at once, while daemons are killed and the state disk fills. See docs/performance.md.

python benchmarks/soak.py [MINUTES [FOLDER FOR THE LOGS]]
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from soaking.judge import Judge
from soaking.pools import CAPS, Pools
from soaking.users import Users

from poolgate.errors import PoolgateError
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for

MINUTES = float(sys.argv[1]) if sys.argv[1:] else 20
SLOT_SECONDS, SETTLE_SECONDS = 75, 600
_IN_NAMESPACE = "POOLGATE_SOAK_HAS_MOUNTS"


def say(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def schedule(pools, users):
    """A slot's faults, and how long they last. The frontend's last life is long, to show growth."""
    kill, stop = pools.daemons_killed, pools.service_killed
    frontend, server = partial(stop, "frontend"), partial(stop, "list server")
    schedd = partial(kill, "schedd", "submit", "schedd")
    collector = partial(kill, "collector", "submit", "collector")
    router = partial(kill, "router", "submit", "job_router")
    ce = partial(kill, "CE", "ce", "schedd", "job_router", "collector")
    gateway = partial(kill, "gateway", "gateway", "schedd")
    ban, unlist = partial(users.shut_out, "dave", True), partial(users.shut_out, "carol", False)
    disk = pools.disk_filled
    return [
        ([frontend], 0), ([schedd], 0), ([disk, ban], 60), ([ce], 0), ([collector, frontend], 30),
        ([server, ban], 60), ([router, unlist], 60), ([gateway, frontend], 5),
        ([schedd, frontend], 10), ([ce, server], 40), ([disk, unlist], 60), ([collector], 0),
        ([schedd, ce], 0), ([disk, server, ban], 60), ([schedd, collector, router], 0),
    ]  # fmt: skip


def repeat(action, seconds, stop):
    while not stop.is_set():
        next_time = time.monotonic() + seconds
        action()
        stop.wait(next_time - time.monotonic())


def make_trouble(pools, users, judge):
    began, faults = time.monotonic(), schedule(pools, users)
    for slot in range(1, int(MINUTES * 60 / SLOT_SECONDS)):
        time.sleep(max(0, began + slot * SLOT_SECONDS - time.monotonic()))
        causes, seconds = faults[(slot - 1) % len(faults)]
        before = dict(pools.faults)
        with ExitStack() as stack:
            for cause in causes:
                stack.enter_context(cause())
            new = [name for name, count in pools.faults.items() if count != before.get(name)]
            owed = judge.owed()
            say(f"{sum(job.is_done for job in owed)} of {len(owed)} done; now: {', '.join(new)}")
            time.sleep(seconds)
    time.sleep(max(0, began + MINUTES * 60 - time.monotonic()))


def settle(judge):
    """With no help from an admin. What is left when the time is up counts."""
    deadline = time.monotonic() + SETTLE_SECONDS
    for what, find in (("the last jobs", judge.lost), ("the last pilots", judge.orphans)):
        say(f"waiting for {what}")
        while time.monotonic() < deadline:
            with suppress(PoolgateError):
                if not find():
                    break
            time.sleep(3)


def verdict(judge):
    return {
        "lost": judge.lost(),
        "wrongly_admitted": judge.wrongly_admitted(),
        "orphans": judge.orphans(),
        "caps_passed": list(judge.passed),
    }


def control(pools, users, judge, before):
    """Plant each kind of failure, with poolgate's rules out of the way. The judge must see it."""
    bed = pools.bed
    (job,) = users.submit("bob", "overflow", 1)
    bed.run("condor_rm", "-constraint", f'SoakName == "{job.name}"').check_returncode()
    (job,) = users.submit("alice", "route", 1, is_owed=False)
    stray = ["executable = /bin/true", "hold = true", '+PoolgateEntry = "tamu"']
    stray += ['+PoolgatePilot = "stray-$(Process)"', f"queue {CAPS['tamu'] + 1}\n"]
    (bed.root / "stray.sub").write_text("\n".join(stray))
    bed.run("condor_submit", bed.root / "stray.sub", pool="site", user="bob").check_returncode()
    wait_for("the planted job", lambda: job.is_done)
    judge.sample()
    judge.sample()
    return {name: len(set(found) - set(before[name])) for name, found in verdict(judge).items()}


def soak(pools):
    pools.start()
    users = Users(pools)
    judge = Judge(pools, users)
    users.start_campaign()
    no_more_jobs, end = threading.Event(), threading.Event()
    with ThreadPoolExecutor(5) as threads:
        loops = [
            threads.submit(repeat, users.take_turn, 12, no_more_jobs),
            threads.submit(repeat, users.try_while_shut_out, 15, no_more_jobs),
            threads.submit(repeat, pools.cron, 10, end),
            threads.submit(repeat, judge.sample, 2, end),
            threads.submit(repeat, judge.sample_services, 15, end),
        ]
        try:
            make_trouble(pools, users, judge)
            no_more_jobs.set()
            stopped = time.monotonic()
            settle(judge)
        finally:
            no_more_jobs.set()
            end.set()
    for loop in loops:
        loop.result()
    pools.check_alive("frontend", "serve")
    found = verdict(judge)
    for name, each in found.items():
        for item in each:
            say(f"{name}: {item}")
    logs = (log.read_text() for log in pools.bed.root.glob("*.log"))
    return {
        "jobs": len(judge.owed()),
        **{name: len(each) for name, each in found.items()},
        "rss_growth_mb": max(judge.growth().values(), default=None),
        "rss_growth_mb_by_service": judge.growth(),
        "to_refuse": sum(job.was_heard and not job.is_owed for job in users.jobs.values()),
        "met_no_schedd": sum(not job.was_heard for job in users.jobs.values()),
        "ran_again": judge.ran_again(),
        "settle_s": round(time.monotonic() - stopped),
        "tracebacks": sum(log.count("Traceback") for log in logs),
        "page_errors": judge.page_errors,
        "faults": dict(pools.faults),
        "peaks": {name: f"{judge.peaks[name]} of {cap}" for name, cap in CAPS.items()},
        "control": control(pools, users, judge, found),
    }


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("the soak needs several accounts: see 'Without root' in docs/development.md")
    if _IN_NAMESPACE not in os.environ:  # so that the small state disk goes when we do
        os.environ[_IN_NAMESPACE] = "1"
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv])
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with temporary_testbed() as testbed, ExitStack() as cleanup:
        try:
            print(json.dumps(figures := soak(Pools(testbed, cleanup))))
        finally:
            if sys.argv[2:]:
                subprocess.run(["cp", "-aT", testbed.root, sys.argv[2]], check=False)
    sys.exit(any(figures[name] or not seen for name, seen in figures["control"].items()))
