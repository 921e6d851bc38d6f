import pytest

from poolgate.frontend.steering.feedback import (
    FeedbackState,
    Reading,
    follow,
    note_demand,
    read_pilot,
    regulate,
)
from poolgate.frontend.steering.usage import Running, Usage
from poolgate.policy.network import Feedback

GOOD, STARVING = Reading(1, 0.9), Reading(1, 0.2)


def test_occupancy_is_the_fullest_resource_and_suitability_the_emptiest():
    jobs = [Running((2, 1000, 0), True, 900, 0.6), Running((1, 1000, 0), True, 5, 0)]
    usage = Usage((1, 2000, 0), jobs)
    assert read_pilot(usage, Feedback().resources, 300) == Reading(0.75, pytest.approx(0.3))
    assert read_pilot(usage, ["cpus", "memory"], 300) == Reading(0.75, 0.5)
    assert read_pilot(Usage((4, 4000, 0)), ["efficiency"], 300) == Reading(0, 0)


def run(state, settings, readings, minutes):
    for minute in minutes:
        regulate(state, settings, follow(state, settings, readings, 60 * minute), 60 * minute)


def test_only_lasting_unsuitability_drains_and_at_most_half_at_a_time():
    state, settings = FeedbackState(), Feedback(settle="10m")
    starving = dict.fromkeys("abcd", STARVING)
    run(state, settings, starving, range(100, 105))
    run(state, settings, dict.fromkeys("abcd", GOOD), range(105, 120))
    run(state, settings, starving, range(120, 129))
    assert (state.draining, state.target) == ([], None)
    run(state, settings, starving, range(129, 200))
    assert (state.draining, state.target) == (["a", "b"], 2)


def test_one_bad_pilot_is_drained_without_closing_the_entry():
    state = FeedbackState()
    run(state, Feedback(), {"a": GOOD, "b": GOOD, "c": STARVING}, range(100, 200))
    assert (state.draining, state.target) == (["c"], None)


def test_pilots_that_idled_for_want_of_jobs_do_not_hold_back_the_next_ones():
    state, settings, empty = FeedbackState(), Feedback(settle="10m"), {"a": Reading(0, 0)}

    def cycles(minutes, has_jobs):
        for minute in minutes:
            judged = follow(state, settings, empty, 60 * minute)
            note_demand(state, empty, has_jobs, 60 * minute)
            regulate(state, settings, judged, 60 * minute)
        return state.draining, state.target

    assert cycles(range(100, 110), False) == cycles(range(110, 120), True) == ([], None)
    assert cycles([120], True) == (["a"], 1)
