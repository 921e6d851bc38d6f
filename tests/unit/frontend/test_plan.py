import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.workload import generate
from poolgate.frontend.packing import Bins
from poolgate.frontend.plan import make_plan
from poolgate.frontend.snapshot import Entry, Shape, Slot, Snapshot, Waiting


def shape(count, cpus=1, memory=1000, gpus=0, user=None, **attrs):
    return Shape(
        {"requestcpus": cpus, "requestmemory": memory, "requestgpus": gpus, **attrs}, count, user
    )


def entry(name, cap=1000, cpus=1, memory=2000, gpus=0, **more):
    return Entry(
        name, {"glidein_cpus": cpus, "glidein_maxmemmbs": memory, "glidein_gpus": gpus}, cap, **more
    )


def pilots(shapes, entries, **more):
    return {
        name: each.pilots
        for name, each in make_plan(Snapshot(shapes, entries, **more)).entries.items()
    }


def test_one_job_brings_one_pilot_and_the_smallest():
    entries = [entry(f"e{n}", cpus=8 if n != 7 else 1) for n in range(40)]
    assert {name: n for name, n in pilots([shape(1)], entries).items() if n} == {"e7": 1}


def test_all_that_is_needed_is_asked_for_at_once_whatever_the_caps():
    assert pilots([shape(90)], [entry("a")]) == {"a": 90}
    assert sum(pilots([shape(1000)], [entry("big"), entry("small", cap=10)]).values()) == 1000
    assert pilots([], [entry("a")]) == {"a": 0}


def test_memory_and_gpus_count():
    assert pilots([shape(800, memory=8000)], [entry("a", cpus=8, memory=16000)]) == {"a": 400}
    entries = [entry("cpu", cpus=8), entry("gpu", cpus=8, memory=16000, gpus=2)]
    assert pilots([shape(6, gpus=1)], entries) == {"cpu": 0, "gpu": 3}


@pytest.mark.parametrize(
    ("caps", "granted", "limit"),
    [({}, 5, "max_pilots"), ({"site_caps": {"S": 3}}, 3, "site"), ({"pool_cap": 0}, 0, "pool")],
)
def test_the_plan_says_wanted_granted_and_the_limit(caps, granted, limit):
    made = make_plan(Snapshot([shape(9)], [entry("a", cap=5, site="S")], **caps)).entries["a"]
    assert (made.wanted, made.pilots, made.limit) == (9, granted, limit)


def test_priority_pilots_come_on_top_with_their_own_limit():
    entries = [entry("a", site="S"), entry("a+", cap=2, site="S", priority=True)]
    assert pilots([shape(3)], entries, site_caps={"S": 1}) == {"a": 1, "a+": 2}


def test_users_share_no_pilot_unless_the_entry_is_shared():
    shapes = [shape(1, user="jo"), shape(1, user="al")]
    assert pilots(shapes, [entry("a", cpus=8)]) == {"a": 2}
    assert pilots(shapes, [entry("a", cpus=8, shared=True)]) == {"a": 1}
    assert pilots(shapes, [entry("a", cpus=8, waiting=[Waiting(5, "jo")])]) == {"a": 1}


def test_a_scarce_cap_is_shared_fairly():
    shapes = [shape(1000, user="big"), shape(1000, user="has"), shape(2, user="small")]
    made = make_plan(Snapshot(shapes, [entry("a", cap=12)], pilots_by_user={"has": 6}))
    assert made.entries["a"].users == {"big": 8, "has": 2, "small": 2}


def test_free_slots_count_only_for_what_they_can_run():
    slots = [Slot({"cpus": 4, "memory": 3000})]
    entries = [entry("a", cpus=8, memory=16000)]
    assert pilots([shape(3)], entries, slots=slots) == {"a": 0}
    assert pilots([shape(2, memory=5500)], entries, slots=slots) == {"a": 1}


def test_waiting_pilots_with_no_job_are_surplus():
    made = make_plan(Snapshot([shape(2)], [entry("a", waiting=[Waiting(5)])])).entries["a"]
    assert (made.pilots, made.surplus) == (0, {None: 3})


def test_jobs_look_past_a_stalled_pilot_which_keeps_its_place():
    stalled = entry("full", waiting=[Waiting(2, stalled=True)])
    made = make_plan(Snapshot([shape(1)], [stalled, entry("free")])).entries
    assert (made["full"].pilots, made["full"].surplus, made["free"].pilots) == (0, {None: 1}, 1)
    assert pilots([shape(3)], [stalled]) == {"full": 1}


def packs(jobs, rooms):
    """By exhaustive search."""
    if not jobs:
        return True
    for room in set(rooms):
        left = tuple(have - need for have, need in zip(room, jobs[0], strict=True))
        others = list(rooms)
        others.remove(room)
        if min(left) >= 0 and packs(jobs[1:], [*others, left]):
            return True
    return False


