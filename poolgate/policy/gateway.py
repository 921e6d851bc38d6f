"""The sections that let other hosts' jobs in: `gateway` and `flocking`."""

from typing import Annotated

from pydantic import Field

from poolgate.policy import values
from poolgate.policy.section import Section
from poolgate.policy.values import ListNames, Name, Several


class Institution(Section):
    allow: ListNames
    """Lists of its users."""
    accounting_group: values.Account | None = None
    """By default, its name."""
    max_running: values.Limit = 500
    """Running pilots of all its users."""
    max_idle: values.Limit = 200
    """Their idle and held pilots."""
    max_running_per_user: values.Limit = 100
    """Running pilots of one person."""
    max_idle_per_user: values.Limit = 50
    """Their idle and held pilots."""


class Gateway(Section):
    """See [Gateway](gateway.md)."""

    institutions: Annotated[dict[Name, Institution], Field(min_length=1)]
    """Who may send pilots."""
    max_cpus: values.Positive = 8
    """Of one pilot."""
    interval: values.Seconds = 10
    """Between looks at the limits."""


class Flock(Section):
    """See [Flocking](gateway.md#flocking-to-a-restricted-pool)."""

    pool: values.Address
    """Its collector."""
    allow: ListNames
    """Lists of those who may flock there."""
    schedds: Annotated[Several[values.User], Field(min_length=1)]
    """The identities, `name@domain`, by which that pool knows the flocking schedds."""
