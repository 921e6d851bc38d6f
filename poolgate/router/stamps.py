"""Everything that the schedd's transform sets and protects."""

from poolgate.policy.schema import Policy
from poolgate.router import flocking, identity
from poolgate.router.tags import stamps as tags


def all_stamps(policy: Policy, open_pools: str) -> dict[str, str]:
    """In order: one may use those before it."""
    return (
        identity.stamps(policy) | flocking.stamp(policy, open_pools) | tags.stamps(policy.tagging)
    )
