"""The two sides of a match, and the ads on each that an expression cannot tell apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import or_

from poolgate.condor.expressions import Attrs, Expr, ad_of
from poolgate.condor.syntax import Threshold


@dataclass
class Ladder:
    """Machines that differ in one number at most. Whoever fails on a rung fails on all later."""

    rungs: list[object]  # an ad for each value of that number
    below: list[int]  # the machines on the first 0, 1, 2... rungs


class Side:
    """The jobs, or the machines."""

    def __init__(self, ads: Sequence[Attrs]) -> None:
        self.ads = ads
        self.names: set[str] = set().union(*ads)
        self._columns: dict[str, list[object]] = {}
        self._expressions: dict[str, set[str]] = {}

    def column(self, name: str) -> list[object]:
        """An attribute of each ad, as keys that are equal only if the values are identical."""
        if name not in self._columns:
            values = [ad.get(name) for ad in self.ads]
            self._expressions[name] = {v for v in values if type(v) is Expr}
            is_mixed = len(set(map(type, values)) - {type(None)}) > 1  # 1 == 1.0 == True
            self._columns[name] = [(type(v), v) for v in values] if is_mixed else [*values]
        return self._columns[name]

    def expressions(self, name: str) -> set[str]:
        self.column(name)
        return self._expressions[name]

    def alike(self, names: frozenset[str], indexes: Iterable[int]) -> Iterable[list[int]]:
        columns = [self.column(name) for name in names]
        groups: dict[object, list[int]] = defaultdict(list)
        if len(columns) == 1:
            for index in indexes:
                groups[columns[0][index]].append(index)
        else:
            for index in indexes:
                groups[tuple([column[index] for column in columns])].append(index)
        return groups.values()

    def ad(self, index: int, names: frozenset[str]) -> object:
        whole = self.ads[index]
        return ad_of((name, whole[name]) for name in names if name in whole)

    def ladders(self, names: frozenset[str], threshold: Threshold | None) -> list[Ladder]:
        """Each ad's. A number that is not an integer has a ladder to itself."""
        groups = list(self.alike(names, range(len(self.ads))))
        stacks = [[group] for group in groups]
        if threshold:
            name, by_first = threshold.name, {group[0]: group for group in groups}
            numbers = {i: value for i in by_first if type(value := self.ads[i].get(name)) is int}
            easiest_first = sorted(numbers, key=numbers.__getitem__, reverse=threshold.is_minimum)
            stacks = [[group] for first, group in by_first.items() if first not in numbers]
            for firsts in self.alike(names - {name}, easiest_first):
                stacks.append([by_first[first] for first in firsts])
        found: dict[int, Ladder] = {}
        for stack in stacks:
            masks = (sum(1 << index for index in group) for group in stack)
            rungs = [self.ad(group[0], names) for group in stack]
            ladder = Ladder(rungs, list(accumulate(masks, or_, initial=0)))
            found |= {index: ladder for group in stack for index in group}
        return [found[index] for index in range(len(self.ads))]
