"""Which jobs match which machines, with exactly HTCondor's answer but few evaluations.

An expression is split at &&. Each part is evaluated once for each distinct combination of the
attributes that it can see, and stringListMember() becomes a dictionary look-up. The machines
that a job matches are the bits of an integer.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from poolgate.condor.expressions import Attrs, Expr, ad_of, source_of, tree_of, value_of
from poolgate.condor.guard import guarded_rows
from poolgate.condor.syntax import MemberCall, conjuncts, member_call, references

MAX_MEMBER_CALLS = 4  # in one part; each doubles the work on the rest of it
_is_word = re.compile(r"[\w./-]+", re.ASCII).fullmatch
_is_word_list = {
    True: re.compile(r"[\w./, -]*", re.ASCII).fullmatch,
    False: re.compile(r"[\w./,-]*", re.ASCII).fullmatch,
}

Rows = dict[int, int]  # job -> machines


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def match(jobs: Sequence[Attrs], machines: Sequence[Attrs], rule: str = "true") -> list[int]:
    """For each job, the machines where `rule`, its Requirements and their START all hold.

    In `rule`, MY is the job. An absent Requirements or START is true.
    """
    return guarded_rows(lambda some: match_unguarded(some, machines, rule), jobs, machines)


def match_unguarded(
    jobs: Sequence[Attrs], machines: Sequence[Attrs], rule: str = "true"
) -> list[int]:
    rows = dict.fromkeys(range(len(jobs)), (1 << len(machines)) - 1)
    ours, theirs = _Side(jobs), _Side(machines)
    as_job, as_machine = _Evaluator(ours, theirs, True), _Evaluator(ours, theirs, False)
    for clause in _clauses(Expr(rule)):
        rows = as_job.filter(clause, rows)
    for clause, holders in _by_clause(machines, "start").items():
        theirs_mask = sum(1 << index for index in holders)
        passed = as_machine.filter(clause, {job: row & theirs_mask for job, row in rows.items()})
        rows = {job: row & ~theirs_mask | passed.get(job, 0) for job, row in rows.items()}
    for clause, holders in _by_clause(jobs, "requirements").items():
        asked = {job: rows.pop(job) for job in holders if job in rows}
        rows |= as_job.filter(clause, asked)
    return [rows.get(job, 0) for job in range(len(jobs))]


def _clauses(value: Expr) -> list[str]:
    return conjuncts(repr(tree_of(value)))  # HTCondor's own spelling, with no comments


def _by_clause(ads: Sequence[Attrs], attribute: str) -> dict[str, list[int]]:
    by_text: dict[str, list[int]] = defaultdict(list)
    for index, ad in enumerate(ads):
        if attribute in ad:
            by_text[source_of(ad[attribute])].append(index)
    found: dict[str, list[int]] = defaultdict(list)
    for text, holders in by_text.items():
        for clause in dict.fromkeys(_clauses(Expr(text))):
            found[clause] += holders
    return found


class _Side:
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


class _Evaluator:
    def __init__(self, jobs: _Side, machines: _Side, my_is_job: bool) -> None:
        self._jobs, self._machines, self._my_is_job = jobs, machines, my_is_job
        self._my, self._target = (jobs, machines) if my_is_job else (machines, jobs)
        self._machine_groups: dict[frozenset[str], list[tuple[int, object]]] = {}
        self._indexes: dict[tuple[str, bool, bool], tuple[dict[str, int], int]] = {}

    def filter(self, clause: str, rows: Rows, calls: int = 0) -> Rows:
        """The pairs among `rows` for which the clause is true."""
        rows = {job: row for job, row in rows.items() if row}
        if clause in ("true", "false") or not rows:
            return rows if clause == "true" else {}
        call = member_call(clause) if calls < MAX_MEMBER_CALLS else None
        if not call or not (split := self._split(call, rows)):
            return self._evaluate(clause, rows)
        members, others, odd = split
        found = self.filter(call.if_true, members, calls + 1)
        for more in (self.filter(call.if_false, others, calls + 1), self._evaluate(clause, odd)):
            for job, row in more.items():
                found[job] = found.get(job, 0) | row
        return found

    def _evaluate(self, clause: str, rows: Rows) -> Rows:
        if not rows:
            return {}
        job_names, machine_names = self._visible(clause)
        if machine_names not in self._machine_groups:
            groups = self._machines.alike(machine_names, range(len(self._machines.ads)))
            self._machine_groups[machine_names] = [
                (sum(1 << index for index in group), self._machines.ad(group[0], machine_names))
                for group in groups
            ]
        # As in a match, a number counts as a boolean.
        tree = tree_of(f"({clause}) && true")
        found = {}
        for group in self._jobs.alike(job_names, rows):
            job_ad, asked, passed = self._jobs.ad(group[0], job_names), 0, 0
            for job in group:
                asked |= rows[job]
            for mask, machine_ad in self._machine_groups[machine_names]:
                pair = (job_ad, machine_ad) if self._my_is_job else (machine_ad, job_ad)
                if mask & asked and value_of(tree, *pair) is True:
                    passed |= mask
            for job in group:
                found[job] = rows[job] & passed
        return found

    def _visible(self, clause: str) -> tuple[frozenset[str], frozenset[str]]:
        """The attributes of jobs and of machines that the clause can reach."""
        seen: dict[_Side, set[str]] = {self._jobs: set(), self._machines: set()}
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

    def _operand(self, text: str) -> tuple[_Side, Callable[[int], object]] | None:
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
