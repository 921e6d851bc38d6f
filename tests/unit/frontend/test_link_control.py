from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.frontend.steering.link_control import LinkState, regulate
from poolgate.frontend.steering.link_shares import OnLink, share
from poolgate.frontend.steering.usage import Running
from poolgate.policy.network import Link
from tests.unit.frontend.link_simulation import simulate


def assert_holds(trace, first_hour, last_hour, capacity):
    """Near the capacity, with only small and rare probes above it."""
    loads, limits = (
        trace.between(each, first_hour, last_hour) for each in (trace.loads, trace.limits)
    )
    assert sum(min(load, capacity) for load in loads) >= 0.9 * capacity * len(loads)
    assert sum(max(0, load - capacity) for load in loads) <= 0.06 * sum(loads)
    assert 0.85 * capacity <= min(limits) <= max(limits) <= 1.3 * capacity
    steps = [after > before for before, after in pairwise(limits) if after != before]
    turns_down = sum(rose and not rises for rose, rises in pairwise(steps))
    assert turns_down <= last_hour - first_hour


# The thesis' site had about 100 cores, and its link fed about 20 jobs.
@pytest.mark.parametrize(
    ("cores", "feeds", "seed"), [*((100, 20, seed) for seed in range(8)), (10_000, 2000, 0)]
)
def test_it_follows_a_links_capacity_and_does_not_oscillate(cores, feeds, seed):
    trace = simulate(
        seed, cores, 30, lambda hour: feeds * (1 if hour < 10 else 0.4 if hour < 20 else 1.5)
    )
    assert_holds(trace, 4, 10, feeds)
    assert trace.between(trace.limits, 10.25, 10.5)[0] <= 0.5 * feeds, "it backs off quickly"
    assert_holds(trace, 13, 20, 0.4 * feeds)
    assert_holds(trace, 24, 30, 1.5 * feeds)
    assert min(trace.started_by.values()) >= 0.8 * max(trace.started_by.values())


@pytest.mark.parametrize("seed", range(3))
def test_jobs_that_are_inefficient_by_nature_do_not_close_the_link(seed):
    trace = simulate(seed, 1000, 20, lambda _: 200, lambda hour: 0.9 if hour < 8 else 0.45)
    assert_holds(trace, 13, 20, 200)


def test_a_dead_link_keeps_one_job_and_recovers():
    trace = simulate(0, 100, 24, lambda hour: 0.01 if 6 < hour < 12 else 20)
    assert min(trace.limits) == 1
    assert_holds(trace, 18, 24, 20)


def test_young_and_sleeping_jobs_are_not_measured():
    state = LinkState(limit=9)
    regulate(state, Link(), [job("", 0.1, 10)] * 9, 60)
    assert (state.limit, state.load) == (9, 0)
    regulate(state, Link(), [job("", 0.8), job("", 0.001), job("", 0.1, 10)], 120)
    assert state.efficiency == pytest.approx(0.8)


def test_a_job_that_ends_does_not_lower_the_limit_again():
    """The readings of the others are still those from before."""
    state = LinkState(limit=4, load=2, work=1.8, fed_efficiency=0.9, fed_job_seconds=600)
    for minute, (count, efficiency) in enumerate([(4, 0.675)] * 10 + [(3, 0.675)] * 3):
        regulate(state, Link(), [job("", efficiency)] * count, 60 * minute)
    assert state.limit == 3


def job(name, usage, age=900):
    return Running((1, 0, 0), True, age, usage, name)


def test_jobs_that_never_grow_old_do_not_hold_the_limit_down():
    state = LinkState()
    for minute in range(120):
        age = 60 * (minute % 4)
        regulate(state, Link(), [job("", 0.95 * (age > 60), age)] * state.limit, 60 * minute)
    assert state.limit >= 16


@pytest.mark.parametrize(("old_jobs", "spells"), [(0.9, 0), (0.3, 1)])
def test_a_link_is_starved_only_if_its_old_jobs_slow_down(old_jobs, spells):
    state = LinkState(limit=40)
    for minute in range(20):
        jobs = [job(f"old{n}", 0.9 if minute < 10 else old_jobs) for n in range(5)]
        jobs += [job(f"new{n}", 0.3) for n in range(35 * (minute >= 10))]
        regulate(state, Link(), jobs, 60 * minute)
    assert len(state.spells) == spells


def test_a_place_that_waits_for_a_pilot_does_not_stop_the_probing():
    state, running = LinkState(), 0
    for minute in range(240):
        regulate(state, Link(), [job("", 0.9)] * running, 60 * minute)
        shares = share(state.limit, [OnLink("p", "al", running, 99)], {"al": 500, "bo": 1}, 0)
        running, state.reserved = max(1, shares.allowed.get("p", 0)), shares.reserved
    assert running >= 16


owners = st.sampled_from(["al", "bo", "cy", None])
pilots = st.lists(
    st.tuples(owners, st.integers(0, 4), st.integers(0, 4), st.booleans()), max_size=6
)


@given(st.integers(1, 20), pilots, st.dictionaries(owners, st.integers(0, 9)), st.integers(0, 99))
def test_shares_never_add_up_to_more_than_the_limit(limit, drawn, idle, turn):
    pilots = [OnLink(f"p{number}", *each) for number, each in enumerate(drawn)]
    shares, running = share(limit, pilots, idle, turn), sum(p.io_jobs for p in pilots)
    granted = sum(max(0, shares.allowed.get(p.name, 0) - p.io_jobs) for p in pilots)
    assert granted <= sum(shares.passes.values()) <= max(0, limit - running)
    assert all(count <= idle.get(owner, 0) for owner, count in shares.passes.items())
    assert not any(shares.allowed.get(p.name) for p in pilots if not p.is_open or running > limit)


def test_nobody_is_starved_for_good():
    """One place, three users, and pilots whose cores are all taken by CPU jobs."""
    pilots = [OnLink(f"{user}{n}", user, 0, 0) for user in ("al", "bo", "cy") for n in range(2)]
    idle, granted = dict.fromkeys(("al", "bo", "cy"), 5), Counter()
    for turn in range(500_000, 500_120):
        granted.update(share(1, pilots, idle, turn).allowed)
    assert min(granted[pilot.name] for pilot in pilots) >= 10
    holder = [OnLink("al0", "al", 4, 0), OnLink("bo0", "bo", 0, 4)]
    assert not share(4, holder, idle, 0).allowed.get("al0")