sizes = st.tuples(st.integers(1, 5), st.integers(1, 6), st.integers(0, 1))
shapes = st.builds(
    lambda n, size, user: shape(n, *size, user), st.integers(1, 3), sizes, st.sampled_from("ab")
)
entry_settings = st.tuples(
    st.integers(0, 3), st.integers(1, 8), st.integers(1, 10), st.integers(0, 2), st.booleans()
)


@given(
    st.lists(shapes, max_size=5),
    st.lists(entry_settings, min_size=1, max_size=3),
    st.integers(0, 9),
)
def test_planned_jobs_really_pack_and_no_cap_is_passed(shapes, settings, pool_cap):
    entries = [entry(str(n), *each[:4], shared=each[4]) for n, each in enumerate(settings)]
    plan = make_plan(Snapshot(shapes, entries, pool_cap=pool_cap))
    placed = Counter()
    for each in entries:
        made = plan.entries[each.name]
        assert sum(made.users.values()) == made.pilots <= each.cap
        placed.update(made.jobs)
        jobs = [shapes[s] for s, count in made.jobs.items() for _ in range(count)]
        for user in [None] if each.shared else "ab":
            theirs = sorted((job.size for job in jobs if user in (None, job.user)), reverse=True)
            assert packs(theirs, [each.size] * made.users.get(user, 0))
    assert sum(made.pilots for made in plan.entries.values()) <= pool_cap
    assert all(placed[index] <= each.count for index, each in enumerate(shapes))
    assert plan.jobs.total() == 2 * plan.jobs["idle"]


@pytest.mark.parametrize(("seed", "level"), [(1, 0.25), (2, 1), (3, 4)])
def test_a_large_plan_packs_pilot_by_pilot(monkeypatch, seed, level):
    """Each of the planner's moves is replayed on single pilots, which must have the room."""
    workload = generate(jobs=5000, shapes=200, entries=40, sites=20, seed=seed)
    for each in workload["entries"]:
        each["cap"] = int(each["cap"] * level / 4)
    snapshot = Snapshot.from_json(workload)
    rooms = [[] for _ in snapshot.entries]
    loads = [Counter() for _ in snapshot.entries]
    fill = Bins.fill

    def replay(bins, column, room, available, job, count):
        placed, used = fill(bins, column, room, available, job, count)
        if room == snapshot.entries[column].size:
            rooms[column] += [room] * used
        left = placed
        for _ in range(used):
            rooms[column].remove(free := room)
            while left and all(have >= need for have, need in zip(free, job, strict=True)):
                free, left = (
                    tuple(have - need for have, need in zip(free, job, strict=True)),
                    left - 1,
                )
            rooms[column].append(free)
        assert left == 0
        loads[column][job] += placed
        return placed, used

    monkeypatch.setattr(Bins, "fill", replay)
    plan = make_plan(snapshot)
    assert plan.jobs["on_new_pilots"] > 500
    for index, made in enumerate(plan.entries.values()):
        planned = Counter(snapshot.shapes[s].size for s, n in made.jobs.items() for _ in range(n))
        assert (len(rooms[index]), loads[index]) == (made.pilots, planned)


def test_a_snapshot_is_planned_with_no_policy_and_survives_json(workspace):
    workload = generate(jobs=100, shapes=10, entries=5, sites=3)
    workload["shapes"][0]["attrs"]["RequestMemory"] = "/Expr(RequestCpus * 500)/"
    snapshot = Snapshot.from_json(workload)
    path = workspace.write("s.json", json.dumps(snapshot.to_json()).encode("utf-8-sig"))
    assert Snapshot.from_json(snapshot.to_json()) == snapshot
    said = workspace.run("frontend", "plan", "--snapshot", path, "--json").stdout
    assert (
        json.loads(said)["entries"]
        == json.loads(json.dumps(make_plan(snapshot).to_json()))["entries"]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Expecting"),
        ('{"shapes": []}', "'entries' is missing"),
        ('{"shapes": [{"attrs": {}, "count": -1}], "entries": []}', "not a count"),
        ('{"shapes": [], "entries": [], "match": "a b"}', "not a ClassAd expression"),
        ('{"format": 2}', "upgrade poolgate"),
    ],
)
def test_a_bad_snapshot_is_refused_with_the_cause(workspace, text, cause):
    path = workspace.write("s.json", text)
    assert cause in workspace.run("frontend", "plan", "--snapshot", path, status=2).stderr


@pytest.mark.parametrize(("kind", "needed"), [("Partitionable", 0), ("Static", 3)])
def test_a_static_slot_takes_one_job_however_large_it_is(kind, needed):
    slot = Slot({"cpus": 8, "memory": 16000, "slottype": kind})
    assert pilots([shape(4)], [entry("a")], slots=[slot]) == {"a": needed}
