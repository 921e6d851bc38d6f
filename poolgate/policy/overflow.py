"""The sections that let a pool's jobs run elsewhere: `overflow` and `pyglidein`."""

from typing import Annotated

from pydantic import Field

from poolgate.policy import values
from poolgate.policy.frontend import PilotSettings
from poolgate.policy.section import Section
from poolgate.policy.values import Name, Several


class Overflow(PilotSettings):
    gateway: values.ScheddName
    pool: values.Address
    collector: values.Collectors | None = None
    token: values.File | None = None
    after: values.Seconds | None = None
    retry_away: bool = False
    sites: Several[values.Site] = []
    set: dict[values.Attribute, values.AttributeValue] = {}
    interval: values.Seconds = 20


class PyglideinClient(Section):
    secret_file: values.File
    site: values.Site | None = None
    whole_node: bool = False
    # The largest glidein; these are the client's own defaults.
    cpus: Annotated[values.Limit, Field(ge=1)] = 12
    memory: values.Bytes = 24_000 * 1024**2
    gpus: values.Limit | None = None
    disk: values.Bytes = 100_000 * 1024**2
    min_cpus: values.Limit = 0
    min_memory: values.Bytes = 0
    min_gpus: values.Limit = 0
    min_disk: values.Bytes = 0
    expects: dict[values.Attribute, values.AttributeValue] = {}
    boot_time: values.Seconds = 120
    patience: values.Seconds = 1800


class Pyglidein(Section):
    clients: Annotated[dict[Name, PyglideinClient], Field(min_length=1)]
    collector: values.Collectors | None = None
    schedds: Several[values.ScheddName] = []
    jobs: values.Expression | None = None
    interval: values.Seconds = 10
