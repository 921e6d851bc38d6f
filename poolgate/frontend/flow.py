"""How many of each shape's jobs each entry should take: nearly a maximum flow.

An entry is one heap of cores and memory here. Packing into pilots comes afterwards.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from poolgate.frontend.matching import bits
from poolgate.frontend.snapshot import Size

MAX_SWEEPS = 30


class Flow:
    def __init__(self, totals: Sequence[tuple[int, int]], sizes: Sequence[Size]) -> None:
        """`totals` is each entry's cores and memory, and `sizes` what each shape's jobs take."""
        self._free = [total[0] for total in totals]
        self._free_memory = [total[1] for total in totals]
        self._sizes = sizes
        self._distinct_sizes = set(sizes)
        self._largest = [max((s[k] for s in self._distinct_sizes), default=0) for k in (0, 1)]
        self._masks: Mapping[int, int] = {}
        self._left: dict[int, int] = {}
        self.jobs: dict[int, dict[int, int]] = defaultdict(dict)  # entry -> shape -> jobs

    def add(self, shape: int, count: int, entries: Iterable[int]) -> None:
        """Greedily, trying the entries in this order."""
        for entry in entries:
            if self._free[entry] and not (count := count - self._put(shape, count, entry)):
                return
        self._left[shape] = count

    @property
    def has_placed_all(self) -> bool:
        return not self._left

    def make_room(self, masks: Mapping[int, int]) -> None:
        """Move jobs towards entries with free cores, to give their place to those left over."""
        self._masks = masks
        for _ in range(MAX_SWEEPS if self._left else 0):
            before = sum(self._left.values())
            self._sweep()
            with_room = sum(1 << entry for entry, cores in enumerate(self._free) if cores)
            left, self._left = self._left, {}
            for shape, count in left.items():
                self.add(shape, count, bits(self._masks[shape] & with_room))
            if sum(self._left.values()) == before:
                return

    def _sweep(self) -> None:
        onward = {entry: self._reach(list(shapes)) for entry, shapes in self.jobs.items()}
        # Only entries that the jobs left over can get to, directly or by displacing others.
        wanted, found = 0, self._reach(list(self._left))
        while found:
            wanted |= found
            step, found = found, 0
            for entry in bits(step):
                found |= onward.get(entry, 0) & ~wanted
        cores, memory = self._largest
        level = seen = sum(
            1 << e
            for e in bits(wanted)
            if self._free[e] >= cores and self._free_memory[e] >= memory
        )
        while level:
            nearer = level
            level = sum(1 << e for e in bits(wanted & ~seen) if onward.get(e, 0) & nearer)
            seen |= level
            with_room = dict.fromkeys(self._distinct_sizes, nearer)
            for entry in bits(level):
                self._move_out(entry, with_room)

    def _move_out(self, entry: int, with_room: dict[Size, int]) -> None:
        """`with_room` has the entries to move to, less those found too full for each size."""
        held = self.jobs[entry]
        for shape in list(held):
            size = self._sizes[shape]
            while targets := self._masks[shape] & with_room[size]:
                target = (targets & -targets).bit_length() - 1
                moved = self._put(shape, held[shape], target)
                self._free[entry] += moved * size[0]
                self._free_memory[entry] += moved * size[1]
                held[shape] -= moved
                if not held[shape]:
                    del held[shape]
                    break
                with_room[size] ^= 1 << target

    def _put(self, shape: int, count: int, entry: int) -> int:
        cpus, memory, _ = self._sizes[shape]
        if jobs := min(count, self._free[entry] // cpus, self._free_memory[entry] // memory):
            self._free[entry] -= jobs * cpus
            self._free_memory[entry] -= jobs * memory
            self.jobs[entry][shape] = self.jobs[entry].get(shape, 0) + jobs
        return jobs

    def _reach(self, shapes: list[int]) -> int:
        mask = 0
        for shape in shapes:
            mask |= self._masks[shape]
        return mask
