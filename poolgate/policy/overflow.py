"""The sections that let a pool's jobs run elsewhere: `overflow` and `pyglidein`."""

from typing import Annotated

from pydantic import Field

from poolgate.policy import values
from poolgate.policy.frontend import PilotSettings
from poolgate.policy.section import Section
from poolgate.policy.values import Name, Several


class Overflow(PilotSettings):
    """See [Overflow](overflow.md). Most keys are also options of the command."""

    gateway: values.ScheddName
    """The gateway schedd's name."""
    pool: values.Address
    """Its collector."""
    collector: values.Collectors | None = None
    """The home pool's, as the outside reaches it; by default, `COLLECTOR_HOST`."""
    token: values.File | None = None
    """For calling home; by default, `~/.poolgate/overflow.token`."""
    after: values.Seconds | None = None
    """Also take jobs that were submitted this long ago."""
    retry_away: bool = False
    """Also take jobs that have just failed on a pilot."""
    sites: Several[values.Site] = []
    """The pilots' `DESIRED_Sites`."""
    set: values.Attributes = {}
    """Further attributes of the pilots' jobs."""
    interval: values.Seconds = 20
    """Between cycles."""


class PyglideinClient(Section):
    """The sizes' defaults are the client's own."""

    secret_file: values.File
    """16 or more letters and digits, in a file closed to others."""
    site: values.Site | None = None
    """Jobs that name sites must name this one."""
    whole_node: bool = False
    """Every glidein has the largest size."""
    cpus: values.Positive = 12
    """Of its largest glidein."""
    memory: values.Bytes = 24_000 * 1024**2
    """Of its largest glidein."""
    gpus: values.Limit | None = None
    """Of its largest glidein; by default, 8, or none for a whole node."""
    disk: values.Bytes = 100_000 * 1024**2
    """Of its largest glidein."""
    min_cpus: values.Limit = 0
    """Its `min_cpus_per_job`."""
    min_memory: values.Bytes = 0
    """Its `min_memory_per_job`."""
    min_gpus: values.Limit = 0
    """Its `min_gpus_per_job`."""
    min_disk: values.Bytes = 0
    """Its `min_disk_per_job`."""
    expects: values.Attributes = {}
    """What to assume of its workers besides x86-64 Linux."""
    boot_time: values.Seconds = 120
    """From a glidein's start to its first job."""
    patience: values.Seconds = 1800
    """After this, a queued glidein's jobs may be offered to another client."""


class Pyglidein(Section):
    """See [pyglidein's clients](pyglidein.md)."""

    clients: Annotated[dict[Name, PyglideinClient], Field(min_length=1)]
    """Who may ask."""
    collector: values.Collectors | None = None
    """By default, `COLLECTOR_HOST`."""
    schedds: Several[values.ScheddName] = []
    """Those whose jobs count; by default, all in the pool."""
    jobs: values.Expression | None = None
    """A constraint on the jobs that count."""
    interval: values.Seconds = 10
    """The queues are read at most this often."""
