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
    hosts: HostPattern
    bmc: HostPattern
    user: values.Account
    password_file: values.File
    port: Annotated[int, Field(ge=1, le=65535)] = 623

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
    folder: values.RemotePath
    interval: values.Seconds = 60
    interfaces: dict[Name, Several[AddressPattern]] = {}
    sums: dict[Name, Several[Name]] = {}

    @model_validator(mode="after")
    def _sums_are_of_tags(self) -> Self:
        for name, tags in self.sums.items():
            for tag in tags:
                if tag not in self.interfaces:
                    problem = f"`interfaces` has no {tag!r}; {suggest(tag, self.interfaces)}"
                    raise KeyProblemError(problem, "sums", name)
        return self


class Monitor(Section):
    interval: values.Seconds = 30
    timeout: values.Seconds = 20
    password_file: values.File | None = None
    schedds: Several[values.ScheddName] = []
    speed_attribute: values.Attribute = "PoolgateMips"
    events: values.File | None = None
    flags: Several[values.Attribute] = []
    power: list[PowerRule] = []
    workers: WorkerReaders | None = None

    @model_validator(mode="after")
    def _events_have_a_place(self) -> Self:
        for key in ("flags", "power"):
            if getattr(self, key) and not self.events:
                raise KeyProblemError("needs `events`, the folder to write to", key)
        return self
