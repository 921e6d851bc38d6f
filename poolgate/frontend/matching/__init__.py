"""Which jobs match which machines, with exactly HTCondor's answer but few evaluations.

An expression is split at &&. Each part is evaluated once for each distinct combination of the
attributes that it can see. stringListMember() becomes a dictionary look-up, and a comparison with
a machine's number a binary search. The machines that a job matches are the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import or_

from poolgate.condor.expressions import Attrs, Expr, source_of, tree_of
from poolgate.condor.guard import guarded_rows
from poolgate.condor.syntax import conjuncts
from poolgate.frontend.matching.evaluator import Evaluator
from poolgate.frontend.matching.pilot_slots import CLOSED, PilotSlots
from poolgate.frontend.matching.sides import Side
from poolgate.startd_hooks.worker.token_domains import SHARED_DOMAIN, USER_DOMAIN

_PILOT_DOMAINS = (f"@{USER_DOMAIN}", f"@{SHARED_DOMAIN}")


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def match(jobs: Sequence[Attrs], machines: Sequence[Attrs], rule: str = "true") -> list[int]:
    """For each job, the machines where `rule`, its Requirements and their START all hold.

    In `rule`, MY is the job. An absent Requirements or START is true.
    """
    senders = (str(machine.get("authenticatedidentity")) for machine in machines)
    tokens = {i: s for i, s in enumerate(senders) if s.endswith(_PILOT_DOMAINS)}
    unguarded = partial(match_unguarded, rule=rule)
    others = [CLOSED if index in tokens else ad for index, ad in enumerate(machines)]
    rows = guarded_rows(unguarded, jobs, others)
    if not tokens:
        return rows
    return list(map(or_, rows, PilotSlots(unguarded, machines, tokens).rows(jobs), strict=True))


def match_unguarded(
    jobs: Sequence[Attrs], machines: Sequence[Attrs], rule: str = "true"
) -> list[int]:
    rows = dict.fromkeys(range(len(jobs)), (1 << len(machines)) - 1)
    ours, theirs = Side(jobs), Side(machines)
    as_job, as_machine = Evaluator(ours, theirs, True), Evaluator(ours, theirs, False)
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
