from collections import Counter
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from poolgate.router.quotas import Limits, Queued, decide

USERS = {"al": "a", "ann": "a", "amy": "a", "bo": "b"}
small = st.integers(0, 5)
events = st.tuples(
    st.sampled_from(["submit", "start", "hold", "release", "end", "look", "look"]),
    st.sampled_from(list(USERS)),
    st.integers(1, 6),
)


def queue(*groups):
    flat = [group[:3] for group in groups for _ in range(group[3])]
    return [Queued(f"{n}.0", u, USERS[u], *rest) for n, (u, *rest) in enumerate(flat)]


def carried_out(pilots, decision):
    removed = {job for ids in decision.remove.values() for job in ids}
    changes = dict.fromkeys(decision.admit, True)
    # As in the schedd, a pilot that has started since keeps its admission.
    changes |= {p.id: False for p in pilots if p.id in decision.revoke and p.state != "running"}
    return [
        replace(p, is_admitted=changes.get(p.id, p.is_admitted))
        for p in pilots
        if p.id not in removed
    ]


@given(st.builds(Limits, small, small, small, small), st.lists(events, max_size=60))
def test_no_order_of_events_passes_a_limit(limits, history):
    """Each decision is carried out only after the events that follow it."""
    pilots, decision, by_name = [], decide([], {}), {"A": limits, "B": limits}
    moves = {
        "start": ({"idle"}, "running"),
        "hold": ({"idle", "running"}, "held"),
        "release": ({"held"}, "idle"),
        "end": ({"running"}, "ended"),
    }
    for step, (event, user, count) in enumerate(history):
        if event == "submit":
            pilots += [
                Queued(f"{step}.{n}", user, USERS[user], "idle", False) for n in range(count)
            ]
        elif event == "look":
            pilots = carried_out(pilots, decision)
            decision = decide(pilots, by_name, step)
            waiting = [p for p in carried_out(pilots, decision) if p.state in ("idle", "held")]
            assert_within(waiting, limits.max_idle_per_user, limits.max_idle)
        else:
            before, after = moves[event]
            can = [p for p in pilots if p.user == user and p.state in before]
            chosen = [p for p in can if p.is_admitted or event != "start"][:count]
            pilots = [replace(p, state=after) if p in chosen else p for p in pilots]
        running = [p for p in pilots if p.state == "running"]
        assert_within(running, limits.max_running_per_user, limits.max_running)


def assert_within(pilots, per_user, per_institution):
    assert max(Counter(p.user for p in pilots).values(), default=0) <= per_user
    assert max(Counter(p.institution for p in pilots).values(), default=0) <= per_institution


def test_free_places_go_to_the_users_who_have_least():
    pilots = queue(("al", "running", True, 2), *((u, "idle", False, 9) for u in USERS))
    decision = decide(pilots, {"A": Limits(6, 99, 99, 99), "B": Limits(99, 99, 1, 99)})
    admitted = Counter(p.user for p in pilots if p.id in decision.admit)
    assert admitted == {"ann": 2, "amy": 2, "bo": 1}


def test_pilots_that_never_start_keep_only_their_users_share():
    limits = {"A": Limits(3, 9, 9, 9)}
    for turn, admitted in ((0, {"al": 2, "ann": 1}), (1, {"al": 1, "ann": 2})):
        pilots = queue(("al", "idle", True, 3), ("ann", "idle", False, 3))
        for _ in range(3):
            pilots = carried_out(pilots, decide(pilots, limits, turn))
        assert Counter(p.user for p in pilots if p.is_admitted) == admitted


def test_a_lowered_limit_takes_admissions_back_and_stops_no_pilot():
    pilots = queue(("al", "running", True, 2), ("al", "idle", True, 2))
    decision = decide(pilots, {"A": Limits(1, 9, 9, 9)})
    assert (decision.admit, decision.revoke, decision.remove) == ([], ["2.0", "3.0"], {})


def test_an_unreadable_limit_admits_nothing_and_removes_nothing():
    decision = decide(queue(("al", "idle", False, 3)), {"A": None})
    assert (decision.admit, decision.remove) == ([], {})
