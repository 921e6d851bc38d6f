"""Find how many I/O jobs a link can feed, from their efficiency.

Once a link is full, the CPU time of all its jobs stays the same however many there are. That,
over what a fed job uses, is the number that it feeds. A fed job's efficiency is the best seen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from poolgate.frontend.steering.usage import Running, efficiency
from poolgate.policy.network import Link

FED = 0.9  # of a fed job's efficiency
STARVED = 0.7  # a spell under this is evidence for the tags
ASLEEP = 0.02
MAX_SPELLS = 200
MAX_WAIT = 8  # times `settle`, before the next probe
_NOTABLE = math.log(1.3)  # a change of load that must show in the efficiency of a full link


@dataclass
class LinkState:
    limit: int = 0
    ceiling: int = 0  # what it fed when it last was full
    best: float = 0
    # Moving averages of the number of jobs, and of that times their efficiency.
    load: float = 0
    work: float = 0
    seen_at: float = 0
    proved: float = 0  # for how long it has fed as many jobs as the limit allows
    wait: int = 1
    anchor: list[float] = field(default_factory=list)  # an earlier load, and its efficiency
    doubt: list[float] = field(
        default_factory=list
    )  # a load, and `best` before we lowered it there
    spells: list[list[float]] = field(default_factory=list)

    @property
    def efficiency(self) -> float | None:
        return self.work / self.load if self.load else None


def regulate(state: LinkState, link: Link, jobs: Sequence[Running], now: float) -> None:
    """`jobs` are the link's I/O jobs."""
    before, state.seen_at = state.seen_at, now
    elapsed = max(0, min(now - before, link.settle))
    mature = [job for job in jobs if job.age >= link.settle]
    # A full link slows every reader. A job that stands still beside busy ones is not reading.
    top = max((job.cpu_usage / (job.size[0] or 1) for job in mature), default=0)
    measured = efficiency(job for job in mature if job.cpu_usage >= ASLEEP * top * job.size[0])
    if measured is not None:
        weight = 1 - math.exp(-3 * elapsed / link.settle) if state.load else 1
        state.load += weight * (len(jobs) - state.load)
        state.work += weight * (len(jobs) * measured - state.work)
        _judge_best(state, link)
        if state.work < STARVED * state.best * state.load:
            _note_spell(state.spells, before, now, link)
        if state.work < FED * state.best * state.load:
            _back_off(state)
        elif len(jobs) >= FED * state.limit:
            _probe(state, link, elapsed)
    state.limit = max(link.min_io_jobs, min(state.limit, link.max_io_jobs))


def _judge_best(state: LinkState, link: Link) -> None:
    """Jobs may be inefficient by nature. They are, if the load makes no difference to them."""
    now = max(state.work / state.load, 1e-3)
    state.best = max(now, state.best) if not state.best else state.best
    state.best += max(0, now - state.best) / 2
    is_short = now < FED * state.best
    if not is_short or not state.anchor or now < FED * state.anchor[1]:
        state.anchor = [state.load, now]
    fall = math.log(state.anchor[0] / state.load)
    is_unmoved = fall >= _NOTABLE and math.log(now / state.anchor[1]) < fall / 3
    if is_short and (is_unmoved or state.load < link.min_io_jobs + 0.1):
        state.doubt, state.best = [state.load, state.best], now
        if is_unmoved and state.spells and state.spells[-1][1] >= state.seen_at - link.settle:
            state.spells.pop()
    elif state.doubt and state.work / state.best > 1.25 * state.doubt[0]:
        state.doubt = []
    elif state.doubt and is_short:  # it was the link after all, losing capacity as we backed off
        state.best, state.doubt = max(state.best, state.doubt[1]), []


def _back_off(state: LinkState) -> None:
    fed = min(state.limit, int(state.work / state.best + 0.3))
    if fed < state.limit and state.limit > state.ceiling:  # a probe has failed
        state.wait = min(2 * state.wait, MAX_WAIT)
    state.limit = state.ceiling = fed
    state.proved = 0


def _probe(state: LinkState, link: Link, elapsed: float) -> None:
    state.proved += elapsed
    headroom = state.limit - state.ceiling
    if state.proved >= link.settle * (1 if headroom > 0 else state.wait):
        # Gently near the last ceiling, and by half once that is far behind.
        state.limit += max(1, state.limit // 20, headroom // 2)
        state.proved = 0
        if headroom > max(1, state.ceiling // 4):
            state.wait = 1


def _note_spell(spells: list[list[float]], start: float, end: float, link: Link) -> None:
    if spells and spells[-1][1] >= start:
        spells[-1][1] = end
    else:
        spells.append([max(start, end - link.settle), end])
        del spells[:-MAX_SPELLS]
