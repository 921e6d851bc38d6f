"""Verdicts and the plan agree: a place goes to a job that can start, on a pilot that can run it."""

from poolgate.condor.expressions import Expr
from poolgate.frontend.backends.interface import Pilot
from poolgate.frontend.health import Health
from poolgate.frontend.lanes import lanes_of
from poolgate.frontend.matching import match
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.observe import LaneView, Observation
from poolgate.frontend.plan import make_plan
from poolgate.frontend.snapshot import Entry, Shape, Slot, Snapshot
from poolgate.frontend.steering.doors import Doors
from poolgate.frontend.steering.link_control import LinkState
from poolgate.frontend.steering.usage import Running, Usage

FITS = Expr("TARGET.Memory >= RequestMemory")


def jobs(user, count, sites="a,b", tag="io", **attrs):
    attrs |= {"poolgatetag": tag, "requestpoolgateio": int(tag != "cpu"), "desired_sites": sites}
    attrs |= {"requestcpus": 1, "requestmemory": 1000, "requirements": FITS}
    return Shape(attrs | {"user": user, "poolgateisproved": True}, count, user)


def decide(workspace, entries, shapes, pilots=(), limit=10):
    """A pilot is its entry, user, I/O jobs, free cores and free memory. Gives the grants beyond
    the running jobs by pilot, and the new pilots by entry."""
    base = {"backend": {"type": "schedd"}, "cpus": 10, "memory": "20GB", "link": "one"}
    written = {name: base | {"site": name} | entry for name, entry in entries.items()}
    policy = workspace.policy(frontend={"entries": written, "links": {"one": {}, "two": {}}})
    views, usage, snapshot = [], {}, Snapshot(shapes, [])
    for lane in lanes_of(policy, {}):
        memory = LaneMemory({}, lane.name, link=lane.entry.link)
        for number, (entry, user, running, cpus, free) in enumerate(pilots):
            if entry == lane.name:
                memory.pilots.append(Pilot(name := f"p{number}", "running", 0, user))
                usage[name] = Usage((cpus, free, 0), [Running((1, 1, 0), True, 0, 0)] * running)
                slot = lane.expected_slot() | {"cpus": cpus, "memory": free, "poolgatepilot": name}
                slot["start"] = Expr(f'{slot["start"]} && TARGET.User == "{user}"')
                snapshot.slots.append(Slot(slot))
        views.append(LaneView(lane, memory, Health()))
        cap = lane.max_pilots - len(memory.pilots)
        snapshot.entries.append(
            Entry(lane.name, lane.expected_slot(), cap, shared=lane.entry.shared)
        )
    rows = match([shape.attrs for shape in shapes], [entry.attrs for entry in snapshot.entries])
    doors = Doors(Observation(snapshot, views), rows, usage, (), 10**9)
    for name, link in policy.frontend.links.items():
        doors.decide(name, link, LinkState(limit), [view.memory for view in views])
    doors.restrict_snapshot()
    allowed = {p: n for each in doors.allowed.values() for p, n in each.items()}
    grants = {p: n - len(usage[p].io_jobs) for p, n in allowed.items() if n > len(usage[p].io_jobs)}
    return grants, {n: e.pilots for n, e in make_plan(snapshot).entries.items() if e.pilots}


def test_only_jobs_with_a_place_and_cpu_jobs_bring_pilots(workspace):
    forged = jobs("al", 500, poolgatepass="one")
    assert decide(workspace, {"a": {}}, [forged]) == ({}, {"a": 1})
    assert decide(workspace, {"a": {}}, [jobs("al", 500), jobs("al", 20, tag="cpu")])[1] == {"a": 3}
    assert decide(workspace, {"a": {}}, [jobs("al", 500)], [("a", "al", 10, 0, 0)]) == ({}, {})


def test_a_per_user_pilot_gets_grants_beside_a_shared_entry(workspace):
    entries = {"a": {}, "b": {"shared": True}}
    pilots = [("a", "bo", 0, 10, 20000), ("a", "al", 0, 10, 20000)]
    assert decide(workspace, entries, [jobs("al", 5)], pilots) == ({"p1": 5}, {})


def test_no_place_is_kept_for_jobs_that_can_get_no_pilot(workspace):
    full = {"a": {"max_pilots": 1}}
    shapes = [jobs("al", 500), jobs("bo", 500)]
    assert decide(workspace, full, shapes, [("a", "al", 1, 9, 20000)]) == ({"p0": 9}, {})
    for other in ({}, {"link": "two"}):
        entries, sites = {"a": {"max_pilots": 0}, "b": other}, "a,b" if other else "b"
        shapes = [jobs("al", 10, "a"), jobs("al", 10, sites)]
        assert decide(workspace, entries, shapes) == ({}, {"b": 1})


def test_grants_go_where_the_jobs_fit(workspace):
    pilots = [("a", "al", 0, 8, 10)] * 9 + [("b", "al", 0, 10, 20000), ("a", "al", 0, 10, 20000)]
    found = decide(workspace, {"a": {}, "b": {}}, [jobs("al", 50, "a")], pilots, limit=4)
    assert found == ({"p10": 4}, {})
