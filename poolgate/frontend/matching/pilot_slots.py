"""Match jobs to pilots' slots, which their tokens' holders can forge, in child processes.

When a match costs too much, the slots are tried without the jobs' own Requirements. A token whose
slots fail then is barred. The others get longer, and what still fails goes on users' allowances.
"""

import logging
import time
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from functools import partial

from poolgate.condor import child, guard
from poolgate.condor.expressions import Attrs, Expr, ad_of, tree_of, value_of
from poolgate.condor.syntax import references

log = logging.getLogger(__name__)

PAIR_SECONDS = 100e-6  # about ten times what a plain job and an honest slot take
MAX_EXTRA_SECONDS = 60
CLOSED: Attrs = {"start": False}
# A forged slot can make any job seem costly, which must not cost its user pilots.
_NOT_COUNTED = "they are not counted on pilots' free slots"
_barred_tokens: dict[str, float] = {}  # until when


class PilotSlots:
    def __init__(
        self, match: guard.Match, machines: Sequence[Attrs], tokens: Mapping[int, str]
    ) -> None:
        """`tokens` says whose token advertised each machine that is a pilot's slot."""
        self._match, self._machines, self._tokens = match, machines, tokens
        now = time.monotonic()
        self._allowed = Counter(t for t in tokens.values() if _barred_tokens.get(t, now) <= now)

    def rows(self, jobs: Sequence[Attrs]) -> list[int]:
        slots = self._only(self._allowed)
        plain, odd = guard.plain_and_odd(jobs, slots)
        rows = self._attempt(jobs, plain, slots)
        overran = len(rows) < len(plain)
        has_barred = (overran or bool(odd)) and self._bar_forgers(jobs)
        if overran or has_barred:
            slots = self._only(self._allowed)
            plain = guard.plain_and_odd(jobs, slots)[0]
            extra_cpu = min(PAIR_SECONDS * self._allowed.total() * len(plain), MAX_EXTRA_SECONDS)
            rows = self._attempt(jobs, plain, slots, extra_cpu)
        left = [index for index in range(len(jobs)) if index not in rows]
        rows |= guard.rows_on_allowances(
            self._match, jobs, left, slots, _NOT_COUNTED, child.WALL_SECONDS
        )
        return [rows.get(index, 0) for index in range(len(jobs))]

    def _only(self, tokens: Container[str | None]) -> list[Attrs]:
        ads = enumerate(self._machines)
        return [ad if self._tokens.get(index) in tokens else CLOSED for index, ad in ads]

    def _attempt(
        self, jobs: Sequence[Attrs], chosen: list[int], slots: list[Attrs], extra_cpu: float = 0
    ) -> dict[int, int]:
        try:
            found = child.in_child(
                partial(self._match, [jobs[i] for i in chosen], slots), 0, extra_cpu
            )
        except child.TooCostlyError:
            return {}
        return dict(zip(chosen, found, strict=True))

    def _bar_forgers(self, jobs: Sequence[Attrs]) -> bool:
        """Whether any token was left out."""
        bare = [{name: job[name] for name in job if name != "requirements"} for job in jobs]
        bare = [bare[index] for index in guard.plain_and_odd(bare, self._only(self._allowed))[0]]
        looked_into = _asked_of_slots(jobs)

        def is_affordable(tokens: Container[str | None], extra_cpu: float = 0) -> bool:
            slots = [ad for ad in self._only(tokens) if ad is not CLOSED]
            try:
                child.in_child(partial(self._probe, bare, slots, looked_into), 0, extra_cpu)
            except child.TooCostlyError:
                return False
            return True

        if is_affordable(self._allowed):
            return False
        before, wasted = len(self._allowed), 0.0
        # The smallest first, as they can waste the least.
        for token, slots in reversed(self._allowed.most_common()):
            started = time.monotonic()
            if wasted > child.WALL_SECONDS:
                log.warning("no time is left for the slots of %r; none is free", token)
            # Honest slots are slow too, if the jobs must be tried on them pair by pair.
            elif is_affordable({token}, PAIR_SECONDS * slots * len(bare)):
                continue
            else:
                wasted += time.monotonic() - started
                _barred_tokens[token] = time.monotonic() + guard.BARRED_SECONDS
                log.warning("the expressions in slots of %r cost too much; none is free", token)
            del self._allowed[token]
        return len(self._allowed) < before

    def _probe(self, jobs: list[Attrs], slots: list[Attrs], looked_into: set[str]) -> None:
        self._match(jobs, slots)
        for slot in slots:
            for name in looked_into.intersection(slot):
                if type(slot[name]) is Expr:
                    value_of(tree_of(f"MY.{name}"), ad_of(guard.reachable(slot, [name]).items()))


def _asked_of_slots(jobs: Sequence[Attrs]) -> set[str]:
    texts = {value for job in jobs for value in job.values() if type(value) is Expr}
    return {n for text in texts if len(text) <= guard.PLAIN_LENGTH for n in references(text).theirs}
