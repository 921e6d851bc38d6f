"""A forged slot costs its own token's slots, and a costly job its own user's count."""

import time
from itertools import count

import pytest

from poolgate.condor import child, guard
from poolgate.condor.expressions import Expr
from poolgate.frontend.demand import MAX_ASKED, MAX_NAME_LENGTH, asked_of_jobs
from poolgate.frontend.matching import match, pilot_slots
from poolgate.frontend.matching.pilot_slots import PilotSlots
from poolgate.frontend.pool import _as_offered

EVE, SHARED = "eve@poolgate-user", "pilot@poolgate-shared"


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    monkeypatch.setattr(guard, "_paid_off", {})
    monkeypatch.setattr(pilot_slots, "_barred_tokens", {})
    monkeypatch.setattr(child, "CPU_SECONDS", 0.1)


def slot(token, start="TARGET.x =!= 3", **attrs):
    return {"authenticatedidentity": token, "start": Expr(start), **attrs}


@pytest.fixture
def crashes(monkeypatch):
    """An expression that ends the process at once, and ample time for the others."""
    monkeypatch.setattr(child, "CPU_SECONDS", 60)
    monkeypatch.setattr(child, "MEMORY_BYTES", 1024**3)
    return Expr("1" + "+1" * 300_000)


def test_a_forged_slot_costs_only_its_tokens_slots_and_only_for_a_while(
    crashes, monkeypatch, caplog
):
    slots = [slot("condor@pool"), slot(EVE, crashes), slot(EVE), slot(SHARED)]
    assert match([{}, {"x": 3}], slots) == [0b1001, 0]
    assert caplog.text.count("cost too much") == 1 and f"slots of '{EVE}'" in caplog.text
    slots[1] = slot(EVE)
    assert match([{}], slots) == [0b1001]
    later = guard.time.monotonic() + guard.BARRED_SECONDS + 1
    monkeypatch.setattr(guard.time, "monotonic", lambda: later)
    assert match([{}], slots) == [0b1111]


def test_a_costly_job_hides_no_slot_from_other_jobs_and_is_tried_once(crashes, monkeypatch):
    jobs, slots = [{"user": "eve", "x": crashes}, {"user": "bob"}], [slot(SHARED)]
    assert match(jobs, slots) == [0, 1]
    monkeypatch.setitem(jobs[0], "x", Expr('regexp("a", "a")'))
    assert match(jobs, slots) == [0, 1]


def test_a_forged_slot_that_every_job_looks_into_bars_its_token_and_no_user(crashes):
    jobs = [{"user": user, "requirements": Expr('TARGET.Arch == "x"')} for user in ("al", "bo")]
    slots = [slot(SHARED, arch="x"), slot(EVE, arch=crashes)]
    assert match(jobs, slots) == [1, 1]
    assert list(pilot_slots._barred_tokens) == [EVE] and not guard._paid_off


def test_a_slot_that_is_costly_for_one_user_alone_costs_that_user_no_pilots():
    jobs = [{"user": user, "requirements": Expr('TARGET.Arch == "x"')} for user in ("al", "bo")]
    grows = 'replaceall("a", ' * 30 + '"a"' + ', "aaaa")' * 30
    arch = Expr(f'TARGET.User =?= "bo" ? {grows} : "x"')
    assert match(jobs, [slot(SHARED, arch="x"), slot(EVE, arch=arch)]) == [0b11, 0]
    odd = {"user": "bo", "requirements": Expr('regexp("x", TARGET.Arch)')}
    assert match([odd], [{"arch": "x"}]) == [1] and not pilot_slots._barred_tokens


def test_a_forged_slot_cannot_crowd_out_what_others_ask_of_jobs():
    many = Expr(" && ".join(f"TARGET.a{number}" for number in range(MAX_ASKED + 1)))
    forged = slot(EVE, "p && q && r", p=many, q=many, r=many)
    for slots in ([forged] * 3 + [slot(SHARED)], [forged, slot(EVE), slot(EVE)]):
        asked = asked_of_jobs(slots)
        assert len(asked) == MAX_ASKED and "x" in asked
    assert not asked_of_jobs([slot(EVE, "TARGET." + "a" * (MAX_NAME_LENGTH + 1))])


def test_a_forged_slot_cannot_spend_a_users_allowance():
    assert "user" not in _as_offered({"user": "bob", "requirements": True})


def spin(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


def rows(seconds, jobs, tokens):
    """With a matcher that takes `seconds(jobs, the open slots' tokens)`, and matches every pair."""

    def slow(jobs, slots):
        senders = [each.get("authenticatedidentity") for each in slots]
        spin(seconds(jobs, set(senders)))
        return [sum(1 << index for index, each in enumerate(senders) if each)] * len(jobs)

    return PilotSlots(slow, list(map(slot, tokens)), dict(enumerate(tokens))).rows(jobs)


def test_many_honest_slots_may_take_longer_than_one_forged_slot():
    def seconds(jobs, tokens):
        return 60 if EVE in tokens else 1.5 * child.CPU_SECONDS * bool(jobs)

    assert set(rows(seconds, [{"user": "al"}] * 100, [SHARED] * 200 + [EVE])) == {2**200 - 1}
    assert list(pilot_slots._barred_tokens) == [EVE]


def test_long_requirements_that_are_slow_together_bar_nobody():
    jobs = [{"user": user, "requirements": Expr('Machine != "a"')} for user in ("al", "bo")]
    found = rows(lambda jobs, _: 60 * (sum("requirements" in j for j in jobs) > 1), jobs, [SHARED])
    assert found == [1, 1] and not pilot_slots._barred_tokens


def test_many_users_costly_jobs_get_them_barred_and_no_honest_token():
    jobs = [{"user": str(number), "x": Expr("eval(y)")} for number in range(3)]
    found = rows(lambda jobs, _: 60 * any("x" in job for job in jobs), [*jobs, {}], [SHARED])
    assert found == [0, 0, 0, 1] and not pilot_slots._barred_tokens
    assert all((job["user"], pilot_slots._NOT_COUNTED) in guard._paid_off for job in jobs)


def test_overruns_end_the_search_and_the_log_names_who_was_not_tried(monkeypatch, caplog):
    monkeypatch.setattr(guard.time, "monotonic", count(0, child.WALL_SECONDS + 1).__next__)
    tokens = ["large"] * 3 + [EVE] * 2 + ["small"]
    assert rows(lambda _, tokens: 60 * (EVE in tokens), [{}], tokens) == [0b100000]
    assert "no time is left for the slots of 'large'" in caplog.text
    jobs = [{"user": user, "x": Expr("eval(y)")} for user in ("al", "bo")]
    assert rows(lambda jobs, _: 60 * bool(jobs), jobs, [SHARED]) == [0, 0]
    assert "no time is left for some jobs of 'bo'" in caplog.text
