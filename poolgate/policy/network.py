"""The keys for network-aware pilots: `tags`, `frontend.links` and an entry's `feedback`."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section
from poolgate.policy.values import Several

Tag = Literal["cpu", "io", "unknown"]
Resource = Literal["cpus", "memory", "gpus", "efficiency"]
Fraction = Annotated[float, Field(ge=0, le=1)]


class TagRule(Section):
    when: values.Expression
    """A test of the job."""
    tag: Tag
    """The tag of a job that passes it."""


class Tags(Section):
    """See [Tags](network.md#tags). An entry with `link` or `accepts: cpu` brings these defaults."""

    attribute: values.Attribute = "IOIntensive"
    """By which a job declares itself, with true or false."""
    rules: list[TagRule] = []
    """The first that holds counts."""
    default: Tag = "unknown"
    """For a job that nothing else tags."""
    min_runtime: values.Seconds = 1800
    """Shorter jobs are no evidence."""
    min_jobs: Annotated[values.Limit, Field(ge=2)] = 10
    """Of a workflow, in each condition that is compared."""
    max_age: values.Seconds = 30 * 86400
    """Older runs are forgotten."""
    io_rate: values.Bytes = 1024**2
    """The network input for each second of CPU that makes a job an I/O job."""


class Link(Section):
    """See [Links](network.md#links)."""

    min_io_jobs: values.Positive = 1
    """It always admits this many, and starts from here."""
    max_io_jobs: values.Limit = 10_000_000
    """It never admits more."""
    settle: values.Seconds = 300
    """Younger jobs are not measured, and a limit must hold this long before it is raised."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.max_io_jobs < self.min_io_jobs:
            problem = "is under `min_io_jobs`; for no I/O jobs, give the entries `accepts: cpu`"
            raise KeyProblemError(problem, "max_io_jobs")
        return self


class Feedback(Section):
    """See [Feedback](network.md#feedback)."""

    mode: Literal["correct", "alone", "external"] = "correct"
    """What brings pilots."""
    min_suitability: Fraction = 0.5
    """A pilot under this is drained."""
    min_occupancy: Fraction = 0.8
    """From this, the entry may grow."""
    resources: Annotated[Several[Resource], Field(min_length=1)] = list(get_args(Resource))
    """The shares that count."""
    settle: values.Seconds = 300
    """How long a reading must hold. `idle_timeout` is raised to twice this and three cycles."""

    @property
    def sees_the_queue(self) -> bool:
        return self.mode == "correct"
