"""Apply one clause to many pairs of a job and a machine."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable

from poolgate.condor.expressions import tree_of, value_of
from poolgate.condor.syntax import (
    MemberCall,
    Threshold,
    branches,
    conjuncts,
    member_call,
    references,
    thresholds,
)
from poolgate.frontend.matching.sides import Ladder, Side

MAX_SPLITS = 4  # of one clause into cases; each can double the work on the rest of it
_is_word = re.compile(r"[\w./-]+", re.ASCII).fullmatch
_is_word_list = {
    True: re.compile(r"[\w./, -]*", re.ASCII).fullmatch,
    False: re.compile(r"[\w./,-]*", re.ASCII).fullmatch,
}

Rows = dict[int, int]  # job -> machines


class Evaluator:
    def __init__(self, jobs: Side, machines: Side, my_is_job: bool) -> None:
        self._jobs, self._machines, self._my_is_job = jobs, machines, my_is_job
        self._my, self._target = (jobs, machines) if my_is_job else (machines, jobs)
        self._ladders: dict[tuple[frozenset[str], Threshold | None], list[Ladder]] = {}
        self._indexes: dict[tuple[str, bool, bool], tuple[dict[str, int], int]] = {}

    def filter(self, clause: str, rows: Rows, splits: int = 0) -> Rows:
        """The pairs among `rows` for which the clause is true."""
        rows = {job: row for job, row in rows.items() if row}
        if clause in ("true", "false") or not rows:
            return rows if clause == "true" else {}
        parts = branches(clause) if splits < MAX_SPLITS else None
        if parts and not all(self._visible(parts[0])):  # one side alone chooses the branch
            return _union(
                self._branch(f"({parts[0]}) ? {when}", branch, rows, splits + 1)
                for when, branch in (("true : false", parts[1]), ("false : true", parts[2]))
            )
        call = member_call(clause) if splits < MAX_SPLITS else None
        if not call or not (split := self._split(call, rows)):
            return self._evaluate(clause, rows)
        members, others, odd = split
        if_true = self.filter(call.if_true, members, splits + 1)
        if_false = self.filter(call.if_false, others, splits + 1)
        return _union([if_true, if_false, self._evaluate(clause, odd)])

    def _branch(self, condition: str, branch: str, rows: Rows, splits: int) -> Rows:
        rows = self._evaluate(condition, rows)
        for clause in conjuncts(branch):
            rows = self.filter(clause, rows, splits)
        return rows

    def _evaluate(self, clause: str, rows: Rows) -> Rows:
        if not rows:
            return {}
        job_names, machine_names = self._visible(clause)
        key = machine_names, self._threshold(clause)
        if key not in self._ladders:
            self._ladders[key] = self._machines.ladders(*key)
        ladders = self._ladders[key]
        # As in a match, a number counts as a boolean.
        tree = tree_of(f"({clause}) && true")

        def fails(machine_ad: object) -> bool:
            pair = (job_ad, machine_ad) if self._my_is_job else (machine_ad, job_ad)
            return value_of(tree, *pair) is not True

        found = {}
        for group in self._jobs.alike(job_names, rows):
            job_ad, asked, passed = self._jobs.ad(group[0], job_names), 0, 0
            for job in group:
                asked |= rows[job]
            while asked:
                ladder = ladders[asked.bit_length() - 1]
                asked &= ~ladder.below[-1]
                passed |= ladder.below[bisect_left(ladder.rungs, True, key=fails)]
            for job in group:
                found[job] = rows[job] & passed
        return found

    def _threshold(self, clause: str) -> Threshold | None:
        """If the clause compares an attribute of the machines with what does not depend on it."""
        for threshold in thresholds(clause):
            operand = self._operand(threshold.operand)
            is_the_machines = operand and operand[0] is self._machines
            if is_the_machines and threshold.name not in self._visible(threshold.bound)[1]:
                return threshold
        return None

    def _visible(self, clause: str) -> tuple[frozenset[str], frozenset[str]]:
        """The attributes of jobs and of machines that the clause can reach."""
        seen: dict[Side, set[str]] = {self._jobs: set(), self._machines: set()}
        pending = [(clause, self._my, self._target)]
        while pending:
            text, my, target = pending.pop()
            found = references(text)
            if not found.is_complete:
                return frozenset(self._jobs.names), frozenset(self._machines.names)
            for side, other, names in ((my, target, found.mine), (target, my, found.theirs)):
                for name in names.intersection(side.names) - seen[side]:
                    seen[side].add(name)
                    pending += [(each, side, other) for each in side.expressions(name)]
        return frozenset(seen[self._jobs]), frozenset(seen[self._machines])

    def _operand(self, text: str) -> tuple[Side, Callable[[int], object]] | None:
        """Whose value an argument is, and how to get it; None if that depends on the pair."""
        if text.startswith('"'):
            return self._jobs, lambda _: text[1:-1]
        scope, _, name = text.lower().rpartition(".")
        sides = {"my": [self._my], "target": [self._target]}.get(scope) or [
            side for side in (self._my, self._target) if name in side.names
        ]
        return (sides[0], lambda index: sides[0].ads[index].get(name)) if len(sides) == 1 else None

    def _split(self, call: MemberCall, rows: Rows) -> tuple[Rows, Rows, Rows] | None:
        """The pairs for which the call is true, false, and left to HTCondor to evaluate."""
        item, items = self._operand(call.item), self._operand(call.items)
        if not item or not items or item[0] is items[0]:
            return None
        job_has_list = items[0] is self._jobs
        of_job, of_machine = (items[1], item[1]) if job_has_list else (item[1], items[1])

        def words(value: object, is_list: bool) -> list[str] | None:
            is_plain = _is_word_list[call.splits_at_spaces] if is_list else _is_word
            is_regular = type(value) is str and is_plain(value)
            return str(value).replace(",", " ").split() if is_regular else None

        key = (call.item if job_has_list else call.items, job_has_list, call.splits_at_spaces)
        if key not in self._indexes:
            having: dict[str, int] = defaultdict(int)
            regular = 0
            for index in range(len(self._machines.ads)):
                if (found := words(of_machine(index), not job_has_list)) is not None:
                    regular |= 1 << index
                    for word in found:
                        having[word] |= 1 << index
            self._indexes[key] = having, regular
        having, regular = self._indexes[key]
        members, others, odd = {}, {}, {}
        for job, row in rows.items():
            if (found := words(of_job(job), job_has_list)) is None:
                odd[job] = row
                continue
            mask = 0
            for word in found:
                mask |= having.get(word, 0)
            members[job], others[job] = row & mask, row & regular & ~mask
            if row & ~regular:
                odd[job] = row & ~regular
        return members, others, odd


def _union(cases: Iterable[Rows]) -> Rows:
    found, *others = cases
    for rows in others:
        for job, row in rows.items():
            found[job] = found.get(job, 0) | row
    return found
