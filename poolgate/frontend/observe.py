"""Look at the pilots, the pool and the jobs, and make a snapshot. Nothing is changed."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from poolgate.condor.syntax import references
from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.backends.interface import Pilot
from poolgate.frontend.batches import last_words
from poolgate.frontend.credentials import credential_problem
from poolgate.frontend.demand import THREADS, asked_of_jobs, read_schedds
from poolgate.frontend.downtimes import read_downtimes
from poolgate.frontend.health import Assessor, Health
from poolgate.frontend.lanes import PRIORITY_SUFFIX, Lane
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.setup import Setup
from poolgate.frontend.snapshot import Entry, Shape, Slot, Snapshot
from poolgate.frontend.switches import Switches, read_switches
from poolgate.memo import Memo


@dataclass
class LaneView:
    lane: Lane
    memory: LaneMemory
    health: Health


@dataclass
class Observation:
    snapshot: Snapshot
    lanes: list[LaneView]


def observe(setup: Setup, ceded: dict[str, str]) -> Observation:
    """`ceded` gives the frontend that has each entry that we do not.

    Pilots come first and jobs last. Whatever moves on meanwhile is then counted as supply twice
    and not as demand twice, so a pilot may be a cycle late but is not asked for in vain.
    """
    frontend, pool = setup.frontend, setup.pool
    memo, lanes = Memo(), setup.lanes()
    memories = [setup.memory_of(lane) for lane in lanes]
    with ThreadPoolExecutor(THREADS) as threads:
        listed = list(threads.map(lambda each: _list_pilots(setup, each, memo), memories))
    joined = pool.joined_pilots()
    slots = pool.free_slots()
    assessor = Assessor(frontend, joined, pool.started(), time.time())
    downtimes, switches = read_downtimes(setup.policy), read_switches(setup.policy)
    views = []
    for lane, memory, pilots in zip(lanes, memories, listed, strict=True):
        known = memory.pilots if isinstance(pilots, str) else pilots
        health = assessor.assess(lane, memory, known)
        if isinstance(pilots, str):  # what was on its way may still be
            health.state, health.detail, health.cap, health.limit = "unknown", pilots, 0, "unknown"
            health.to_remove, health.to_withdraw = [], []
        elif problem := credential_problem(lane.credential):
            health.close(*problem)
        if not switches.get(lane.entry_name, Switches()).foreground:
            health.close("switched off", "")
        for downtime in sorted((d for d in downtimes if d.covers(lane)), key=lambda d: d.drain_by):
            health.close("draining" if downtime.drain_by else "downtime", downtime.reason)
            if downtime.drain_by and not isinstance(pilots, str):
                health.to_withdraw = [pilot.name for pilot in pilots if pilot.state == "queued"]
        if lane.entry_name in ceded:
            health.close("other frontend", ceded[lane.entry_name])
        views.append(LaneView(lane, memory, health))
    entries = [_entry(view) for view in views]
    is_blind = all(lane.entry.is_blind for lane in lanes)
    shapes, unknown = ([], []) if is_blind else _read_demand(setup, entries, slots)
    by_site = _pilots_by_site(setup, views)
    users = Counter(p.user for v in views for p in v.memory.pilots if p.user and not p.has_ended)
    snapshot = Snapshot(
        shapes,
        entries,
        frontend.match or "true",
        slots,
        {site: max(0, cap - by_site[site]) for site, cap in frontend.max_pilots_per_site.items()},
        None if frontend.max_pilots is None else max(0, frontend.max_pilots - by_site.total()),
        dict(users),
        unknown,
    )
    return Observation(snapshot, views)


def _pilots_by_site(setup: Setup, views: list[LaneView]) -> Counter[str]:
    """Ordinary pilots, with those that still run from an entry's former settings."""
    by_site: Counter[str] = Counter()
    for view in views:
        by_site[view.lane.entry.site] += 0 if view.lane.is_priority else view.health.pilots
    counted = {pilot.name for view in views for pilot in view.memory.pilots}
    for memory in setup.memory.lanes:
        if not memory.lane.endswith(PRIORITY_SUFFIX):
            former = [p for p in memory.pilots if p.name not in counted and not p.has_ended]
            by_site[memory.site] += len(former)
    return by_site


def _list_pilots(setup: Setup, memory: LaneMemory, memo: Memo) -> list[Pilot] | str:
    try:
        pilots = setup.backend(memory, memo).pilots()
    except (PoolgateError, OSError) as error:
        return on_one_line(error)
    for pilot in pilots:
        if pilot.exit_status and not pilot.detail:
            pilot.detail = last_words(setup.folder, pilot.name)
    return pilots


def _entry(view: LaneView) -> Entry:
    lane, health = view.lane, view.health
    return Entry(
        lane.name,
        lane.expected_slot(),
        health.cap,
        health.limit,
        lane.entry.site,
        lane.entry.shared,
        lane.is_priority,
        health.waiting,
        sorted(view.memory.paused),
    )


def _read_demand(
    setup: Setup, entries: list[Entry], slots: list[Slot]
) -> tuple[list[Shape], list[str]]:
    frontend, submitters = setup.frontend, setup.submitters()
    names = submitters.names | references(frontend.match or "true").mine
    names |= asked_of_jobs(e.attrs for e in entries) | asked_of_jobs(s.attrs for s in slots)
    shapes, unknown = read_schedds(setup.host, setup.schedds(), frontend.jobs or "true", names)
    return [shape for shape in map(submitters.identify, shapes) if shape], unknown
