"""The keys for network-aware pilots: `tags`, `frontend.links` and an entry's `feedback`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section
from poolgate.policy.values import Several

Tag = Literal["cpu", "io", "unknown"]
Resource = Literal["cpus", "memory", "gpus", "efficiency"]
Fraction = Annotated[float, Field(ge=0, le=1)]


class TagRule(Section):
    when: values.Expression
    tag: Tag


class Tags(Section):
    attribute: values.Attribute = "IOIntensive"
    rules: list[TagRule] = []
    default: Tag = "unknown"
    min_runtime: values.Seconds = 1800
    min_jobs: Annotated[values.Limit, Field(ge=2)] = 10
    max_age: values.Seconds = 30 * 86400
    io_rate: values.Bytes = 1024**2


class Link(Section):
    min_io_jobs: Annotated[values.Limit, Field(ge=1)] = 1
    max_io_jobs: values.Limit = 10_000_000
    settle: values.Seconds = 300

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.max_io_jobs < self.min_io_jobs:
            problem = "is under `min_io_jobs`; for no I/O jobs, give the entries `accepts: cpu`"
            raise KeyProblemError(problem, "max_io_jobs")
        return self


class Feedback(Section):
    mode: Literal["correct", "alone", "external"] = "correct"
    min_suitability: Fraction = 0.5
    min_occupancy: Fraction = 0.8
    resources: Annotated[Several[Resource], Field(min_length=1)] = [
        "cpus",
        "memory",
        "gpus",
        "efficiency",
    ]
    settle: values.Seconds = 300

    @property
    def sees_the_queue(self) -> bool:
        return self.mode == "correct"
