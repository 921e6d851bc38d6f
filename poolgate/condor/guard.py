"""Evaluate what users wrote, which can make HTCondor's library crash, or run for ever.

Plain jobs, as nearly all are, cannot. The others are evaluated in a child process, on an
allowance of CPU time for each user. So are pilots' slots, which their tokens' holders can forge.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from operator import or_
from typing import Any, TypeVar

from poolgate.condor import child
from poolgate.condor.expressions import Attrs, Expr, Value, ad_of, known, tree_of, value_of
from poolgate.condor.syntax import references

log = logging.getLogger(__name__)

T = TypeVar("T")
Match = Callable[[Sequence[Attrs], Sequence[Attrs]], list[int]]
Rows = Callable[[Sequence[Attrs]], list[int]]
PLAIN_LENGTH = 10_000  # of an ad's expressions, with each reference written out
BARRED_SECONDS = 600
PAIR_SECONDS = 100e-6  # about ten times what a plain job and an honest slot take
_EVERYONE = object()
_CLOSED: Attrs = {"start": False}
# A forged slot can make any job seem costly, which must not cost its user pilots.
_JOBS, _JOBS_ON_SLOTS = "they get no pilots", "they are not counted on pilots' free slots"
_paid_off: dict[tuple[object, str], float] = {}  # when each user has the whole allowance again
_barred_tokens: dict[str, float] = {}  # until when


def guarded_rows(
    match: Match, jobs: Sequence[Attrs], machines: Sequence[Attrs], tokens: Mapping[int, str]
) -> list[int]:
    """What `match` gives for each job, without the costly jobs and slots that are over a limit.

    `tokens` says whose token advertised each machine that is a pilot's slot.
    """
    others = [_CLOSED if index in tokens else ad for index, ad in enumerate(machines)]
    rows = _by_user(jobs, others, lambda some: match(some, others), _JOBS)
    if not tokens:
        return rows
    slots = _PilotSlots(match, machines, tokens)
    on_slots = _by_user(jobs, machines, slots.rows, _JOBS_ON_SLOTS, slots.rows_barring_forgers)
    return list(map(or_, rows, on_slots))


class _PilotSlots:
    def __init__(self, match: Match, machines: Sequence[Attrs], tokens: Mapping[int, str]) -> None:
        self._match, self._machines, self._tokens = match, machines, tokens
        now = time.monotonic()
        self._allowed = Counter(t for t in tokens.values() if _barred_tokens.get(t, now) <= now)

    def rows(self, jobs: Sequence[Attrs], only: str | None = None) -> list[int]:
        wanted: Container[str | None] = {only} if only else self._allowed
        ads = enumerate(self._machines)
        return self._match(
            jobs, [ad if self._tokens.get(i) in wanted else _CLOSED for i, ad in ads]
        )

    def rows_barring_forgers(self, plain_jobs: Sequence[Attrs]) -> list[int]:
        with suppress(child.TooCostlyError):
            return child.in_child(partial(self.rows, plain_jobs))
        rows, wasted = [0] * len(plain_jobs), 0.0
        for token, slots in self._allowed.most_common():
            if wasted > child.WALL_SECONDS:
                del self._allowed[token]
                continue
            # Honest slots are slow too, if the jobs must be tried on them pair by pair.
            started, extra = time.monotonic(), PAIR_SECONDS * slots * len(plain_jobs)
            try:
                found = child.in_child(partial(self.rows, plain_jobs, token), extra_cpu=extra)
                rows = list(map(or_, rows, found))
            except child.TooCostlyError:
                wasted += time.monotonic() - started
                del self._allowed[token]
                _barred_tokens[token] = time.monotonic() + BARRED_SECONDS
                log.warning("the expressions in slots of %r cost too much; none is free", token)
        return rows


def _by_user(
    jobs: Sequence[Attrs],
    machines: Sequence[Attrs],
    match: Rows,
    account: str,
    match_plain: Rows | None = None,
) -> list[int]:
    match_plain = match_plain or match

    @cache
    def is_their_expression(name: str) -> bool:  # which might lead back to the job
        return any(type(machine.get(name)) is Expr for machine in machines)

    @cache
    def is_plain(texts: tuple[tuple[str, str], ...]) -> bool:
        return _is_plain(dict(texts), is_their_expression)

    odd = [index for index, job in enumerate(jobs) if not is_plain(_texts(job.items()))]
    if not odd:
        return match_plain(jobs)
    plain = sorted(set(range(len(jobs))).difference(odd))
    rows = dict(zip(plain, match_plain([jobs[index] for index in plain]), strict=True))

    def settle(user: object, indexes: list[int]) -> bool:
        found = _on_allowance(user, account, lambda: match([jobs[i] for i in indexes]))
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

    return _on_allowance(attrs.get("user"), _JOBS, scalar)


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


def _on_allowance(user: object, account: str, work: Callable[[], T]) -> T | None:
    """None if the user's allowance does not cover it."""
    now = time.monotonic()
    if (paid_off := max(now, _paid_off.get((user, account), now))) >= now + 60:
        return None
    found: T | None = None
    try:
        found, seconds = child.in_child(lambda: (work(), time.process_time()))
        paid_off += 60 * seconds / child.CPU_SECONDS
    except child.TooCostlyError:
        paid_off += 60 + BARRED_SECONDS
    _paid_off[user, account] = paid_off
    if paid_off >= time.monotonic() + 60 and user is not _EVERYONE:
        log.warning("the expressions in some jobs of %r cost too much; %s", user, account)
    return found
