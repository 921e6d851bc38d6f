"""No expression of a user's crashes or stalls the process that evaluates it."""

import logging
import threading
import time
from contextlib import closing

import pytest

from poolgate.condor import child, guard
from poolgate.condor.expressions import Expr
from poolgate.condor.guard import evaluate, guarded_rows
from poolgate.frontend.demand import MAX_ASKED, MAX_NAME_LENGTH, asked_of_jobs
from poolgate.frontend.matching import match
from poolgate.frontend.snapshot import Shape

MACHINES = [{"name": "a", "start": Expr("TARGET.x =!= 3")}, {"name": "b"}]
GROWS = 'replaceall("a", ' * 30 + '"a"' + ', "aaaa")' * 30
COSTLY = {
    "stack": {"x": Expr("1" + "+1" * 500_000)},
    "time": {"x": Expr(GROWS)},
    "hidden in a comment": {"x": Expr(f'/* " */ {GROWS} /* " */')},
    "hidden in a string": {"x": Expr("eval(y)"), "y": GROWS},
}


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    monkeypatch.setattr(guard, "_paid_off", {})
    monkeypatch.setattr(guard, "_barred_tokens", {})
    monkeypatch.setattr(child, "MEMORY_BYTES", 16 * 1024**2)
    monkeypatch.setattr(child, "CPU_SECONDS", 0.05)


def rows(jobs):
    return match(jobs, MACHINES)


@pytest.mark.parametrize("attrs", COSTLY.values(), ids=COSTLY)
def test_a_costly_job_matches_nothing_and_its_users_plain_ones_still_do(attrs, caplog):
    assert rows([{"user": "bob", **attrs}, {"user": "bob", "x": 3}]) == [0, 0b10]
    assert "'bob' cost too much" in caplog.text
    assert Shape({"user": "carol", "requestcpus": attrs["x"], **attrs}, 1).size == (1, 1, 0)


def test_only_that_user_is_barred_and_only_for_a_while(monkeypatch):
    monkeypatch.setattr(child, "CPU_SECONDS", 60)
    odd = {"requirements": Expr('regexp("^b", TARGET.Name)')}
    jobs = [{"user": "alice", **odd}, {"user": "bob", **odd}]
    assert rows([*jobs, {"user": "bob", **COSTLY["stack"]}]) == [0b10, 0, 0]
    assert rows(jobs) == [0b10, 0]
    later = guard.time.monotonic() + guard.BARRED_SECONDS + 1
    monkeypatch.setattr(guard.time, "monotonic", lambda: later)
    assert rows(jobs) == [0b10, 0b10]
    assert evaluate("x", {"x": Expr('regexp("a", "a") ? 8 : 2')}) == 8


