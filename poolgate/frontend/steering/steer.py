"""Work out the verdicts, and make the snapshot ask for no more than they allow."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from poolgate.condor.expressions import Attrs, Expr, source_of
from poolgate.frontend.lanes import OPEN_DOOR
from poolgate.frontend.matching import match
from poolgate.frontend.observe import LaneView, Observation
from poolgate.frontend.setup import Setup
from poolgate.frontend.snapshot import Entry, Shape
from poolgate.frontend.steering import feedback, link_control
from poolgate.frontend.steering.external import read_demand
from poolgate.frontend.steering.link_shares import OnLink, Owner, share
from poolgate.frontend.steering.usage import Usage, read_usage
from poolgate.policy.network import Feedback, Link
from poolgate.startd_hooks.worker.clauses import IS_CPU, LINK, TAG
from poolgate.startd_hooks.worker.verdict import DRAIN

TURN = 12  # times a link's `settle`, until its leftover places go to other users and pilots
_NO_JOB: Attrs = {"start": False}
_PASS = "poolgatepass"


@dataclass
class LinkView:
    limit: int
    running: int
    waiting: int  # idle I/O jobs that it has no place for
    efficiency: float | None
    fed_efficiency: float | None


@dataclass
class Steering:
    verdicts: dict[str, dict[str, int]] = field(default_factory=dict)  # by lane, then pilot
    links: dict[str, LinkView] = field(default_factory=dict)
    readings: dict[str, dict[str, feedback.Reading]] = field(default_factory=dict)  # as verdicts


class Steerer:
    """Changes the snapshot, and the controllers' state in the setup's memory."""

    def __init__(self, setup: Setup, seen: Observation) -> None:
        self._setup, self._seen, self._snapshot = setup, seen, seen.snapshot
        self._now, self._result = time.time(), Steering()
        self._usage: dict[str, Usage] = {}
        self._rows: list[int] = []
        self._draining: set[str] = set()

    def steer(self) -> Steering:
        setup, snapshot, views = self._setup, self._snapshot, self._seen.lanes
        links = setup.frontend.links
        setup.memory.links = {n: s for n, s in setup.memory.links.items() if n in links}
        if not any(view.lane.is_steered for view in views):
            return self._result
        self._usage = read_usage(setup.pool)
        slots = [e.attrs if v.lane.is_steered else _NO_JOB for v, e in self._lanes()]
        self._rows = match([shape.attrs for shape in snapshot.shapes], slots, snapshot.match)
        for index, (view, entry) in enumerate(self._lanes()):
            if view.lane.is_steered and view.health.state != "other frontend":
                self._result.verdicts[view.lane.name] = {}
                self._feed_back(view, entry, any(row >> index & 1 for row in self._rows))
        snapshot.slots = [
            slot for slot in snapshot.slots if slot.attrs.get("poolgatepilot") not in self._draining
        ]
        if links:
            snapshot.shapes = [replace(s, attrs=s.attrs | {_PASS: ""}) for s in snapshot.shapes]
            for name, link in links.items():
                self._open_link(name, link)
            for each in (*snapshot.entries, *snapshot.slots):
                each.attrs = _for_passes_only(each.attrs)  # type: ignore[attr-defined]
        return self._result

    def _lanes(self) -> list[tuple[LaneView, Entry]]:
        return list(zip(self._seen.lanes, self._snapshot.entries, strict=True))

    def _feed_back(self, view: LaneView, entry: Entry, has_jobs: bool) -> None:
        lane, state, now = view.lane, view.memory.feedback, self._now
        settings = lane.entry.feedback or Feedback()
        readings = self._result.readings[lane.name] = {
            p.name: feedback.read_pilot(
                self._usage[p.name], settings.resources, settings.settle / 2
            )
            for p in view.memory.pilots
            if p.name in self._usage and not p.has_ended
        }
        judged = feedback.follow(state, settings, readings, now)
        if not lane.entry.feedback:
            return
        if settings.mode == "external":
            cores = read_demand(self._setup.folder, lane.name)
            state.target = math.ceil(cores / lane.entry.cpus)
            active = [name for name in readings if name not in state.draining]
            state.draining += feedback.least_suitable(active, readings, len(active) - state.target)
        else:
            feedback.regulate(state, settings, judged, now)
        if settings.sees_the_queue and not has_jobs and not self._snapshot.unknown:
            state.target = None  # pilots that idle for want of jobs say nothing of the next ones
        self._draining.update(state.draining)
        self._result.verdicts[lane.name] |= dict.fromkeys(state.draining, DRAIN)
        if state.target is not None:
            room = state.target - (view.health.pilots - len(state.draining))
            if not settings.sees_the_queue:
                entry.demand = room
            elif room < entry.cap:
                entry.cap, entry.limit = max(0, room), "feedback"

    def _open_link(self, name: str, link: Link) -> None:
        views = [view for view in self._seen.lanes if view.lane.entry.link == name]
        state = self._setup.memory.links.setdefault(name, link_control.LinkState())
        lane_of = {pilot.name: view.lane for view in views for pilot in view.memory.pilots}
        pilots, jobs = [], []
        # Pilots of an entry's former settings still load the link.
        for memory in (each for each in self._setup.memory.lanes if each.link == name):
            for pilot in memory.pilots:
                if usage := self._usage.get(pilot.name):
                    lane = lane_of.get(pilot.name)
                    is_open = (
                        bool(lane and lane.entry.accepts == "all")
                        and pilot.name not in self._draining
                    )
                    pilots.append(
                        OnLink(pilot.name, pilot.user, len(usage.io_jobs), usage.free[0], is_open)
                    )
                    jobs += usage.io_jobs
        link_control.regulate(state, link, jobs, self._now)
        owners = self._idle_io_jobs(name)
        idle: Counter[Owner] = Counter()
        for index, owner in owners.items():
            idle[owner] += self._snapshot.shapes[index].count
        if any(view.lane.entry.is_blind for view in views):
            idle[None] += state.limit
        shares = share(state.limit, pilots, idle, int(self._now // (TURN * link.settle)))
        for pilot_name, allowed in shares.allowed.items():
            self._result.verdicts.get(lane_of[pilot_name].name, {})[pilot_name] = allowed
        waiting = self._give_passes(name, owners, defaultdict(int, shares.passes))
        self._result.links[name] = LinkView(
            state.limit,
            len(jobs),
            waiting,
            state.efficiency if jobs and state.load else None,
            state.fed_efficiency or None,
        )

    def _idle_io_jobs(self, link: str) -> dict[int, Owner]:
        """The shapes that could use the link, those with least choice first."""
        lanes = [view.lane.entry for view in self._seen.lanes]
        on_link = sum(1 << index for index, entry in enumerate(lanes) if entry.link == link)
        shared = on_link & sum(1 << index for index, entry in enumerate(lanes) if entry.shared)
        shapes, rows = self._snapshot.shapes, self._rows
        found = [
            index
            for index, row in enumerate(rows)
            if row & on_link and shapes[index].attrs.get(TAG.lower()) != "cpu"
        ]
        found.sort(key=lambda index: (rows[index] & ~on_link).bit_count())
        return {index: None if rows[index] & shared else shapes[index].user for index in found}

    def _give_passes(self, link: str, owners: dict[int, Owner], passes: dict[Owner, int]) -> int:
        """Jobs with a pass become shapes of their own. Returns how many have none."""
        shapes: list[Shape] = self._snapshot.shapes
        for index, owner in owners.items():
            shape = shapes[index]
            if count := min(shape.count, passes[owner]):
                passes[owner] -= count
                shape.count -= count
                shapes.append(Shape(shape.attrs | {_PASS: link}, count, shape.user))
            shape.waits_for_link = True
        return sum(shapes[index].count for index in owners)


def _for_passes_only(machine: Attrs) -> Attrs:
    """A slot's own door is as of the last verdict. The passes stand for the next."""
    if LINK.lower() not in machine:
        return machine
    start = f"({source_of(machine['start'])}) && ({IS_CPU} || TARGET.{_PASS} =?= MY.{LINK})"
    return machine | OPEN_DOOR | {"start": Expr(start)}
