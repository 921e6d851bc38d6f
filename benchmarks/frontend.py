"""Matching, planning and reading demand, beside the plain ways. See docs/performance.md."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import htcondor2
from classad2 import ClassAd, ExprTree
from workload import generate

from poolgate.condor.expressions import tree_of
from poolgate.condor.host import Host
from poolgate.condor.syntax import references
from poolgate.frontend.demand import read_shapes
from poolgate.frontend.matching import match
from poolgate.frontend.plan import make_plan
from poolgate.frontend.snapshot import Snapshot
from poolgate.testbed.layout import temporary_testbed

RUNS = 5
REWORDED = """
    (DESIRED_Sites is undefined || stringListMember(GLIDEIN_CMSSite, DESIRED_Sites, ",") =?= true)
    && !(RequestCpus > GLIDEIN_CPUS)
    && ifThenElse(REQUIRED_OS == "any", true, member(GLIDEIN_REQUIRED_OS, {"any", REQUIRED_OS}))
    && regexp(AcctGroup, GLIDEIN_Groups)
"""
REQUIREMENTS = (
    '(TARGET.Arch == "X86_64") && (TARGET.GLIDEIN_MaxMemMBs >= RequestMemory) && '
    "(MaxWallTimeMins <= (TARGET.GLIDEIN_Max_Walltime - TARGET.GLIDEIN_Retire_Time_Spread) / 60)"
)


def cpu_seconds(work):
    """Ours and our children's."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    result = work()
    return now() - start, result


def every_pair(workload, requirements=None):
    rule = ExprTree(
        f"({workload['match']}) && ({requirements})" if requirements else workload["match"]
    )
    entries = [ClassAd(entry["attrs"]) for entry in workload["entries"]]
    jobs = (ClassAd(shape["attrs"]) for shape in workload["shapes"])
    return [
        sum(1 << e for e, ad in enumerate(entries) if rule.eval(job, ad) is True) for job in jobs
    ]


def plan_seconds(workload, expected_rows=None):
    def plan():
        tree_of.cache_clear()
        references.cache_clear()
        return make_plan(Snapshot.from_json(workload))

    if expected_rows:
        snapshot = Snapshot.from_json(workload)
        sides = ([each.attrs for each in side] for side in (snapshot.shapes, snapshot.entries))
        assert match(*sides, snapshot.match) == expected_rows
    return statistics.median(cpu_seconds(plan)[0] for _ in range(RUNS))


def peak_mb(workload):
    """Of the whole command. It reports on itself, as a child's rusage includes its parent's."""
    script = (
        "import atexit, sys; from poolgate.cli import main;"
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read())); main()"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "million.json")
        path.write_text(json.dumps(workload))
        command = [sys.executable, "-c", script, "frontend", "plan", "--snapshot", path, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    return int(done.stderr.partition("VmHWM:")[2].split()[0]) / 1024


def measure_plans():
    usual, million = generate(), generate(jobs=10**6, shapes=10**4)
    baseline, rows = cpu_seconds(lambda: every_pair(usual))
    found = {"baseline_s": baseline, "plan_s": plan_seconds(usual, rows)}
    found |= {"million_s": plan_seconds(million), "peak_mb": peak_mb(million)}

    for number, shape in enumerate(usual["shapes"]):
        shape["user"] = f"user{number % 300}"
    found["per_user_s"] = plan_seconds(usual)

    reworded = generate() | {"match": REWORDED}
    for entry in reworded["entries"]:
        entry["attrs"]["Arch"] = "X86_64"
    found["reworded_baseline_s"], rows = cpu_seconds(lambda: every_pair(reworded, REQUIREMENTS))
    for shape in reworded["shapes"]:
        shape["attrs"]["Requirements"] = f"/Expr({REQUIREMENTS})/"
    found["reworded_s"] = plan_seconds(reworded, rows)
    return found


def measure_query():
    shapes = generate()["shapes"]
    names = [*shapes[0]["attrs"], "User", "RequestDisk", "RequestGPUs", "DiskUsage", "Requirements"]
    with temporary_testbed(fast=False) as bed:
        bed.start("submit", "ce", "site")
        lines = ["executable = hello.sh", "should_transfer_files = YES"]
        for shape in shapes:
            lines += [f"+{name} = {json.dumps(value)}" for name, value in shape["attrs"].items()]
            lines += [
                f"executable = {bed.accounts.home('alice')}/hello.sh",
                f"queue {shape['count']}",
            ]
        (bed.root / "many.sub").write_text("\n".join(lines) + "\n")
        knob = bed.pools["submit"].folder / "config.d/many.conf"
        knob.write_text("MAX_JOBS_PER_SUBMISSION = 200000\nMAX_JOBS_PER_OWNER = 200000\n")
        bed.host("submit").run("condor_reconfig", "-schedd")
        done = bed.run("condor_submit", "-terse", bed.root / "many.sub", user="alice")
        assert done.returncode == 0, done.stderr

        os.environ["CONDOR_CONFIG"] = bed.environment("submit")["CONDOR_CONFIG"]
        htcondor2.reload_config()
        schedd, host = htcondor2.Schedd(), Host(bed.environment("submit"))

        def every_job():
            ads = schedd.query("JobStatus == 1 && JobUniverse == 5", names)
            return Counter(tuple(ad.get(name) for name in names[:7]) for ad in ads).total()

        def ours():
            return sum(
                shape.count for shape in read_shapes(host, [], "true", map(str.lower, names))
            )

        results = {work: [cpu_seconds(work) for _ in range(RUNS)] for work in (ours, every_job)}
    assert {count for runs in results.values() for _, count in runs} == {100_000}
    return {
        f"query_{w.__name__}_s": statistics.median(s for s, _ in runs)
        for w, runs in results.items()
    }


def main():
    found = measure_plans() | measure_query()
    ratios = {
        "plan_ratio": found["baseline_s"] / found["plan_s"],
        "plan_ratio_reworded": found["reworded_baseline_s"] / found["reworded_s"],
        "plan_ratio_per_user": found["baseline_s"] / found["per_user_s"],
        "million_ratio": found["baseline_s"] / found["million_s"],
        "query_ratio": found["query_every_job_s"] / found["query_ours_s"],
    }
    print(json.dumps({name: round(value, 3) for name, value in (ratios | found).items()}))


if __name__ == "__main__":
    main()
