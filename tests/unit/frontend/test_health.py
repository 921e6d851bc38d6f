"""A lane's state over hours and days, on a clock of the test's own."""

import random

import pytest

from poolgate.condor.expressions import Expr
from poolgate.frontend.backends.interface import Pilot
from poolgate.frontend.credentials import token_warnings
from poolgate.frontend.health import Assessor
from poolgate.frontend.lanes import lanes_of
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.plan import make_plan
from poolgate.frontend.snapshot import Entry, Shape, Snapshot
from poolgate.policy.schema import Policy

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 10**9
JOB = {"desired_sites": "S", "poolgateisproved": True}


def policy_of(frontend=None, **entry):
    entries = {"a": {"site": "S", "backend": {"type": "schedd"}, "walltime": "48h", **entry}}
    return Policy.model_validate(
        {"frontend": {"entries": entries, **(frontend or {})}}, context={"folder": "/"}
    )


class Cycles:
    def __init__(self, **entry):
        self.policy = policy_of(**entry)
        (self.lane,) = lanes_of(self.policy, {})
        self.memory = LaneMemory({}, "a")

    def __call__(self, after, pilots, joined=(), collector_started=0, jobs=None):
        """The lane's health and its plan, `after` seconds."""
        assessor = Assessor(self.policy.frontend, joined, collector_started, START + after)
        health = assessor.assess(self.lane, self.memory, pilots)
        entry = Entry(
            "a",
            self.lane.expected_slot(),
            health.cap,
            health.limit,
            waiting=health.waiting,
            paused=list(self.memory.paused),
        )
        shapes = [Shape(JOB, count, user) for user, count in (jobs or {}).items()]
        return health, make_plan(Snapshot(shapes, [entry])).entries["a"]


def test_a_cap_of_two_is_never_three_in_a_hundred_cycles():
    cycle, rng, pilots, most = Cycles(max_pilots=2), random.Random(1), [], 0
    for number in range(100):
        joined = [pilot.name for pilot in pilots if pilot.state == "running"]
        health, plan = cycle(number * MINUTE, pilots, joined, jobs={"group1": 5, "group2": 5})
        pilots = [pilot for pilot in pilots if pilot.name not in health.to_remove]
        for user, count in plan.users.items():
            pilots += [Pilot(f"{number}{user}{n}", "queued", START, user) for n in range(count)]
        most = max(most, len(pilots))
        for pilot in pilots:
            if rng.random() < 0.3:
                pilot.state, pilot.exit_status = (
                    ("running", None) if pilot.state == "queued" else ("done", 0)
                )
    assert most == 2


def test_a_pilot_that_has_queued_for_eight_days_is_kept_until_its_token_runs_short():
    cycle, pilots = Cycles(), [Pilot("p", "queued", START, "jo")]
    health, plan = cycle(8 * DAY, pilots, jobs={"jo": 1})
    assert (health.to_withdraw, health.to_remove, plan.surplus, plan.pilots) == ([], [], {}, 0)
    assert cycle(13 * DAY, pilots, jobs={"jo": 1})[0].to_withdraw == ["p"]


@pytest.mark.parametrize(("lifetime", "warns"), [("24h", True), ("71h", True), ("72h", False)])
def test_a_token_shorter_than_queue_time_plus_walltime_is_warned_of(lifetime, warns):
    assert bool(token_warnings(policy_of({"token_lifetime": lifetime}).frontend)) == warns


def test_a_collector_that_forgets_causes_no_removal_and_no_surge():
    cycle, pilots = Cycles(), [Pilot(str(n), "running", START, "jo") for n in range(9)]
    cycle(DAY, pilots, joined=[pilot.name for pilot in pilots])
    for minutes in range(1, 31):
        health, plan = cycle(DAY + minutes * MINUTE, pilots, (), START + DAY, {"jo": 9})
        assert (health.to_remove, plan.pilots, health.state) == ([], 0, "ok")


def test_a_pilot_with_no_slot_is_reaped_only_by_a_collector_that_has_been_up():
    cycle, pilots = Cycles(), [Pilot("p", "running", START)]
    assert cycle(DAY, pilots)[0].to_remove == []  # it has only now been missed
    later = DAY + HOUR + 1
    assert cycle(later, pilots, collector_started=START + DAY + MINUTE)[0].to_remove == []
    assert cycle(later, pilots, collector_started=None)[0].to_remove == []
    assert cycle(later, pilots)[0].to_remove == ["p"]


def test_back_off_doubles_up_to_an_hour_and_one_good_probe_ends_it():
    cycle, now, pauses = Cycles(), 0, []
    for number in range(7):
        assert cycle(now, [Pilot(str(number), "done", START, exit_status=1)])[0].state == "back-off"
        pauses.append(cycle.memory.retry_at - START - now)
        now += pauses[-1]
        assert cycle(now, [], jobs={"jo": 50})[1].pilots == 1
        probe = Pilot("probe", "queued", START + now, "jo")
        assert cycle(now, [probe], jobs={"jo": 50})[1].pilots == 0
    assert pauses == [120, 240, 480, 960, 1920, 3600, 3600]
    probe.state = "running"
    assert cycle(now, [probe], joined=["probe"], jobs={"jo": 50})[1].pilots == 50


def test_one_bad_pilot_among_good_ones_or_one_that_was_not_needed_closes_nothing():
    cycle = Cycles()
    ended = [Pilot(str(status), "done", START, exit_status=status) for status in (0, 1)]
    assert cycle(0, ended)[0].state == "ok"
    cycle(1, [Pilot("idle", "running", START)], joined=["idle"])
    assert cycle(2, [Pilot("idle", "done", START, exit_status=3)])[0].state == "ok"
    assert "never joined" in cycle(3, [Pilot("lost", "done", START, exit_status=3)])[0].detail


def test_a_ce_that_is_down_gets_no_more_pilots():
    health, plan = Cycles()(
        0, [Pilot("p", "queued", START, "jo", is_unreachable=True)], jobs={"jo": 5}
    )
    assert (health.state, plan.pilots, plan.limit) == ("unreachable", 0, "unreachable")


def test_one_users_short_jobs_pause_that_user_and_two_users_close_the_entry():
    def hasty(user):
        return Pilot(user, "done", START, user, exit_status=4)

    cycle, jobs = Cycles(), {"jo": 1, "al": 1}
    health, plan = cycle(0, [hasty("jo")], jobs=jobs)
    assert (health.state, plan.users) == ("ok", {"al": 1})
    assert "jo" in health.detail
    assert cycle(3 * MINUTE, [], jobs=jobs)[1].users == jobs
    health, plan = cycle(4 * MINUTE, [hasty("jo"), hasty("al")], jobs={"bo": 1})
    assert (health.state, plan.users) == ("back-off", {})


def test_a_job_that_avoids_one_machine_gets_a_pilot():
    job = Shape(JOB | {"requirements": Expr('TARGET.Machine != "bad.example.org"')}, 1, "jo")
    entry = Entry("a", Cycles().lane.expected_slot(), 5)
    assert make_plan(Snapshot([job], [entry])).entries["a"].pilots == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"default_job_time": "48h"}, "no job fits"),
        ({"attributes": {"Collector_Host": "x"}}, "the pilot sets"),
        ({"attributes": {"SEC_DEFAULT_AUTHENTICATION": "NEVER"}}, "the pilot sets"),
    ],
)
def test_settings_that_would_break_every_pilot_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        policy_of(**settings)
