"""Changes of slots and pilots, cores by group, and power, as JSON lines."""

from collections.abc import Iterator
from pathlib import Path

from poolgate.files import make_folder
from poolgate.monitor.power import read_power
from poolgate.monitor.sources import slots
from poolgate.monitor.sources.look import Look
from poolgate.startd_hooks.worker import json_lines
from poolgate.startd_hooks.worker.clauses import BACKGROUND_SLOT, PHASE

Record = dict[str, object]
Row = dict[str, str]


class Events:
    """The first look reports every slot, as coming from nothing."""

    def __init__(self) -> None:
        self._slots: dict[str, Row] = {}
        self._pilots: dict[str, Row] = {}

    def write(self, look: Look, folder: Path) -> None:
        if look.slot_rows is None:  # a collector that is down says nothing of its slots
            return
        settings, names = look.policy.monitor, slots.columns(look.policy, for_events=True)
        rows = [dict(zip(names, row, strict=True)) for row in look.slot_rows]
        now = {row["Name"]: row for row in rows}
        pilots = {
            row["PoolgatePilot"]: row
            for row in rows
            if row["SlotType"] == "Partitionable"
            and row[PHASE] != slots.UNDEFINED
            and row[BACKGROUND_SLOT] != "true"
        }
        groups = (look.report.cores_by_group or {}).items()
        records = [
            *_slot_changes(self._slots, now, settings.flags),
            *_phase_changes(self._pilots, pilots),
            *({"event": "cores", "group": group, "cores": cores} for group, cores in groups),
        ]
        make_folder(folder)
        json_lines.append(folder / "pool.jsonl", records)
        self._slots, self._pilots = now, pilots  # only now, so that a full disk loses no change

    def write_power(self, look: Look, folder: Path) -> None:
        hosts = {row["Machine"] for row in self._slots.values()}
        json_lines.append(folder / "power.jsonl", read_power(look.policy.monitor, hosts, look.host))


def _slot_changes(old: dict[str, Row], new: dict[str, Row], flags: list[str]) -> Iterator[Record]:
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name, {}), new.get(name, {})
        where = {"slot": name, "host": (after or before)["Machine"]}
        was, state = (f"{r['State']}/{r['Activity']}" if r else None for r in (before, after))
        if was != state:
            yield {"event": "slot", **where, "from": was, "to": state}
        for flag in flags if after else ():
            values = [None if (v := r.get(flag)) == slots.UNDEFINED else v for r in (before, after)]
            if values[0] != values[1]:
                yield {"event": "flag", **where, "flag": flag, "from": values[0], "to": values[1]}


def _phase_changes(old: dict[str, Row], new: dict[str, Row]) -> Iterator[Record]:
    """A pilot that has left the pool is dead."""
    for name in sorted(old.keys() | new.keys()):
        row = new.get(name) or old[name]
        was, phase = old.get(name, {}).get(PHASE), new.get(name, {}).get(PHASE, "dead")
        if was != phase:
            where = {"pilot": name, "entry": row["GLIDEIN_Entry_Name"], "host": row["Machine"]}
            yield {"event": "phase", **where, "from": was, "to": phase}
