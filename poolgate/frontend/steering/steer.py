"""Work out the verdicts, and make the snapshot ask for no more than they allow."""

import math
import time
from dataclasses import dataclass, field

from poolgate.condor.expressions import Attrs
from poolgate.frontend.matching import match
from poolgate.frontend.observe import LaneView, Observation
from poolgate.frontend.setup import Setup
from poolgate.frontend.snapshot import Entry
from poolgate.frontend.steering import feedback
from poolgate.frontend.steering.doors import Doors, LinkView
from poolgate.frontend.steering.external import read_demand
from poolgate.frontend.steering.link_control import LinkState
from poolgate.frontend.steering.usage import Usage, read_usage
from poolgate.policy.network import Feedback
from poolgate.startd_hooks.worker.verdict import DRAIN

_NO_JOB: Attrs = {"start": False}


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
        ours = [view.lane for view in views if view.health.state != "other frontend"]
        self._result.verdicts = {lane.name: {} for lane in ours}
        if not any(view.lane.is_steered for view in views):
            return self._result
        self._usage = read_usage(setup.pool)
        slots = [e.attrs if v.lane.is_steered else _NO_JOB for v, e in self._lanes()]
        self._rows = match([shape.attrs for shape in snapshot.shapes], slots, snapshot.match)
        for index, (view, entry) in enumerate(self._lanes()):
            if view.lane.is_steered and view.lane.name in self._result.verdicts:
                self._feed_back(view, entry, any(row >> index & 1 for row in self._rows))
        snapshot.slots = [
            slot for slot in snapshot.slots if slot.attrs.get("poolgatepilot") not in self._draining
        ]
        if links:
            doors = Doors(self._seen, self._rows, self._usage, self._draining, self._now)
            for name, link in links.items():
                state = setup.memory.links.setdefault(name, LinkState())
                self._result.links[name] = doors.decide(name, link, state, setup.memory.lanes)
            for lane, verdicts in self._result.verdicts.items():
                verdicts.update(doors.allowed[lane])
            doors.restrict_snapshot()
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
        sees_jobs = settings.sees_the_queue and not self._snapshot.unknown
        if sees_jobs:
            feedback.note_demand(state, readings, has_jobs, now)
        if settings.mode == "external":
            cores = read_demand(self._setup.folder, lane.name)
            state.target = math.ceil(cores / lane.entry.cpus)
            active = [name for name in readings if name not in state.draining]
            state.draining += feedback.least_suitable(active, readings, len(active) - state.target)
        else:
            feedback.regulate(state, settings, judged, now)
        if sees_jobs and not has_jobs:
            state.target = None  # pilots that idle for want of jobs say nothing of the next ones
        self._draining.update(state.draining)
        self._result.verdicts[lane.name] |= dict.fromkeys(state.draining, DRAIN)
        state.supply = view.health.pilots - len(state.draining)
        if state.target is not None:
            room = state.target - state.supply
            if not settings.sees_the_queue:
                entry.demand = room
            elif room < entry.cap:
                entry.cap, entry.limit = max(0, room), "feedback"
