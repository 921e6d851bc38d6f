"""One workflow on a fast site and on one behind a thin link, under three policies.

    python benchmarks/network.py [POLICY...]

See docs/performance.md. The plot is written to docs/network.svg.
"""

import json
import random
import sys
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from poolgate.testbed.layout import temporary_testbed  # noqa: E402
from poolgate.waiting import wait_for  # noqa: E402
from tests.e2e.pilot_pools import PilotPools  # noqa: E402
from tests.e2e.thin_link import FED_EFFICIENCY, thin_link  # noqa: E402

# A seventh of the thesis' 280 jobs, 42 fast cores and pilots of 20. Its link fed about 20 jobs.
JOBS, FAST_CORES, PILOT_CORES, MAX_PILOTS, LINK_FEEDS = 40, 6, 3, 4, 3
JOB_SECONDS, SETTLE = 45, "6s"
THRESHOLDS = (0.7, 0.9)  # of a fed job's efficiency; the best of them stands for the thesis


def on_feedback(**settings):
    return {"shared": True, "feedback": {"mode": "alone", "settle": SETTLE, **settings}}


POLICIES = {
    "unaware": on_feedback(resources=["cpus"], min_suitability=0.01),
    **{
        f"thesis {share}": on_feedback(
            resources=["cpus", "efficiency"], min_suitability=round(share * FED_EFFICIENCY, 3)
        )
        for share in THRESHOLDS
    },
    "poolgate": {"link": "thin"},
}


def run(entry):
    with temporary_testbed() as bed, thin_link(LINK_FEEDS) as link, ExitStack() as stack:
        bed.policy.write_text((bed.root / "pilots.yaml").read_text())
        fast_site = f"DAEMON_LIST = $(DAEMON_LIST) STARTD\nNUM_CPUS = {FAST_CORES}\n"
        (bed.pools["submit"].folder / "config.d/fast.conf").write_text(fast_site)
        bed.start("submit")
        pools = PilotPools(bed, stack)
        settings = {"cpus": PILOT_CORES, "max_pilots": MAX_PILOTS, "max_short_jobs": 1000}
        pools.use_backend("local", **settings, **entry)
        pools.policy["frontend"]["links"] = {"thin": {"settle": SETTLE}}
        pools.install("schedd", "central-manager")
        wait_for("the fast site", pools.slots)
        rng, host = random.Random(1), bed.host("submit")
        lengths = ",".join(str(round(JOB_SECONDS * rng.uniform(0.7, 1.3))) for _ in range(JOBS))
        lines = (*link.reader(bed.root, "$(length)"), "output = out.$(Process)")
        pools.job("alice", *lines, "+IOIntensive = true", f"queue length in ({lengths})")
        started, trace = time.monotonic(), []
        pools.start_frontend()
        while rows := host.values("true", ['JobStatus == 2 && regexp("glidein", RemoteHost)']):
            trace.append((time.monotonic() - started, rows.count(("true",))))
            time.sleep(1)
        makespan = time.monotonic() - started
        results = [path.read_text().split() for path in bed.accounts.home("alice").glob("out.*")]
    assert len(results) == JOBS
    waits = [float(seconds) for site, seconds in results if site == "thin"]
    figures = {"waste_core_s": round(sum(waits)), "makespan_s": round(makespan)}
    return figures | {"share_at_limited_site": len(waits) / JOBS}, trace


def plot(traces):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for label, trace in traces.items():
        axes.step(*zip(*trace, strict=True), label=label, where="post")
    axes.axhline(LINK_FEEDS, color="black", linestyle=":", label="what the link feeds")
    axes.set(xlabel="seconds", ylabel="jobs at the limited site", ylim=(0, None))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(ROOT / "docs/network.svg", metadata={"Date": None})


def main():
    results, traces = {}, {}
    for name in sys.argv[1:] or POLICIES:
        results[name], traces[name] = run(POLICIES[name])
        print(name, results[name], file=sys.stderr, flush=True)
    if results.keys() == POLICIES.keys():
        tried = [name for name in results if name.startswith("thesis")]
        thesis = min(tried, key=lambda name: results[name]["waste_core_s"])
        ours, unaware = results["poolgate"], results["unaware"]
        fastest = min(results[name]["makespan_s"] for name in ("unaware", *tried))
        plot({name: traces[name] for name in ("unaware", thesis, "poolgate")})
        results |= {
            "waste_vs_thesis": round(ours["waste_core_s"] / results[thesis]["waste_core_s"], 2),
            "waste_vs_unaware": round(ours["waste_core_s"] / unaware["waste_core_s"], 2),
            "makespan_ratio": round(ours["makespan_s"] / fastest, 2),
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
