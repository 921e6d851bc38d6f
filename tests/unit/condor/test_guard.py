"""No expression of a user's crashes or stalls the process that evaluates it."""

import threading

import pytest

from poolgate.condor import child, guard
from poolgate.condor.expressions import Expr
from poolgate.condor.guard import evaluate, guarded_rows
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
    assert guarded_rows(lambda some, _: [1] * len(some), [job], MACHINES) == [is_plain]


def test_a_child_that_waits_for_ever_is_ended(monkeypatch):
    monkeypatch.setattr(child, "WALL_SECONDS", 0.02)

    def stuck(jobs, _):
        return threading.Event().wait() if jobs else []

    assert guarded_rows(stuck, [{"x": Expr("eval(y)")}], MACHINES) == [0]


def test_shapes_with_one_odd_request_share_one_child(monkeypatch):
    monkeypatch.setattr(child, "CPU_SECONDS", 60)
    forks, fork = [], child.os.fork
    monkeypatch.setattr(child.os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(guard.time, "time", lambda: 0)
    asks = {"requestcpus": Expr('regexp("a", cmd) ? 4 : 1'), "cmd": "a", "starts": 1}
    asks["requestmemory"] = Expr("2000 * pow(2, starts)")
    assert {Shape({"user": "u", "n": n, **asks}, 1).size for n in range(20)} == {(4, 4000, 0)}
    assert len(forks) == 1
