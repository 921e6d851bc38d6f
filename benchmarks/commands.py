"""Every command and endpoint, on a small pool and on ten times a usual one.

The baselines are starting Python, a condor_q of the same queue, and a static file over HTTP. See
docs/performance.md.
"""

import compileall
import json
import os
import shlex
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import requests
import yaml
from lists import people
from tags import append_history

sys.path.insert(0, str(Path(__file__).parent.parent))

import poolgate
from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import let_overflow
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for
from tests.e2e.monitor_pools import MonitorPools


class Size(NamedTuple):
    routes: int
    entries: int
    dns: int  # on the served list; the grid-mapfile has a tenth as many
    jobs: int  # in the queue, and as many in the history
    tasks: int


SIZES = {"small": Size(1, 1, 100, 10, 10), "large": Size(100, 200, 100_000, 20_000, 10_000)}
RUNS, JOBS_A_SHAPE, SECRET = 3, 50, "s" * 32
CAMPAIGN = "steps: {a: {split: {events: TASKS}, command: echo > $output, outputs: 'a/{task}'}}"
BASELINES = ["python -c pass", "condor_q -allusers -af User JobStatus DESIRED_Sites"]
INSTALLS = [
    "install --role ce",
    "install --role schedd",
    "install --role central-manager",
    "gateway: install --role gateway",
]
# Run first, and once: a second run would find less to do.
FIRST_RUNS = ["tags learn", "frontend run --once", "pilot tarball htcondor.tar.gz"]
COMMANDS = [
    "--help",
    "--version",
    "lists --help",
    "completion bash",
    "init --dry-run",
    "check",
    "render --role schedd",
    "install --role schedd --dry-run",
    "lists refresh",
    "lists refresh --due",
    "lists show lpc-users",
    "lists contains lpc-users alice",
    "lists contains lpc-users bob",
    "explain 1.0",
    "explain --submit-file home/bob/hello.sub --user bob",
    "frontend plan",
    "frontend snapshot",
    "frontend plan --snapshot snapshot.json",
    "frontend run --once",
    "frontend switch entry-0 --foreground on",
    "frontend downtime entry-0 --for 1h",
    "frontend drain entry-0",
    "pilot token pilot.token --user alice",
    "pilot bundle bundle --entry entry-0",
    "pilot run --entry entry-0 --token pilot.token --dry-run",
    "tags learn",
    "tags show",
    "alice: overflow check",
    "alice: overflow --once",
    "alice: overflow status",
    "alice: overflow stop",
    "gateway: gateway report",
    "gateway: gateway admit --dry-run",
    "alice: campaign run --dry-run",
    "alice: campaign status",
    "alice: campaign stop",
    "status",
]
LAST_RUNS = [
    "gateway: gateway stop notre-dame",
    "gateway: gateway resume notre-dame",
    "uninstall --role schedd",
]
ANSWERS_NO = ("lists contains lpc-users bob", "explain")  # the costlier answer: it has hints
# Timed from inside the testbed's namespace, since entering that takes longer than Python's start.
TIMER = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
print(os.waitstatus_to_exitcode(status), seconds, cpu, file=sys.stderr)
"""


def write_inputs(pools, size):
    bed, policy = pools.bed, pools.policy
    overflow = yaml.safe_load((bed.root / "overflow.yaml").read_text())
    policy["lists"] |= overflow.pop("lists")
    policy |= overflow | {"tags": {}, "pyglidein": {"clients": {"a": {"secret_file": "secret"}}}}
    policy["monitor"] = {"interval": "1h", "password_file": "secret"}
    (bed.root / "secret").touch(0o600)
    (bed.root / "secret").write_text(SECRET)
    route = policy["routes"].pop("lpc")
    policy["routes"] = {f"route-{n}": route | {"site": f"R{n}"} for n in range(size.routes)}
    pools.use_backend("schedd", max_pilots=2)
    policy["frontend"]["interval"] = "10m"
    policy["frontend"]["entries"] = {
        f"entry-{n}": pools.entry | {"site": f"E{n}"} for n in range(size.entries)
    }
    pools.policy = json.loads(json.dumps(policy))  # or YAML would shorten it with aliases
    pools.save_policy()
    members = [dn.strip() for dn in people(size.dns, seed=0)]
    pools.serve(dn_of("alice"), *members)
    accounts = (f'"{dn}" user{n}' for n, dn in enumerate(members[: size.dns // 10]))
    pools.append("grid-mapfile", "\n".join(accounts))
    campaign = bed.accounts.home("alice") / "campaign.yaml"
    campaign.write_text(CAMPAIGN.replace("TASKS", str(size.tasks)))
    history = Path(bed.host("submit").knob("HISTORY"))
    append_history(history, 0, size.jobs, workflows=1 + size.jobs // 100)
    bed.accounts.give(history, "condor")


def fill_queue(pools, size):
    """Bob is on no list, and nothing negotiates, so the queue stays as it is."""
    for pool in ("submit", "site"):
        pools.bed.run("condor_off", "-negotiator", pool=pool)
    lines = []
    for shape, first in enumerate(range(0, size.jobs, JOBS_A_SHAPE)):
        sites = f"R{shape % size.routes},E{shape % min(size.entries, 20)},T2_XX_Other{shape}"
        lines += [f'+DESIRED_Sites = "{sites}"', f"queue {min(JOBS_A_SHAPE, size.jobs - first)}"]
    pools.submit("bob", *lines).submission.check_returncode()


def run(bed, line):
    """Milliseconds, of the clock and of the CPU, with those of the tools that it ran."""
    where, _, command = line.rpartition(": ")
    user, pool = (where, "submit") if where == "alice" else (None, where or "submit")
    words = shlex.split(command if command in BASELINES else f"poolgate {command}")
    done = bed.run(sys.executable, "-c", TIMER, *words, pool=pool, user=user)
    *said, figures = done.stderr.splitlines()
    status, seconds, cpu = map(float, figures.split())
    assert status == line.startswith(ANSWERS_NO) and "error:" not in str(said), (line, said)
    return 1000 * seconds, 1000 * cpu


def time_commands(bed, lines, runs, label="{}"):
    found = {}
    for line in lines:
        times = zip(*(run(bed, line) for _ in range(runs)), strict=True)
        name = label.format(line.rpartition(": ")[2])
        found[name] = dict(zip(("ms", "cpu_ms"), map(median, times), strict=True))
        print(f"{found[name]['ms']:8} {found[name]['cpu_ms']:8}  {name}", file=sys.stderr)
    return found


def median(milliseconds):
    return round(statistics.median(milliseconds), 1)


def time_endpoints(pools):
    """The first answer, and the median of those that follow, which may be cached."""
    started = time.perf_counter()
    pools.start_server()
    wait_for("figures", lambda: pools.get("/", auth=("", SECRET)).ok)
    found = {"serve, to its first page": {"ms": median([1000 * (time.perf_counter() - started)])}}
    calls = {"static file": ("GET", f"http://127.0.0.1:{pools.bed.web_port}/", None)}
    for path in ("/", "/metrics", "/explain?job=1.0"):
        calls[path] = ("GET", pools.url + path, None)
    for method in ("get_state", "monitoring"):
        body = {"jsonrpc": "2.0", "method": method, "params": {}, "id": 0}
        calls[f"/jsonrpc {method}"] = ("POST", f"{pools.url}/jsonrpc?key={SECRET}", body)
    for name, (method, url, body) in calls.items():
        times = []
        for _ in range(10):
            started = time.perf_counter()
            requests.request(method, url, json=body, auth=("", SECRET)).raise_for_status()
            times.append(1000 * (time.perf_counter() - started))
        found[name] = {"first_ms": median(times[:1]), "ms": median(times[1:])}
        print(name, found[name], file=sys.stderr)
    pools.server.kill()
    return found


def measure(size):
    with temporary_testbed(fast=False) as bed, ExitStack() as stack:
        pools = MonitorPools(bed, stack)
        write_inputs(pools, size)
        bed.start()
        fill_queue(pools, size)
        found = time_commands(bed, INSTALLS + FIRST_RUNS, 1, "{}, first run")
        let_overflow(bed, "alice")
        (bed.root / "snapshot.json").write_text(bed.run("poolgate", "frontend", "snapshot").stdout)
        found |= time_commands(bed, BASELINES + COMMANDS, RUNS)
        found |= time_endpoints(pools)
        return found | time_commands(bed, LAST_RUNS, 1)


def main():
    if os.geteuid():
        sys.exit("this needs root, for the testbed's accounts")
    compileall.compile_dir(poolgate.__path__[0], quiet=1)  # as pip does
    found = {name: measure(size) for name, size in SIZES.items()}
    large = {name: each["cpu_ms"] for name, each in found["large"].items() if "cpu_ms" in each}
    ratios = {
        "help_ratio": round(large["--help"] / large[BASELINES[0]], 1),
        "due_ratio": round(large["lists refresh --due"] / large[BASELINES[0]], 1),
        "slowest": max(large, key=large.get),
    }
    print(json.dumps(ratios | found))


if __name__ == "__main__":
    main()
