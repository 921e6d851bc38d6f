"""Which pilots on each link may start I/O jobs, and which idle jobs the plan may count for it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from poolgate.condor.expressions import Attrs, Expr, source_of
from poolgate.frontend.lanes import OPEN_DOOR
from poolgate.frontend.matching import bits, match
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.observe import Observation
from poolgate.frontend.packing import copies_that_fit
from poolgate.frontend.snapshot import Shape
from poolgate.frontend.steering.link_control import LinkState, regulate
from poolgate.frontend.steering.link_shares import OnLink, Owner, share
from poolgate.frontend.steering.usage import Usage
from poolgate.policy.network import Link
from poolgate.startd_hooks.worker.clauses import IS_CPU, LINK, TAG

TURN = 12  # times a link's `settle`, until its leftover places go to other users and pilots
_PASS = "poolgatepass"


@dataclass
class LinkView:
    limit: int
    running: int
    waiting: int  # idle I/O jobs that it has no place for
    efficiency: float | None
    fed_efficiency: float | None


class Doors:
    def __init__(
        self,
        seen: Observation,
        rows: Sequence[int],
        usage: Mapping[str, Usage],
        draining: Collection[str],
        now: float,
    ) -> None:
        """`rows` are the lanes that each shape matches."""
        self._views, self._snapshot, self._usage, self._now = seen.lanes, seen.snapshot, usage, now
        shapes = self._snapshot.shapes
        self._io_rows = {
            s: row for s, row in enumerate(rows) if shapes[s].attrs.get(TAG.lower()) != "cpu"
        }
        self._lane_of = {  # for the pilots that get verdicts, and take jobs
            pilot.name: index
            for index, view in enumerate(self._views)
            for pilot in view.memory.pilots
            if pilot.name in usage and pilot.name not in draining and view.lane.entry.link
        }
        self._is_blind = all(view.lane.entry.is_blind for view in self._views)
        self._passed: list[Shape] = []
        self.allowed: dict[str, dict[str, int]] = defaultdict(dict)  # by lane, then pilot

    def decide(
        self, name: str, link: Link, state: LinkState, memories: Sequence[LaneMemory]
    ) -> LinkView:
        """`memories` has those of entries' former settings too, whose pilots load the link."""
        joined = [p for m in memories if m.link == name for p in m.pilots if p.name in self._usage]
        jobs = [job for pilot in joined for job in self._usage[pilot.name].io_jobs]
        regulate(state, link, jobs, self._now)

        lanes = sum(1 << e for e, view in enumerate(self._views) if view.lane.entry.link == name)
        # Whose jobs a shared pilot runs is the negotiator's affair.
        is_shared = any(self._views[e].lane.entry.shared for e in bits(lanes))
        shapes = self._snapshot.shapes
        matching = {s: row & lanes for s, row in self._io_rows.items() if row & lanes}
        room, fitting = self._room(name, list(matching))
        reach = self._lanes_by_user(lanes)
        asking = [s for s, row in matching.items() if row & (reach[shapes[s].user] | reach[None])]
        asking.sort(key=lambda s: (s not in fitting, (self._io_rows[s] & ~lanes).bit_count()))
        idle: Counter[Owner] = Counter({None: state.limit} if self._is_blind else {})
        wanted: dict[Owner, int] = defaultdict(int)  # lanes, by the user that a pilot serves
        for s in asking:
            idle[None if is_shared else shapes[s].user] += shapes[s].count
            for user in (shapes[s].user, None):
                wanted[user] |= matching[s]
        pilots = [
            self._on_link(p.name, None if is_shared else p.user, room[p.name], wanted[p.user])
            for p in joined
        ]
        shares = share(state.limit, pilots, idle, int(self._now // (TURN * link.settle)))

        state.reserved = shares.reserved
        for pilot_name, count in shares.allowed.items():
            self.allowed[self._views[self._lane_of[pilot_name]].lane.name][pilot_name] = count
        passes = Counter(shares.passes)
        for shape in (shapes[s] for s in asking):
            owner = None if is_shared else shape.user
            passes[owner] -= self._give_passes(shape, name, passes[owner])
        for s in matching:
            shapes[s].waits_for_link = True
        efficiency = state.efficiency if jobs and state.load else None
        waiting = sum(shapes[s].count for s in matching)
        return LinkView(state.limit, len(jobs), waiting, efficiency, state.fed_efficiency or None)

    def _on_link(self, pilot: str, owner: Owner, room: int, wanted_lanes: int) -> OnLink:
        usage, lane = self._usage[pilot], self._lane_of.get(pilot)
        if lane is None or self._views[lane].lane.entry.accepts == "cpu":
            return OnLink(pilot, owner, len(usage.io_jobs), 0, is_open=False)
        if self._is_blind:
            return OnLink(pilot, owner, len(usage.io_jobs), usage.free[0])
        is_open = bool(wanted_lanes >> lane & 1 or usage.io_jobs)
        return OnLink(pilot, owner, len(usage.io_jobs), room, is_open)

    def restrict_snapshot(self) -> None:
        """A slot's own door is as of the last verdict. The passes stand for the next."""
        snapshot = self._snapshot
        for shape in snapshot.shapes:
            shape.attrs = shape.attrs | {_PASS: ""}
        snapshot.shapes += self._passed
        for entry in snapshot.entries:
            entry.attrs = _for_passes_only(entry.attrs)
        for slot in snapshot.slots:
            if slot.attrs.get("poolgatepilot") in self._lane_of:
                slot.attrs = _for_passes_only(slot.attrs | OPEN_DOOR)

    def _room(self, link: str, indexes: list[int]) -> tuple[Counter[str], set[int]]:
        """How many of their jobs each pilot could start now, and the shapes that fit one."""
        shapes = self._snapshot.shapes
        slots = [slot for slot in self._snapshot.slots if slot.attrs.get(LINK.lower()) == link]
        rows = match([shapes[s].attrs for s in indexes], [s.attrs | OPEN_DOOR for s in slots])
        sizes = [slot.size for slot in slots]
        most, fitting = [0] * len(slots), set()
        for s, row in zip(indexes, rows, strict=True):
            size, left = shapes[s].size, shapes[s].count
            for index in bits(row):
                if copies := min(left, copies_that_fit(size, sizes[index])):
                    fitting.add(s)
                    most[index] = max(most[index], copies)
        room: Counter[str] = Counter()
        for slot, count in zip(slots, most, strict=True):
            room[str(slot.attrs.get("poolgatepilot"))] += count
        return room, fitting

    def _lanes_by_user(self, lanes: int) -> dict[Owner, int]:
        """Where each has a pilot or can get one; under None, where anyone has or can."""
        snapshot, found = self._snapshot, defaultdict[Owner, int](int)
        users = {shape.user for shape in snapshot.shapes}
        for index in bits(lanes):
            entry, view = snapshot.entries[index], self._views[index]
            caps = (
                ()
                if entry.priority
                else (snapshot.site_caps.get(entry.site or ""), snapshot.pool_cap)
            )
            served = {pilot.user for pilot in view.memory.pilots if pilot.name in self._lane_of}
            served |= {
                waiting.user for waiting in entry.waiting if entry.cap or not waiting.stalled
            }
            if entry.cap and 0 not in caps and entry.demand is None:
                served |= users.difference(entry.paused)
            for user in served:
                found[user] |= 1 << index
        return found

    def _give_passes(self, shape: Shape, link: str, most: int) -> int:
        """Jobs with a pass become a shape of their own."""
        if count := min(shape.count, most):
            shape.count -= count
            self._passed.append(Shape(shape.attrs | {_PASS: link}, count, shape.user))
        return count


def _for_passes_only(machine: Attrs) -> Attrs:
    if LINK.lower() not in machine:
        return machine
    start = f"({source_of(machine['start'])}) && ({IS_CPU} || TARGET.{_PASS} =?= MY.{LINK})"
    return machine | {"start": Expr(start)}
