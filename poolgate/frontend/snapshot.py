"""Everything that a plan is made from. As JSON, it can be saved and replayed."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from poolgate.condor.expressions import Attrs, Expr, from_json, parses, to_json
from poolgate.condor.guard import evaluate
from poolgate.errors import UsageError
from poolgate.site_lists.bounds import read_file
from poolgate.site_lists.listing import SourceError

FORMAT_VERSION = 1
MAX_BYTES = 500 * 1024**2

Size = tuple[int, int, int]  # cores, MB of memory, GPUs


@dataclass(slots=True)
class Shape:
    attrs: Attrs
    count: int
    user: str | None = None
    waits_for_link: bool = False  # it would match more entries if their link had a place

    @property
    def size(self) -> Size:
        cpus, memory, gpus = _amounts(self.attrs, "requestcpus", "requestmemory", "requestgpus")
        return max(cpus, 1), max(memory, 1), gpus

    @property
    def disk(self) -> int:
        """In kB."""
        return _amount(self.attrs, "requestdisk")


@dataclass(slots=True)
class Waiting:
    """Pilots of an entry that have not joined the pool yet."""

    count: int
    user: str | None = None
    stalled: bool = False  # for so long that their jobs may look elsewhere


@dataclass
class Entry:
    name: str
    attrs: Attrs
    cap: int  # how many more pilots it may get
    limit: str = "max_pilots"  # what sets the cap
    site: str | None = None
    shared: bool = False
    priority: bool = False
    waiting: list[Waiting] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)  # users who get no pilot here for now
    demand: int | None = None  # pilots to add whatever the jobs, or under 0 to withdraw

    @cached_property
    def size(self) -> Size:
        return _amounts(self.attrs, "glidein_cpus", "glidein_maxmemmbs", "glidein_gpus")


@dataclass(slots=True)
class Slot:
    """Free resources in the pool."""

    attrs: Attrs

    @property
    def size(self) -> Size:
        return _amounts(self.attrs, "cpus", "memory", "gpus")

    @property
    def takes_one_job(self) -> bool:
        return self.attrs.get("slottype") in ("Static", "Dynamic")


@dataclass
class Snapshot:
    shapes: list[Shape]
    entries: list[Entry]
    match: str = "true"  # MY is the job, TARGET the entry
    slots: list[Slot] = field(default_factory=list)
    site_caps: dict[str, int] = field(default_factory=dict)
    pool_cap: int | None = None
    pilots_by_user: dict[str, int] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)  # schedds that did not answer

    def to_json(self) -> dict[str, Any]:
        def plain(item: Any) -> Any:
            if isinstance(item, list):
                return list(map(plain, item))
            if not hasattr(item, "__dataclass_fields__"):
                return item
            values = {name: getattr(item, name) for name in item.__dataclass_fields__}
            return {k: to_json(v) if k == "attrs" else plain(v) for k, v in values.items()}

        return {"format": FORMAT_VERSION, **plain(self)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Snapshot:
        """Raises ValueError, KeyError, TypeError or AttributeError on anything else."""
        if data.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(f"it has format {data['format']}; upgrade poolgate")
        shapes = [
            Shape(
                from_json(s["attrs"]),
                _count(s["count"]),
                s.get("user"),
                bool(s.get("waits_for_link")),
            )
            for s in data["shapes"]
        ]
        entries = [
            Entry(
                **entry
                | {
                    "attrs": from_json(entry["attrs"]),
                    "cap": _count(entry["cap"]),
                    "demand": None if entry.get("demand") is None else int(entry["demand"]),
                    "waiting": [
                        Waiting(**each | {"count": _count(each["count"])})
                        for each in entry.get("waiting", [])
                    ],
                }
            )
            for entry in data["entries"]
        ]
        if len({entry.name for entry in entries}) < len(entries):
            raise ValueError("two entries have one name")
        return cls(
            shapes,
            entries,
            str(data.get("match", "true")),
            [Slot(from_json(slot["attrs"])) for slot in data.get("slots", [])],
            {site: _count(cap) for site, cap in data.get("site_caps", {}).items()},
            None if data.get("pool_cap") is None else _count(data["pool_cap"]),
            {user: _count(n) for user, n in data.get("pilots_by_user", {}).items()},
            list(data.get("unknown", [])),
        )


def read_snapshot(path: Path) -> Snapshot:
    try:
        snapshot = Snapshot.from_json(json.loads(read_file(path, MAX_BYTES)))
    except SourceError:
        raise UsageError(f"{path} is not a snapshot: it is over 500 MB") from None
    except KeyError as error:
        raise UsageError(f"{path} is not a snapshot: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a snapshot: {error}") from None
    if not parses(snapshot.match):
        raise UsageError(f"{path}: `match` is not a ClassAd expression")
    return snapshot


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value


def _amounts(attrs: Attrs, cpus: str, memory: str, gpus: str) -> Size:
    return _amount(attrs, cpus), _amount(attrs, memory), _amount(attrs, gpus)


def _amount(attrs: Attrs, name: str) -> int:
    value = attrs.get(name, 0)
    if isinstance(value, Expr):
        value = evaluate(f"real({name})", attrs)
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return max(0, math.ceil(value)) if is_number else 0  # type: ignore[arg-type]