@pytest.mark.parametrize(
    ("attrs", "is_plain"),
    [
        ({"requirements": '(TARGET.Arch == "X86_64") && (TARGET.Memory >= RequestMemory)'}, True),
        ({"m": "ifthenelse(u =!= undefined, u, (ImageSize + 1023) / 1024)", "u": "r / 1.5"}, True),
        ({"x": 'stringListMember(TARGET.Site, "eval(x) // [\'")'}, True),
        ({f"a{n + 1}": f"a{n} + a{n}" for n in range(30)}, False),
        ({"x": "member(x, {x, x})"}, False),
        ({"x": "member(TARGET.Start, {TARGET.Start, TARGET.Start})"}, False),
        ({"x": "[a = 1; b = a + a]"}, False),
        ({"x": "'1\"' + f('1\"')"}, False),
        ({"x": 'regexp("(a+)+$", y)'}, False),
        ({"x": "!" * 20_000 + "true"}, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_evaluated_in_this_process(attrs, is_plain, monkeypatch):
    monkeypatch.setattr(guard, "_on_allowance", lambda *_: None)
    job = {name: Expr(text) for name, text in attrs.items()}
    assert guarded_rows(lambda some, _: [1] * len(some), [job], MACHINES, {}) == [is_plain]


def test_a_child_that_waits_for_ever_is_ended(monkeypatch):
    monkeypatch.setattr(child, "WALL_SECONDS", 0.02)

    def stuck(jobs, _):
        return threading.Event().wait() if jobs else []

    assert guarded_rows(stuck, [{"x": Expr("eval(y)")}], MACHINES, {}) == [0]


def test_shapes_with_one_odd_request_share_one_child(monkeypatch):
    monkeypatch.setattr(child, "CPU_SECONDS", 60)
    forks, fork = [], child.os.fork
    monkeypatch.setattr(child.os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(guard.time, "time", lambda: 0)
    asks = {"requestcpus": Expr('regexp("a", cmd) ? 4 : 1'), "cmd": "a", "starts": 1}
    asks["requestmemory"] = Expr("2000 * pow(2, starts)")
    assert {Shape({"user": "u", "n": n, **asks}, 1).size for n in range(20)} == {(4, 4000, 0)}
    assert len(forks) == 1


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
    eve = "eve@poolgate-user"
    slots = [slot("condor@pool"), slot(eve, crashes), slot(eve), slot("pilot@poolgate-shared")]
    assert match([{}, {"x": 3}], slots) == [0b1001, 0]
    assert caplog.text.count("cost too much") == 1 and f"slots of '{eve}'" in caplog.text
    slots[1] = slot(eve)
    assert match([{}], slots) == [0b1001]
    later = guard.time.monotonic() + guard.BARRED_SECONDS + 1
    monkeypatch.setattr(guard.time, "monotonic", lambda: later)
    assert match([{}], slots) == [0b1111]


def test_a_costly_job_hides_no_slot_from_other_jobs_and_is_tried_once(crashes, monkeypatch):
    jobs, slots = [{"user": "eve", "x": crashes}, {"user": "bob"}], [slot("pilot@poolgate-shared")]
    assert match(jobs, slots) == [0, 1]
    monkeypatch.setitem(jobs[0], "x", Expr('regexp("a", "a")'))
    assert match(jobs, slots) == [0, 1]


def test_a_forged_slot_that_a_job_looks_into_costs_its_user_no_pilots(crashes):
    job = {"user": "bob", "requirements": Expr('regexp("^b", TARGET.Name)')}
    assert match([job], [slot("eve@poolgate-user", name=crashes)]) == [0]
    assert rows([job]) == [0b10]


def test_a_forged_slot_cannot_crowd_out_what_others_ask_of_jobs():
    many = " && ".join(f"TARGET.a{number}" for number in range(MAX_ASKED + 1))
    asked = asked_of_jobs([slot("eve", many), slot("bob"), slot("carol")])
    assert len(asked) == MAX_ASKED and "x" in asked
    assert not asked_of_jobs([slot("eve", "TARGET." + "a" * (MAX_NAME_LENGTH + 1))])


def spin(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


def test_many_honest_slots_may_take_longer_than_one_forged_slot():
    def slow(jobs, machines):
        is_open = [machine["start"] is not False for machine in machines]
        spin(3 * child.CPU_SECONDS * any(is_open))
        return [sum(bit << index for index, bit in enumerate(is_open))] * len(jobs)

    tokens = dict.fromkeys(range(200), "shared") | {200: "eve"}
    found = guarded_rows(slow, [{}] * 100, [slot(token) for token in tokens.values()], tokens)
    assert set(found) == {2**200 - 1} and list(guard._barred_tokens) == ["eve"]


def test_many_users_costly_jobs_get_them_barred_and_no_honest_token(monkeypatch):
    monkeypatch.setattr(guard, "PAIR_SECONDS", 60)

    def endless_if_odd(jobs, machines):
        is_open = machines[0]["start"] is not False
        spin(60 * (is_open and any("x" in job for job in jobs)))
        return [int(is_open)] * len(jobs)

    jobs = [{"user": str(number), "x": Expr("eval(y)")} for number in range(6)]
    found = guarded_rows(endless_if_odd, [*jobs, {}], [slot("shared")], {0: "shared"})
    assert found == [0] * 6 + [1] and not guard._barred_tokens
    assert all((job["user"], guard._JOBS_ON_SLOTS) in guard._paid_off for job in jobs)


def test_a_fault_in_a_child_leaves_its_traceback(tmp_path, monkeypatch):
    with closing(logging.FileHandler(tmp_path / "log")) as handler:
        monkeypatch.setattr(child.log, "handlers", [handler])
        with pytest.raises(child.TooCostlyError):
            child.in_child(lambda: {}["gone"])
    assert "KeyError: 'gone'" in (tmp_path / "log").read_text()
