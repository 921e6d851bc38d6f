"""The `monitor` section."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Name, Several

HostPattern = Annotated[
    str, values.matching(r"[\w.-]*\*?[\w.-]*", "a host name, with one * at most")
]
AddressPattern = Annotated[
    str, values.matching(r"[\dA-Fa-f.:*]+", "an address, or a pattern such as 10.1.*")
]


class PowerRule(Section):
    """The first rule that matches a host counts."""

    hosts: HostPattern
    """A host's name, with one `*` at most."""
    bmc: HostPattern
    """Its BMC's name, in which `*` stands for the same text."""
    user: values.Account
    """At the BMC."""
    password_file: values.File
    """A file with that user's password."""
    port: Annotated[int, Field(ge=1, le=65535)] = 623
    """Of the BMC."""

    def bmc_of(self, host: str) -> str | None:
        """A pilot's job can choose its host's name, so * holds no dot and stays in the domain."""
        found = re.fullmatch(re.escape(self.hosts).replace(r"\*", r"(\w[\w-]*)"), host, re.ASCII)
        return found and self.bmc.replace("*", "".join(found.groups()))

    @model_validator(mode="after")
    def _stars_agree(self) -> Self:
        if ("*" in self.hosts) != ("*" in self.bmc):
            raise KeyProblemError("needs a * if, and only if, `hosts` has one", "bmc")
        return self


class WorkerReaders(Section):
    """See [Events](events.md#from-workers)."""

    folder: values.RemotePath
    """On the worker, for its events."""
    interval: values.Seconds = 60
    """Between readings."""
    interfaces: dict[Name, Several[AddressPattern]] = {}
    """By tag, patterns of addresses, such as `10.1.*`."""
    sums: dict[Name, Several[Name]] = {}
    """By name, the tags whose traffic is added up."""

    @model_validator(mode="after")
    def _sums_are_of_tags(self) -> Self:
        for name, tags in self.sums.items():
            for tag in tags:
                if tag not in self.interfaces:
                    problem = f"`interfaces` has no {tag!r}; {suggest(tag, self.interfaces)}"
                    raise KeyProblemError(problem, "sums", name)
        return self


class Monitor(Section):
    """See [Monitoring](monitoring.md)."""

    interval: values.Seconds = 30
    """Between the looks of `poolgate serve`."""
    timeout: values.Seconds = 20
    """For each query."""
    password_file: values.File | None = None
    """16 or more letters and digits, for the page and the metrics."""
    schedds: Several[values.ScheddName] = []
    """Further schedds whose jobs and routes to count, besides this host's."""
    speed_attribute: values.Attribute = "PoolgateMips"
    """A slot's benchmark score for one core."""
    events: values.File | None = None
    """A folder for [events](events.md)."""
    flags: Several[values.Attribute] = []
    """Slot attributes whose changes are events."""
    power: list[PowerRule] = []
    """Where to read hosts' power."""
    workers: WorkerReaders | None = None
    """The readers of traffic and CPU use on workers."""

    @model_validator(mode="after")
    def _events_have_a_place(self) -> Self:
        for key in ("flags", "power"):
            if getattr(self, key) and not self.events:
                raise KeyProblemError("needs `events`, the folder to write to", key)
        return self
