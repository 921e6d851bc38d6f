"""Share a limited stock of pilots among the shapes, so that as many cores as possible are placed.

Shapes with the least choice go first, to the least sought-after entries. If pilots are scarce,
a flow gives each shape its share of each entry, and the shares are packed before anything else.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from poolgate.frontend.flow import Flow
from poolgate.frontend.matching import bits
from poolgate.frontend.packing import Bins, copies_that_fit
from poolgate.frontend.snapshot import Entry, Size

Owner = tuple[int, str | None]  # an entry, and the user if its pilots serve one user each
# A shape; its entries, as a mask and in order; and the most jobs for each, if there is a limit.
_Choice = tuple[int, int, list[int], dict[int, int] | None]


class Stock(Protocol):
    def total(self, entry: int) -> int: ...
    def available(self, owner: Owner) -> int: ...
    def take(self, owner: Owner, pilots: int) -> None: ...


@dataclass
class Demand:
    """By shape. `left` goes down as jobs are placed."""

    sizes: Sequence[Size]
    users: Sequence[str | None]
    rows: Sequence[int]  # the entries that each matches and fits
    left: list[int]


@dataclass
class Allocation:
    pilots: Counter[Owner] = field(default_factory=Counter)
    jobs: dict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))  # by entry


def entries_where(entries: Sequence[Entry], sizes: set[Size], whole: bool) -> dict[Size, int]:
    """For each job size, the entries that it fits; with `whole`, those whose cores it can fill."""
    by_size: dict[Size, int] = defaultdict(int)
    for index, entry in enumerate(entries):
        by_size[entry.size] |= 1 << index
    return {
        job: sum(
            mask
            for room, mask in by_size.items()
            if (copies := copies_that_fit(job, room)) and (not whole or copies * job[0] == room[0])
        )
        for job in sizes
    }


class Allocator:
    def __init__(
        self, entries: Sequence[Entry], demand: Demand, stock: Stock, held: Mapping[str, int]
    ) -> None:
        """`held` is how many pilots each user has already."""
        self._entries, self._demand, self._stock = entries, demand, stock
        self._sizes = [entry.size for entry in entries]
        self._cores = [stock.total(e) * size[0] for e, size in enumerate(self._sizes)]
        self._stocked = sum(1 << e for e, cores in enumerate(self._cores) if cores)
        self._shared = sum(1 << e for e, entry in enumerate(entries) if entry.shared)
        self._bins: dict[str | None, Bins] = defaultdict(Bins)
        self._held = Counter(held)
        self._quota = 0
        self._result = Allocation()

    def run(self) -> Allocation:
        demand = self._demand
        shapes = [s for s, row in enumerate(demand.rows) if row & self._stocked and demand.left[s]]
        if not shapes:
            return self._result
        sizes = {demand.sizes[s] for s in shapes}
        # Jobs that would strand cores come second, and mostly fit in what the others leave.
        filling = entries_where(self._entries, sizes, whole=True)
        by_user: dict[str | None, list[_Choice]] = defaultdict(list)
        for choice in self._guided({s: demand.rows[s] & filling[demand.sizes[s]] for s in shapes}):
            by_user[demand.users[choice[0]]].append(choice)
        turns = [self._serve(choices) for choices in by_user.values()]
        # Users take turns, up to a number of pilots that grows, so that none takes them all.
        while turns:
            self._quota = self._quota + 1 + self._quota // 8 if len(turns) > 1 else sys.maxsize
            turns = [turn for turn in turns if next(turn, False)]
        for shape in shapes:
            self._use_room(shape, demand.rows[shape])
        return self._result

    def _serve(self, choices: list[_Choice]) -> Iterator[bool]:
        """Place one user's jobs. Yields whenever they reach the quota."""
        for choice in choices:
            yield from self._place(*choice)
        rest = {
            shape: self._demand.rows[shape] for shape, *_ in choices if self._demand.left[shape]
        }
        for choice in self._ranked(rest):
            yield from self._place(*choice)

    def _guided(self, masks: dict[int, int]) -> list[_Choice]:
        """Each shape's share of each entry, in the order to pack them: large jobs first."""
        demand = self._demand
        totals = [
            (c, c // (s[0] or 1) * s[1]) for c, s in zip(self._cores, self._sizes, strict=True)
        ]
        flow = Flow(totals, demand.sizes)
        ranked = self._ranked(masks)
        for shape, _, entries, _ in ranked:
            flow.add(shape, demand.left[shape], entries)
        if flow.has_placed_all and 2 * self._cores_asked(masks) < sum(self._cores):
            return ranked  # with stock to spare, shapes do better to share pilots
        flow.make_room(masks)
        flow.make_room({shape: demand.rows[shape] for shape in masks})
        shares: dict[int, dict[int, int]] = defaultdict(dict)
        for entry, jobs in flow.jobs.items():
            for shape, count in jobs.items():
                shares[shape][entry] = count
        ranked.sort(key=lambda choice: demand.sizes[choice[0]], reverse=True)
        return [(s, demand.rows[s], list(shares[s]), shares[s]) for s, *_ in ranked]

    def _cores_asked(self, shapes: Iterable[int]) -> int:
        return sum(self._demand.left[shape] * self._demand.sizes[shape][0] for shape in shapes)

    def _ranked(self, masks: dict[int, int]) -> list[_Choice]:
        """Shapes in the order to place them, each with its entries in the order to try them."""
        demand, cores = self._demand, self._cores
        choices = {shape: list(bits(mask & self._stocked)) for shape, mask in masks.items()}
        choice = {shape: sum(map(cores.__getitem__, each)) for shape, each in choices.items()}
        # Between equally sought-after entries, the smaller pilot wastes less.
        pressure = [size[0] * 1e-12 for size in self._sizes]
        for shape, entries in choices.items():
            share = demand.left[shape] * demand.sizes[shape][0] / (choice[shape] or 1)
            for entry in entries:
                pressure[entry] += share
        return [
            (shape, masks[shape], sorted(choices[shape], key=pressure.__getitem__), None)
            for shape in sorted(choices, key=choice.__getitem__)
        ]

    def _place(
        self, shape: int, mask: int, entries: list[int], shares: dict[int, int] | None
    ) -> Iterator[bool]:
        left, user, job = self._demand.left, self._demand.users[shape], self._demand.sizes[shape]
        if shares is None:
            self._use_room(shape, mask)
        for entry in entries if mask & self._stocked else ():
            owner = (entry, None if self._shared >> entry & 1 else user)
            keep = max(0, left[shape] - shares[entry]) if shares else 0
            if shares:
                self._use_room(shape, 1 << entry, keep)
            while left[shape] > keep and self._stocked >> entry & 1:
                if not (available := self._stock.available(owner)):
                    self._stocked ^= (not self._stock.total(entry)) << entry
                    break
                if owner[1] is not None:
                    available = min(available, self._quota - self._held[owner[1]])
                if available <= 0:
                    yield True
                    continue
                bins = self._bins[owner[1]]
                jobs, pilots = bins.fill(
                    entry, self._sizes[entry], available, job, left[shape] - keep
                )
                left[shape] -= jobs
                self._stock.take(owner, pilots)
                self._held[owner[1] or ""] += pilots
                self._result.pilots[owner] += pilots
                self._result.jobs[entry][shape] += jobs
            if not left[shape]:
                return

    def _use_room(self, shape: int, mask: int, keep: int = 0) -> None:
        demand = self._demand
        for user in (None,) if demand.users[shape] is None else (demand.users[shape], None):
            if demand.left[shape] > keep and user in self._bins:
                placed = self._bins[user].place(
                    demand.sizes[shape], demand.left[shape] - keep, mask
                )
                for entry, jobs in placed:
                    demand.left[shape] -= jobs
                    self._result.jobs[entry][shape] += jobs
