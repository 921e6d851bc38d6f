"""`poolgate status` beside a bare condor_status, with many slot ads in a real collector.

The ads are copies of a real pilot's, and its eight jobs'. See docs/performance.md.
"""

import json
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from poolgate.monitor.sources.slots import COLUMNS
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for
from tests.e2e.monitor_pools import MonitorPools
from tests.e2e.pools import RUNS_LONG

SLOTS, ENTRIES, RUNS = int(sys.argv[1]) if sys.argv[1:] else 20_000, 20, 9


def fill_collector(pools):
    pools.job("bob", *RUNS_LONG, "queue 8")
    pools.cycle()
    wait_for("the pilot", lambda: len(pools.slots(where='Activity == "Busy"')) == 8)
    pools.bed.run("condor_off", "-negotiator")  # it would fetch every ad each second
    ads = pools.bed.run("condor_status", "-long").stdout.strip().split("\n\n")
    ((pilot,),) = pools.slots("PoolgatePilot", where="PartitionableSlot")
    ads = [re.sub(r"(?m)^(ClassAdLifetime|CPUsUsage) = .*\n", "", ad) for ad in ads]
    rng, copies = random.Random(1), []
    for number in range(SLOTS - len(ads)):
        copy = number // len(ads)
        ad = ads[number % len(ads)].replace(pilot, f"copy-{copy}")
        ad = ad.replace('"tamu"', f'"entry-{copy % ENTRIES}"')
        own = f"CPUsUsage = {rng.random()}\nPoolgateMips = {rng.randrange(20000, 50000)}"
        copies.append(f"{ad}\n{own}\nClassAdLifetime = 3600\n")
    host = pools.bed.host("submit")
    for start in range(0, len(copies), 2000):
        text = "\n".join(copies[start : start + 2000])
        host.run("condor_advertise", "-multiple", "UPDATE_STARTD_AD", stdin=text)
    wait_for("the ads", lambda: len(pools.slots()) == SLOTS)
    return len(ads[-1].splitlines())


def timed(pools, *command):
    start, environment = time.perf_counter(), pools.bed.environment("submit")
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main():
    with temporary_testbed() as bed, ExitStack() as stack:
        bed.start("submit", "ce")
        pools = MonitorPools(bed, stack)
        pools.entry.update(cpus=8, benchmark_after="never")
        pools.entries.update(
            {f"entry-{n}": pools.entry | {"site": f"S{n}"} for n in range(ENTRIES)}
        )
        pools.policy["frontend"]["interval"], pools.monitor["interval"] = "10m", "1h"
        pools.install("schedd", "central-manager")
        attributes = fill_collector(pools)
        status = pools.status()
        assert sum(status["slots"].values()) == SLOTS
        assert [problem["subject"] for problem in status["problems"]] == ["negotiator"]
        commands = {
            "status": ("poolgate", "status"),
            "condor_status": ("condor_status", "-af", *COLUMNS, "PoolgateMips"),
            "condor_status_of_3": ("condor_status", "-af", "Name", "State", "Activity"),
        }
        runs = [{name: timed(pools, *each) for name, each in commands.items()} for _ in range(RUNS)]
        seconds = {name: round(statistics.median(r[name] for r in runs), 3) for name in commands}
        pools.start_server()
        pools.get("/").raise_for_status()
        start = time.perf_counter()
        with ThreadPoolExecutor(8) as threads:
            assert all(reply.ok for reply in threads.map(pools.get, ["/", "/metrics"] * 250))
        views = round(500 / (time.perf_counter() - start))
    ratio = round(seconds["status"] / seconds["condor_status"], 2)
    sizes = {"slots": SLOTS, "attributes": attributes}
    print(json.dumps({"status_ratio": ratio, "seconds": seconds, "views_a_second": views, **sizes}))


if __name__ == "__main__":
    main()
