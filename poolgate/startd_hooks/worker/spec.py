"""What a pilot is told. It holds no credential."""

from __future__ import annotations

import hashlib
import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

FORMAT_VERSION = 1

# A pilot's exit status.
CRASHED, REFUSED, RAN_NOTHING, BLACK_HOLE = 1, 2, 3, 4


class PilotError(Exception):
    def __init__(self, message: str, status: int = REFUSED) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    print(f"poolgate pilot: {message}", file=sys.stderr, flush=True)


def dn_key(dn: str) -> str:
    """Payloads can read the spec, so it does not spell out everyone's DN."""
    return hashlib.sha256(dn.encode()).hexdigest()[:32]


@dataclass
class ContainerSpec:
    image: str
    holds_pilot: bool  # or else each job
    binds: list[str]  # as apptainer takes them
    apptainer: str


@dataclass
class BackgroundSpec:
    mode: str
    settle: int


@dataclass
class ReadersSpec:
    folder: str
    interval: int
    interfaces: dict[str, list[str]]  # address patterns, by tag
    sums: dict[str, list[str]]


_PARTS = {"container": ContainerSpec, "background": BackgroundSpec, "readers": ReadersSpec}


@dataclass
class PilotSpec:
    collector: str
    cpus: int
    memory_mb: int
    gpus: int
    walltime: int
    idle_timeout: int
    max_short_jobs: int
    warm_up: int = 0
    attributes: dict[str, str] = field(default_factory=dict)  # ClassAd expressions, by name
    clauses: list[str] = field(default_factory=list)
    serves: list[str] | None = None  # submitters; None is anyone
    trusted_services: list[str] = field(default_factory=list)
    people: dict[str, list[str]] = field(default_factory=dict)  # dn_key -> accounts and tokens
    htcondor_dir: str | None = None
    tarball: str | None = None  # beside the spec
    idle_status: int = 0  # to exit with if no job came
    verdicts: str | None = None  # the name of the collector's ad that has them
    verdict_interval: int = 60
    is_steered: bool = False  # the frontend goes by its slots' use
    default_job_time: int = 0
    suspension: int = 0  # how long it may be frozen
    container: ContainerSpec | None = None
    background: BackgroundSpec | None = None
    readers: ReadersSpec | None = None
    benchmark_after: int | None = None

    @property
    def contains_jobs(self) -> bool:
        return bool(self.container and not self.container.holds_pilot)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> PilotSpec:
        try:
            data = json.loads(path.read_bytes())
            if data.pop("format") != FORMAT_VERSION:
                raise ValueError("it is from another version of poolgate")
            for key, kind in _PARTS.items():
                data[key] = kind(**data[key]) if data.get(key) else None
            return cls(**data)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise PilotError(f"{path} is not a pilot's spec: {error}") from None
