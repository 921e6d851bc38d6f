"""Find how many I/O jobs a link can feed, from their efficiency.

Once a link is full, the CPU time of all its jobs stays the same however many there are. That,
over what a fed job uses, is the number that it feeds.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from poolgate.frontend.steering.usage import Running, efficiency
from poolgate.policy.network import Link

# Of a fed job's efficiency: the loss that we accept, and how far one job's reading may stray.
LOSS, NOISE = 0.08, 0.15
STARVED = 0.7  # a spell under this is evidence for the tags
ASLEEP = 0.02  # of the busiest job
MAX_SPELLS, WITNESSES = 200, 100
# In units of `settle`: the longest wait for a probe, and how long a fed efficiency is remembered.
MAX_WAIT, MEMORY = 16, 6
DOUBLE_UNTIL = 16  # jobs; from there on, a step too far would cost too much
NOTABLE = 1.3  # a change of load that a full link's efficiency must show


@dataclass
class LinkState:
    limit: int = 0
    ceiling: int = 0  # what it fed when it last was full
    # Moving averages of the number of jobs, and of that times their efficiency.
    load: float = 0
    work: float = 0
    fed_efficiency: float = 0
    fed_job_seconds: float = 0  # that this rests on
    peak: list[float] = field(default_factory=list)  # the most jobs of late, and when
    seen_at: float = 0
    proved: float = 0  # for how long it has fed as many jobs as the limit allows
    wait: int = 1
    anchor: list[float] = field(default_factory=list)  # load and efficiency as it fell short
    in_vain: float = 0  # for how long less load has not helped
    doubt: list[float] = field(default_factory=list)  # a load, and the fed efficiency before it
    unmeasured: float = 0  # for how long all its jobs have been young
    oldest: float = 0  # the greatest age in that time
    reserved: int = 0  # places that wait for a pilot, while other jobs could use them
    witnesses: dict[str, float] = field(default_factory=dict)  # some jobs' CPU use when fed
    spells: list[list[float]] = field(default_factory=list)

    @property
    def efficiency(self) -> float:
        return self.work / self.load

    @property
    def margin(self) -> float:
        return 1 - LOSS - NOISE / math.sqrt(self.load)

    @property
    def is_short(self) -> bool:
        return self.efficiency < self.margin * self.fed_efficiency

    @property
    def is_well_fed(self) -> bool:
        return self.efficiency >= (1 + self.margin) / 2 * self.fed_efficiency


def regulate(state: LinkState, link: Link, jobs: Sequence[Running], now: float) -> None:
    """`jobs` are the link's I/O jobs."""
    before, state.seen_at = state.seen_at, now
    elapsed = max(0, min(now - before, link.settle))
    mature = _mature(state, link, jobs, elapsed)
    if (measured := _measure(mature)) is not None:
        weight = 1 - math.exp(-3 * elapsed / link.settle) if state.load else 1
        state.load += weight * (len(jobs) - state.load)
        state.work += weight * (len(jobs) * max(measured, 1e-3) - state.work)
        if not state.peak or state.load >= state.peak[0] or now > state.peak[1] + link.settle:
            state.peak = [state.load, now]
        _learn_what_is_fed(state, link, elapsed)
        _doubt_the_shortage(state, link, elapsed)
        if state.is_short:
            _note_spell(state, mature, max(before, now - link.settle))
            _back_off(state)
        elif len(jobs) + state.reserved >= (1 - LOSS) * state.limit:
            _probe(state, link, elapsed)
        if state.is_well_fed:
            _call_witnesses(state, mature)
    state.limit = max(link.min_io_jobs, min(state.limit, link.max_io_jobs))


def _mature(state: LinkState, link: Link, jobs: Sequence[Running], elapsed: float) -> list[Running]:
    """Where jobs never live to `settle`, the second half of their lives has to do."""
    oldest = max((job.age for job in jobs), default=0)
    if oldest >= link.settle:
        state.unmeasured = state.oldest = 0
    elif jobs:
        state.unmeasured, state.oldest = state.unmeasured + elapsed, max(state.oldest, oldest)
    young = max(state.oldest / 2, 1) if state.unmeasured > 2 * link.settle else link.settle
    return [job for job in jobs if job.age >= young and job.size[0]]


