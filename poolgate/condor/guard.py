"""Evaluate what users wrote, which can make HTCondor's library crash, or run for ever.

Plain ads, as nearly all are, cannot. The others are evaluated in a child process, on an
allowance of CPU time for each user.
"""

import faulthandler
import logging
import os
import pickle
import resource
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from poolgate.condor.expressions import Attrs, Expr, Value, ad_of, known, tree_of, value_of
from poolgate.condor.syntax import references

log = logging.getLogger(__name__)

T = TypeVar("T")
PLAIN_LENGTH = 10_000  # of an ad's expressions, with each reference written out
SECONDS_A_MINUTE, WALL_SECONDS, MEMORY_BYTES, BARRED_SECONDS = 10.0, 60.0, 1024**3, 600
_EVERYONE = object()
_paid_off: dict[object, float] = {}  # when each user has the whole allowance again


def guarded_rows(
    match: Callable[[Sequence[Attrs]], list[int]], jobs: Sequence[Attrs], machines: Sequence[Attrs]
) -> list[int]:
    """What `match` gives for each job; 0 for the costly ones of a user who is over a limit."""

    @cache
    def is_their_expression(name: str) -> bool:  # which might lead back to the job
        return any(type(machine.get(name)) is Expr for machine in machines)

    @cache
    def is_plain(texts: tuple[tuple[str, str], ...]) -> bool:
        return _is_plain(dict(texts), is_their_expression)

    odd = [index for index, job in enumerate(jobs) if not is_plain(_texts(job.items()))]
    if not odd:
        return match(jobs)
    plain = sorted(set(range(len(jobs))).difference(odd))
    rows = dict(zip(plain, match([jobs[index] for index in plain]), strict=True))

    def settle(user: object, indexes: list[int]) -> bool:
        found = _in_child(user, lambda: match([jobs[index] for index in indexes]))
        rows.update(zip(indexes, found or (), strict=False))
        return found is not None

    if not settle(_EVERYONE, odd):
        by_user = defaultdict(list)
        for index in odd:
            by_user[jobs[index].get("user")].append(index)
        for user, indexes in by_user.items():
            settle(user, indexes)
    return [rows.get(index, 0) for index in range(len(jobs))]


def evaluate(expression: str, attrs: Attrs) -> Any:
    """The value of our own expression in anyone's ad; None if it is undefined or an error."""
    seen = reachable(attrs, references(expression).mine)
    if _is_plain(dict(_texts(seen.items())), lambda _: False):
        return _evaluate(expression, seen)
    if all(references(value).is_complete for value in seen.values() if type(value) is Expr):
        attrs = seen | reachable(attrs, ["user"])  # so that like jobs share one child
    typed = tuple((name, type(value) is Expr, value) for name, value in attrs.items())
    return _evaluate_in_child(expression, typed, int(time.time()) // 60)


def reachable(ad: Attrs, names: Iterable[str]) -> Attrs:
    """Those attributes, and all in the same ad that they refer to."""
    found: Attrs = {}
    pending = list(names)
    while pending:
        if (name := pending.pop()) in ad and name not in found:
            found[name] = value = ad[name]
            pending += references(value).mine if isinstance(value, Expr) else ()
    return found


def _evaluate(expression: str, attrs: Attrs) -> Any:
    return known(value_of(tree_of(expression), ad_of(attrs.items())))


@lru_cache(maxsize=1024)
def _evaluate_in_child(
    expression: str, typed: tuple[tuple[str, bool, Value], ...], _minute: int
) -> Any:
    attrs = {name: value for name, _, value in typed}

    def scalar() -> Any:
        value = _evaluate(expression, attrs)
        return value if isinstance(value, str | int | float) else None

    return _in_child(attrs.get("user"), scalar)


def _texts(attrs: Iterable[tuple[str, Value]]) -> tuple[tuple[str, str], ...]:
    """What can be costly: expressions, and long strings."""
    return tuple(
        [
            (name, value)
            for name, value in attrs
            if type(value) is Expr or (type(value) is str and len(value) > PLAIN_LENGTH)
        ]
    )


def _is_plain(texts: dict[str, str], is_unknown: Callable[[str], bool]) -> bool:
    left, pending = PLAIN_LENGTH, list(texts.values())
    while pending:
        left -= len(text := pending.pop())
        if left < 0 or not (found := references(text)).is_cheap:
            return False
        if any(map(is_unknown, found.theirs)):
            return False
        pending += [texts[name] for name in found.each_of_mine if name in texts]
    return True


def _in_child(user: object, work: Callable[[], T]) -> T | None:
    """None if the user's allowance does not cover it."""
    now = time.monotonic()
    if (paid_off := max(now, _paid_off.get(user, now))) >= now + 60:
        return None
    tree_of("true")  # so that the bindings are loaded once
    source, sink = os.pipe()
    with open(source, "rb") as answers:
        with open(sink, "wb") as answer:
            if not (child := os.fork()):
                with suppress(BaseException):
                    _limit_this_process()
                    pickle.dump(work(), answer)
                    answer.flush()
                    os._exit(0)
                os._exit(1)
        said = answers.read()
    _, failed, used = os.wait4(child, 0)
    owed = BARRED_SECONDS + 60 if failed else 60 * sum(used[:2]) / SECONDS_A_MINUTE
    _paid_off[user] = paid_off + owed
    if _paid_off[user] >= time.monotonic() + 60 and user is not _EVERYONE:
        log.warning("the expressions in some jobs of %r cost too much; they get no pilots", user)
    return None if failed else pickle.loads(said)


def _limit_this_process() -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    with suppress(ValueError):  # there is a lower limit already
        resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY_BYTES,) * 2)
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, SECONDS_A_MINUTE)
    signal.setitimer(signal.ITIMER_REAL, WALL_SECONDS)  # another thread may have held a lock
