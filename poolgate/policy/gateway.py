"""The sections that let other hosts' jobs in: `gateway` and `flocking`."""

from typing import Annotated

from pydantic import Field

from poolgate.policy import values
from poolgate.policy.section import Section
from poolgate.policy.values import ListNames, Name, Several


class Institution(Section):
    allow: ListNames
    accounting_group: values.Account | None = None
    max_running: values.Limit = 500
    max_idle: values.Limit = 200
    max_running_per_user: values.Limit = 100
    max_idle_per_user: values.Limit = 50


class Gateway(Section):
    institutions: Annotated[dict[Name, Institution], Field(min_length=1)]
    max_cpus: Annotated[values.Limit, Field(ge=1)] = 8
    interval: values.Seconds = 10


class Flock(Section):
    pool: values.Address
    allow: ListNames
    schedds: Annotated[Several[values.User], Field(min_length=1)]
