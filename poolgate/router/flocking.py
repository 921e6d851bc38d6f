"""Which restricted pools a job may flock to. The schedd goes by the job's FlockTo."""

from poolgate.policy.schema import Policy
from poolgate.router.identity import is_current, is_not_banned, is_on

ATTRIBUTE = "FlockTo"


def stamp(policy: Policy, open_pools: str) -> dict[str, str]:
    """`open_pools` is the admin's own FLOCK_TO, which every job keeps."""
    if not policy.flocking:
        return {}
    # Without "default", the schedd would tell those pools that it has no idle job.
    parts = [f'"default,{open_pools}"']
    for flock in policy.flocking.values():
        listed = " || ".join(f"{is_on(name)} && {is_current(name)}" for name in flock.allow)
        may_go = f"({listed}) && {is_not_banned('User')}"
        parts.append(f'ifThenElse(({may_go}) =?= true, ",{flock.pool}", "")')
    # A grid job would take the attribute to another schedd.
    return {ATTRIBUTE: f'ifThenElse(JobUniverse =?= 9, "", strcat({", ".join(parts)}))'}
