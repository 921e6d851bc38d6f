"""Planning beside many free slots, which are copies of real pilots'. See docs/performance.md."""

import json
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parent.parent))

from frontend import RUNS, cpu_seconds
from workload import generate

from poolgate.condor.expressions import ad_of, tree_of
from poolgate.condor.syntax import references
from poolgate.frontend.matching import match
from poolgate.frontend.plan import make_plan
from poolgate.frontend.snapshot import Slot, Snapshot
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for
from tests.e2e.monitor_pools import MonitorPools

SLOTS, USERS = int(sys.argv[1]) if sys.argv[1:] else 3000, 100
SAMPLE_STEP = 20  # the baseline would take minutes on all the shapes


def real_job_and_slot(shared):
    """As the frontend sees them."""
    with temporary_testbed() as bed, ExitStack() as stack:
        bed.start("submit", "ce")
        pools = MonitorPools(bed, stack)
        pools.entry.update(cpus=8, walltime="48h", shared=shared, benchmark_after="never")
        pools.install("schedd", "central-manager")
        pools.bed.run("condor_off", "-negotiator")
        wait_for(
            "no negotiator", lambda: not bed.run("condor_status", "-negotiator").stdout.strip()
        )
        pools.job("bob")
        pools.cycle()
        wait_for("the pilot", lambda: pools.slots(where='State == "Unclaimed"'))
        seen = Snapshot.from_json(json.loads(pools.poolgate("frontend", "snapshot").stdout))
    return seen.shapes[0].attrs, seen.slots[0].attrs


def snapshot_of(job, slot):
    """Each slot has its own site, room and remaining life. Bob's name stands for each user's."""

    def for_user(ad, number):
        return {
            name: type(value)(value.replace("bob", f"user{number % USERS}"))
            if isinstance(value, str)
            else value
            for name, value in ad.items()
        }

    rng, snapshot = Random(1), Snapshot.from_json(generate())
    for number, shape in enumerate(snapshot.shapes):
        shape.attrs = for_user(job, number // SAMPLE_STEP + number) | shape.attrs
        shape.user = shape.attrs["user"]
    for number in range(SLOTS):
        own = {
            "glidein_cmssite": rng.choice(snapshot.entries).attrs["glidein_cmssite"],
            "cpus": rng.randint(1, 8),
            "memory": rng.randint(100, 16_000),
            "disk": rng.randint(10**6, 10**8),
            "glidein_todie": slot["glidein_todie"] - 1800 * rng.randrange(90) - 900,
        }
        snapshot.slots.append(Slot(for_user(slot, number) | own))
    return snapshot


def every_pair(jobs, slots):
    start, requirements = tree_of("START"), tree_of("Requirements")
    machines = [ad_of(slot.items()) for slot in slots]
    return [
        sum(
            1 << index
            for index, machine in enumerate(machines)
            if requirements.eval(job, machine) is True and start.eval(machine, job) is True
        )
        for job in (ad_of(attrs.items()) for attrs in jobs)
    ]


def measure(shared):
    snapshot = snapshot_of(*real_job_and_slot(shared))
    jobs, slots = ([each.attrs for each in side] for side in (snapshot.shapes, snapshot.slots))
    baseline, expected = cpu_seconds(lambda: every_pair(jobs[::SAMPLE_STEP], slots))
    assert any(expected) and match(jobs, slots)[::SAMPLE_STEP] == expected

    def plan():
        tree_of.cache_clear()
        references.cache_clear()
        return make_plan(snapshot)

    ours = statistics.median(cpu_seconds(plan)[0] for _ in range(RUNS))
    baseline *= SAMPLE_STEP
    found = {"ratio": baseline / ours, "baseline_s": baseline, "plan_s": ours}
    return {name: round(value, 2) for name, value in found.items()}


if __name__ == "__main__":
    print(json.dumps({"shared": measure(True), "per_user": measure(False)}))
