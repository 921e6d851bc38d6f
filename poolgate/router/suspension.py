"""What lets a job wait for a pilot whose VM is suspended."""

from poolgate.policy.schema import Policy
from poolgate.startd_hooks.worker.clauses import SUSPENSION
from poolgate.startd_hooks.worker.config import RESUME_SECONDS

TRANSFORM = "PoolgateSuspendable"
MATCHED = f"MachineAttr{SUSPENSION}0"


def longest_wait(policy: Policy) -> int:
    """0 if no entry is suspendable."""
    longest = max((entry.suspendable or 0 for entry in policy.entries.values()), default=0)
    return longest and longest + RESUME_SECONDS


def may_go_there(policy: Policy) -> str:
    """Whether a job could start at a suspendable entry, by its sites."""
    sites, entries = policy.sites_attribute, [e for e in policy.entries.values() if e.suspendable]
    named = ",".join(dict.fromkeys(entry.site for entry in entries))
    tests = [f'stringListsIntersect({sites}, "{named}") =?= true']
    tests += [f"{sites} is undefined"] * any(not entry.require_site for entry in entries)
    return f"JobUniverse =?= 5 && ({' || '.join(tests)})"


def lease(policy: Policy, usual: str) -> str:
    """Long only while the job is on such a pilot. Elsewhere it would wait for dead workers."""
    there = f"min({{{MATCHED} + {RESUME_SECONDS}, {longest_wait(policy)}}})"
    return f"isInteger({MATCHED}) ? max({{{there}, {usual}}}) : {usual}"
