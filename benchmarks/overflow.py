"""A burst and a slow-starting site, under our rule and pyglidein's. See docs/performance.md.

python benchmarks/overflow.py [JOBS]
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from poolgate.testbed.jobs import let_overflow, submit
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for

JOBS = int(sys.argv[1]) if sys.argv[1:] else 24  # the site has 16 cores
JOB_SECONDS, SITE_DELAY, POLL_SECONDS = 45, 30, 10
# pyglidein's defaults.
LIMIT_PER_SUBMIT, MAX_TOTAL, MAX_IDLE = 50, 1000, 1000


@contextmanager
def pools():
    with temporary_testbed() as bed:
        policy = (bed.root / "overflow.yaml").read_text()
        limits = ", ".join(f"max_{k}: 1000" for k in ("idle", "idle_per_user", "running_per_user"))
        bed.policy.write_text(policy.replace("[nd-users]}", f"[nd-users], {limits}}}"))
        slow = f"START = time() > TARGET.QDate + {SITE_DELAY}\n"
        (bed.pools["site"].folder / "config.d/slow.conf").write_text(slow)
        bed.start("submit", "gateway", "site")
        for role in ("schedd", "central-manager", "gateway"):
            pool = "gateway" if role == "gateway" else "submit"
            poolgate(bed, "install", "--role", role, pool=pool)
        let_overflow(bed, "alice")
        yield bed


def poolgate(bed, *arguments, **where):
    done = bed.run(sys.executable, "-m", "poolgate", *arguments, **where)
    assert done.returncode == 0, done.stderr


def burst(bed):
    sleep = ("executable = /bin/sleep", "transfer_executable = false", f"arguments = {JOB_SECONDS}")
    submit(bed, "alice", *sleep, "+PoolgateOverflow = true", f"queue {JOBS}")


def ours(bed):
    command = [sys.executable, "-m", "poolgate", "overflow", "--interval", f"{POLL_SECONDS}s"]
    burst(bed)
    done = subprocess.run(
        [*bed.accounts.command_prefix("alice"), *command],
        env=bed.environment("submit", "alice"),
        cwd=bed.accounts.home("alice"),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def pyglideins_rule(bed):
    """At each poll, a pilot for every idle job, within the limits. The pilots are ours."""
    home, gateway = bed.accounts.home("alice"), bed.host("gateway")
    poolgate(bed, "pilot", "bundle", home / "pilot")
    (home / "pilot.sub").write_text(
        "executable = pilot/pilot.pyz\narguments = pilot.json overflow.token\n"
        "transfer_input_files = pilot/pilot.json, .poolgate/overflow.token\n"
        'should_transfer_files = YES\nrequest_memory = 2048\n+PoolgatePilot = "theirs"\n'
    )
    there = ["-name", bed.pools["gateway"].schedd, "-pool", bed.pools["site"].address, "-spool"]
    burst(bed)
    while statuses := bed.host("submit").values("true", ["JobStatus"]):
        next_poll = time.monotonic() + POLL_SECONDS
        pilots = gateway.values("true", ["JobStatus"])
        room = (MAX_TOTAL - pilots.count(("2",)), MAX_IDLE - pilots.count(("1",)), LIMIT_PER_SUBMIT)
        if (count := min(statuses.count(("1",)), *room)) > 0:
            submitted = bed.run(
                "condor_submit", *there, "pilot.sub", "-queue", str(count), user="alice"
            )
            assert submitted.returncode == 0, submitted.stderr
        time.sleep(max(0, next_poll - time.monotonic()))
    bed.run("condor_rm", "-all", pool="gateway")


def measure(provision):
    with pools() as bed:
        provision(bed)
        wait_for("the gateway to empty", lambda: not bed.host("gateway").has_job("true"))
        columns = ["QDate", "CompletionDate", "LastRemoteHost"]
        jobs = bed.host("submit").past_values("JobStatus == 4", columns, "QDate < 0")
        sent = bed.host("gateway").past_values("isString(PoolgatePilot)", [], "QDate < 0")
    assert len(jobs) == JOBS
    used = {host.partition("@")[2] for _, _, host in jobs}
    makespan = max(int(job[1]) for job in jobs) - min(int(job[0]) for job in jobs)
    return {"pilots": len(sent), "ran_no_job": len(sent) - len(used), "makespan_s": makespan}


if __name__ == "__main__":
    os.umask(0o022)
    results = {"pyglidein": measure(pyglideins_rule), "poolgate": measure(ours)}
    for ratio, key in (("surplus_ratio", "ran_no_job"), ("makespan_ratio", "makespan_s")):
        results[ratio] = round(results["poolgate"][key] / results["pyglidein"][key], 3)
    print(json.dumps(results))
