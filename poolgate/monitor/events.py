"""Changes of slots and pilots, cores by group, and power, as JSON lines."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from poolgate.files import make_folder
from poolgate.monitor.power import read_power
from poolgate.monitor.sources import slots
from poolgate.monitor.sources.look import Look
from poolgate.startd_hooks.worker import json_lines
from poolgate.startd_hooks.worker.clauses import BACKGROUND_SLOT, PHASE

Record = dict[str, object]


class _Slot(NamedTuple):
    host: str
    state: str | None
    flags: tuple[tuple[str, str], ...]  # those that it defines, with their values


class _Pilot(NamedTuple):
    entry: str
    host: str
    phase: str


_ABSENT = _Slot("", None, ())


class Events:
    """The first look reports every slot, as coming from nothing."""

    def __init__(self) -> None:
        self._slots: dict[str, _Slot] = {}
        self._pilots: dict[str, _Pilot] = {}

    def write(self, look: Look, folder: Path) -> None:
        if look.slot_lines is None:  # a collector that is down says nothing of its slots
            return
        now, pilots = _read(look)
        groups = (look.report.cores_by_group or {}).items()
        records = chain(
            _slot_changes(self._slots, now, look.policy.monitor.flags),
            _phase_changes(self._pilots, pilots),
            ({"event": "cores", "group": group, "cores": cores} for group, cores in groups),
        )
        make_folder(folder)
        json_lines.append(folder / "pool.jsonl", records)
        self._slots, self._pilots = now, pilots  # only now, so that a full disk loses no change

    def write_power(self, look: Look, folder: Path) -> None:
        hosts = {slot.host for slot in self._slots.values()}
        json_lines.append(folder / "power.jsonl", read_power(look.policy.monitor, hosts, look.host))


def _read(look: Look) -> tuple[dict[str, _Slot], dict[str, _Pilot]]:
    flags = look.policy.monitor.flags

    @cache  # a host's slots are mostly alike, and then share one
    def slot(host: str, state: str, activity: str, *values: str) -> _Slot:
        defined = (pair for pair in zip(flags, values, strict=True) if pair[1] != slots.UNDEFINED)
        return _Slot(host, f"{state}/{activity}", tuple(defined))

    found, pilots = {}, {}
    of_pilots = ("SlotType", BACKGROUND_SLOT, "PoolgatePilot", "GLIDEIN_Entry_Name", PHASE)
    rows = slots.rows(look, "Name", *of_pilots, "Machine", "State", "Activity", *flags)
    for name, kind, behind, pilot, entry, phase, host, *rest in rows:
        found[name] = slot(host, *rest)
        if kind == "Partitionable" and phase != slots.UNDEFINED and behind != "true":
            pilots[pilot] = _Pilot(entry, host, phase)
    return found, pilots


def _changed(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _slot_changes(
    old: dict[str, _Slot], new: dict[str, _Slot], flags: list[str]
) -> Iterator[Record]:
    for name in _changed(old, new):
        before, after = old.get(name, _ABSENT), new.get(name, _ABSENT)
        where = {"slot": name, "host": after.host or before.host}
        if before.state != after.state:
            yield {"event": "slot", **where, "from": before.state, "to": after.state}
        for flag in flags if name in new else ():
            was, value = dict(before.flags).get(flag), dict(after.flags).get(flag)
            if was != value:
                yield {"event": "flag", **where, "flag": flag, "from": was, "to": value}


def _phase_changes(old: dict[str, _Pilot], new: dict[str, _Pilot]) -> Iterator[Record]:
    """A pilot that has left the pool is dead."""
    for name in _changed(old, new):
        pilot = new.get(name) or old[name]._replace(phase="dead")
        if (was := old[name].phase if name in old else None) != pilot.phase:
            where = {"pilot": name, "entry": pilot.entry, "host": pilot.host}
            yield {"event": "phase", **where, "from": was, "to": pilot.phase}