def _measure(mature: Sequence[Running]) -> float | None:
    """A full link slows every reader, so a job that stands still beside busy ones is asleep."""
    top = max((job.cpu_usage / job.size[0] for job in mature), default=0)
    return efficiency(job for job in mature if job.cpu_usage >= ASLEEP * top * job.size[0])


def _learn_what_is_fed(state: LinkState, link: Link, elapsed: float) -> None:
    # A small loss passes, and must not become the norm.
    load = round(state.load)
    is_far_above = load > NOTABLE * state.ceiling
    if state.is_short or not (load <= state.ceiling or (is_far_above and state.is_well_fed)):
        return
    is_news = state.efficiency * state.margin > state.fed_efficiency
    added = state.load * max(elapsed, 1)
    kept = min(state.fed_job_seconds, state.load * link.settle * (1 if is_news else MEMORY))
    state.fed_job_seconds = kept + added
    state.fed_efficiency += (state.efficiency - state.fed_efficiency) * added / (kept + added)


def _doubt_the_shortage(state: LinkState, link: Link, elapsed: float) -> None:
    """Jobs may be inefficient by nature. They are, if less load does not help them."""
    if not state.is_short:
        state.anchor, state.in_vain = [], 0
        if state.doubt and state.load > NOTABLE * state.doubt[0]:
            state.doubt = []
        return
    if state.doubt:  # it was the link after all, and it lost capacity as we backed off
        state.fed_efficiency, state.doubt = max(state.fed_efficiency, state.doubt[1]), []
    if not state.anchor or state.efficiency < state.margin * state.anchor[1]:
        state.anchor = [state.load, state.efficiency]
    fall, gain = state.anchor[0] / state.load, state.efficiency / state.anchor[1]
    is_unmoved = fall >= NOTABLE and gain < fall ** (1 / 3)
    is_in_vain = is_unmoved or state.load < link.min_io_jobs + 0.1
    # Not at once: efficiency follows the load with a delay.
    state.in_vain = state.in_vain + elapsed if is_in_vain else 0
    if state.in_vain > link.settle:
        state.doubt = [state.load, state.fed_efficiency]
        state.fed_efficiency, state.fed_job_seconds = state.efficiency, state.load * link.settle


def _back_off(state: LinkState) -> None:
    # When jobs have just ended, the efficiency is still that of the load before.
    feeds = state.peak[0] * state.efficiency / state.fed_efficiency
    # A little under, so that a fed efficiency that is too low gets put right.
    fed = min(state.limit, round(feeds * (1 - LOSS / 4)))
    if state.limit > max(fed, state.ceiling):  # a probe has failed
        state.wait = min(4 * state.wait, MAX_WAIT)
    state.limit = state.ceiling = max(1, fed)
    state.proved = 0


def _probe(state: LinkState, link: Link, elapsed: float) -> None:
    state.proved += elapsed if state.is_well_fed else elapsed / MEMORY
    headroom = state.limit - state.ceiling
    if state.proved >= link.settle * (1 if headroom > 0 else state.wait):
        # Gently near the last ceiling, and by half once that is far behind.
        is_starting = not state.ceiling and state.limit < DOUBLE_UNTIL
        state.limit += max(1, state.limit // 20, headroom if is_starting else headroom // 2)
        state.proved = 0
        if headroom > max(1, state.ceiling // 4):
            state.wait = 1


def _call_witnesses(state: LinkState, mature: Sequence[Running]) -> None:
    youngest = heapq.nsmallest(WITNESSES, mature, key=lambda job: job.age)  # they stay longest
    known = state.witnesses
    state.witnesses = {j.name: (known.get(j.name, j.cpu_usage) + j.cpu_usage) / 2 for j in youngest}


def _note_spell(state: LinkState, mature: Sequence[Running], since: float) -> None:
    """Only if jobs have slowed that ran well before. Slower newcomers lower the mean too."""
    known = state.witnesses
    slowed = [job.cpu_usage < STARVED * known[job.name] for job in mature if job.name in known]
    if state.efficiency >= STARVED * state.fed_efficiency or 4 * sum(slowed) <= len(slowed):
        return
    if state.spells and state.spells[-1][1] >= since:
        state.spells[-1][1] = state.seen_at
    else:
        state.spells = [*state.spells[1 - MAX_SPELLS :], [since, state.seen_at]]
