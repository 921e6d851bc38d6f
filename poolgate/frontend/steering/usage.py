"""How each pilot is used, from its slots in the collector."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from poolgate.condor.expressions import Attrs
from poolgate.frontend.pool import IS_FOREGROUND, SLOTS, Pool
from poolgate.frontend.snapshot import Size, Slot
from poolgate.startd_hooks.worker.clauses import IO_RESOURCE

_ATTRIBUTES = (
    "PoolgatePilot", "DynamicSlot", "Cpus", "Memory", "GPUs", IO_RESOURCE, "CPUsUsage", "JobStart",
    "Name", "Activity", "MyCurrentTime",
)  # fmt: skip


@dataclass(frozen=True)
class Running:
    size: Size
    is_io: bool
    age: float
    cpu_usage: float  # in cores
    name: str = ""


@dataclass
class Usage:
    free: Size = (0, 0, 0)
    jobs: list[Running] = field(default_factory=list)

    @property
    def io_jobs(self) -> list[Running]:
        return [job for job in self.jobs if job.is_io]


def efficiency(jobs: Iterable[Running]) -> float | None:
    sizes = [(min(job.cpu_usage, job.size[0]), job.size[0]) for job in jobs]
    cores = sum(cores for _, cores in sizes)
    return sum(used for used, _ in sizes) / cores if cores else None


def read_usage(pool: Pool) -> dict[str, Usage]:
    """By the name of each pilot that has joined."""
    found: dict[str, Usage] = defaultdict(Usage)
    for ad in pool.ads(SLOTS, f"isString(PoolgatePilot) && {IS_FOREGROUND}", *_ATTRIBUTES):
        usage, size = found[str(ad["poolgatepilot"])], Slot(ad).size
        if ad.get("dynamicslot") is not True:
            usage.free = size
            continue
        has_job = ad.get("activity") in ("Busy", "Retiring") and "jobstart" in ad
        # Both times are the worker's, whose clock may not be ours.
        age = _number(ad, "mycurrenttime") - _number(ad, "jobstart") if has_job else 0
        is_io = _number(ad, IO_RESOURCE.lower()) > 0
        usage.jobs.append(
            Running(
                size, is_io, age, _number(ad, "cpususage"), f"{ad.get('name')} {ad.get('jobstart')}"
            )
        )
    return dict(found)


def _number(ad: Attrs, name: str) -> float:
    """Payloads can write these ads."""
    value = ad.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 2**53 else 0
