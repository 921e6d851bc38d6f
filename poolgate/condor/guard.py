"""Evaluate what users wrote, which can make HTCondor's library crash, or run for ever.

Plain jobs, as nearly all are, cannot. The others are evaluated in a child process, on an
allowance of CPU time for each user.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from poolgate.condor import child
from poolgate.condor.expressions import Attrs, Expr, Value, ad_of, known, tree_of, value_of
from poolgate.condor.syntax import references

log = logging.getLogger(__name__)

Match = Callable[[Sequence[Attrs], Sequence[Attrs]], list[int]]
PLAIN_LENGTH = 10_000  # of an ad's expressions, with each reference written out
BARRED_SECONDS = 600
_EVERYONE = sentinel("_EVERYONE")
_NO_PILOTS = "they get no pilots"
_paid_off: dict[tuple[object, str], float] = {}  # when each user has the whole allowance again


def guarded_rows(match: Match, jobs: Sequence[Attrs], machines: Sequence[Attrs]) -> list[int]:
    """What `match` gives for each job, or 0 for a costly job that is over a limit."""
    plain, odd = plain_and_odd(jobs, machines)
    rows = dict(zip(plain, match([jobs[index] for index in plain], machines), strict=True))
    rows |= rows_on_allowances(match, jobs, odd, machines, _NO_PILOTS)
    return [rows.get(index, 0) for index in range(len(jobs))]


def plain_and_odd(jobs: Sequence[Attrs], machines: Sequence[Attrs]) -> tuple[list[int], list[int]]:
    @cache
    def is_their_expression(name: str) -> bool:  # which might lead back to the job
        return any(type(machine.get(name)) is Expr for machine in machines)

    @cache
    def is_plain(texts: tuple[tuple[str, str], ...]) -> bool:
        return _is_plain(dict(texts), is_their_expression)

    odd = [index for index, job in enumerate(jobs) if not is_plain(_texts(job.items()))]
    return sorted(set(range(len(jobs))).difference(odd)), odd


def rows_on_allowances(
    match: Match,
    jobs: Sequence[Attrs],
    chosen: list[int],
    machines: Sequence[Attrs],
    penalty: str,
    patience: float = math.inf,
) -> dict[int, int]:
    """For the chosen jobs that are within a limit. Each penalty has its own allowances.

    Once `patience` seconds have gone on overruns, no more users are tried.
    """
    rows: dict[int, int] = {}

    def settle(user: object, indexes: list[int]) -> bool:
        found = _on_allowance(user, penalty, lambda: match([jobs[i] for i in indexes], machines))
        rows.update(zip(indexes, found or (), strict=False))
        return found is not None

    if not chosen or settle(_EVERYONE, chosen):
        return rows
    by_user = defaultdict(list)
    for index in chosen:
        by_user[jobs[index].get("user")].append(index)
    for user, indexes in by_user.items():
        if patience < 0:
            log.warning("no time is left for some jobs of %r; %s", user, penalty)
            continue
        started = time.monotonic()
        if not settle(user, indexes):
            patience -= time.monotonic() - started
    return rows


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

    return _on_allowance(attrs.get("user"), _NO_PILOTS, scalar)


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


def _on_allowance[T](user: object, penalty: str, work: Callable[[], T]) -> T | None:
    """None if the user's allowance does not cover it."""
    now = time.monotonic()
    if (paid_off := max(now, _paid_off.get((user, penalty), now))) >= now + 60:
        return None
    found: T | None = None
    try:
        found, seconds = child.in_child(lambda: (work(), time.process_time()))
        paid_off += 60 * seconds / child.CPU_SECONDS
    except child.TooCostlyError:
        paid_off += 60 + BARRED_SECONDS
    _paid_off[user, penalty] = paid_off
    if paid_off >= time.monotonic() + 60 and user is not _EVERYONE:
        log.warning("the expressions in some jobs of %r cost too much; %s", user, penalty)
    return found
