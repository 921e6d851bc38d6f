"""From a snapshot to a plan. This is a pure function, and counts each job once.

A job goes to the first of: a free slot, a pilot on its way, a new pilot, a stalled pilot, and a
new pilot behind stalled ones. Priority pilots are planned apart, and come on top.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from poolgate.frontend.allocation import Allocation, Allocator, Demand, Owner, entries_where
from poolgate.frontend.matching import bits, match
from poolgate.frontend.packing import Bins, copies_that_fit
from poolgate.frontend.snapshot import Entry, Size, Snapshot


@dataclass
class EntryPlan:
    pilots: int = 0  # new ones, as granted
    wanted: int = 0
    limit: str | None = None  # what kept jobs that match this entry from getting a pilot
    jobs: dict[int, int] = field(default_factory=dict)  # shape -> its jobs in the new pilots
    users: dict[str | None, int] = field(default_factory=dict)  # new pilots; None is shared
    surplus: dict[str | None, int] = field(default_factory=dict)  # waiting pilots with no job


@dataclass
class Plan:
    entries: dict[str, EntryPlan]
    jobs: Counter[str]  # what became of the idle jobs, priority pilots aside

    def to_json(self) -> dict[str, Any]:
        entries = {
            name: vars(each)
            | {"granted": each.pilots}
            | {
                key: {u or "": n for u, n in getattr(each, key).items()}
                for key in ("users", "surplus")
            }
            for name, each in self.entries.items()
        }
        return {"entries": entries, "jobs": dict(self.jobs)}


class _NewPilots:
    """What the caps of entries, sites and the pool allow. Priority pilots have only their own."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.closed = 0  # entries that must wait for a later turn
        self._entries = snapshot.entries
        self._left: dict[object, int] = {e: entry.cap for e, entry in enumerate(self._entries)}
        self._left |= {("site", site): cap for site, cap in snapshot.site_caps.items()}
        self._left |= {} if snapshot.pool_cap is None else {"pool": snapshot.pool_cap}
        self._limits = [
            [e]
            + [
                key
                for key in (("site", entry.site), "pool")
                if key in self._left and not entry.priority
            ]
            for e, entry in enumerate(self._entries)
        ]

    def total(self, entry: int) -> int:
        return (
            0 if self.closed >> entry & 1 else min(map(self._left.__getitem__, self._limits[entry]))
        )

    def available(self, owner: Owner) -> int:
        return self.total(owner[0])

    def take(self, owner: Owner, pilots: int) -> None:
        for key in self._limits[owner[0]]:
            self._left[key] -= pilots

    def limit(self, entry: int) -> str:
        key = min(self._limits[entry], key=self._left.__getitem__)
        return self._entries[entry].limit if key == entry else "pool" if key == "pool" else "site"


class _WaitingPilots:
    def __init__(self, entries: Sequence[Entry], stalled: bool) -> None:
        self.left: Counter[Owner] = Counter()
        self._totals: Counter[int] = Counter()
        for index, entry in enumerate(entries):
            for waiting in entry.waiting:
                if waiting.stalled == stalled:
                    self.take((index, waiting.user), -waiting.count)

    def total(self, entry: int) -> int:
        return self._totals[entry]

    def available(self, owner: Owner) -> int:
        return self.left[owner]

    def take(self, owner: Owner, pilots: int) -> None:
        self.left[owner] -= pilots
        self._totals[owner[0]] -= pilots


def make_plan(snapshot: Snapshot) -> Plan:
    shapes, entries = snapshot.shapes, snapshot.entries
    sizes = [shape.size for shape in shapes]
    fitting = entries_where(entries, set(sizes), whole=False)
    matched = match([s.attrs for s in shapes], [e.attrs for e in entries], snapshot.match)
    rows = [row & fitting[size] for row, size in zip(matched, sizes, strict=True)]
    paused: dict[str | None, int] = defaultdict(int)
    for index, entry in enumerate(entries):
        for user in entry.paused:
            paused[user] |= 1 << index
    rows = [row & ~paused[shape.user] for row, shape in zip(rows, shapes, strict=True)]
    left = _after_free_slots(snapshot, sizes)
    plan = Plan({entry.name: EntryPlan() for entry in entries}, Counter())
    plan.jobs["idle"] = sum(shape.count for shape in shapes)
    plan.jobs["on_free_slots"] = plan.jobs["idle"] - sum(left)
    users = [shape.user for shape in shapes]
    for priority in (False, True):
        tier = sum(1 << e for e, entry in enumerate(entries) if entry.priority == priority)
        if tier or not priority:
            demand = Demand(sizes, users, [row & tier for row in rows], left.copy())
            outcome = _plan_tier(snapshot, demand, tier, plan)
            plan.jobs.update({} if priority else outcome)
    return plan


def _after_free_slots(snapshot: Snapshot, sizes: list[Size]) -> list[int]:
    left = [shape.count for shape in snapshot.shapes]
    if not snapshot.slots:
        return left
    rows = match([s.attrs for s in snapshot.shapes], [slot.attrs for slot in snapshot.slots])
    bins = Bins()
    whole = sum(1 << index for index, slot in enumerate(snapshot.slots) if slot.takes_one_job)
    rooms = [slot.size for slot in snapshot.slots]
    for index, room in enumerate(rooms):
        bins.add(index, room, not whole >> index & 1)
    for shape in sorted(range(len(left)), key=lambda s: (rows[s].bit_count(), -sizes[s][0])):
        fitting = (s for s in bits(rows[shape] & whole) if copies_that_fit(sizes[shape], rooms[s]))
        for index in islice(fitting, left[shape]):
            whole ^= 1 << index
            left[shape] -= 1
        left[shape] -= sum(jobs for _, jobs in bins.place(sizes[shape], left[shape], rows[shape]))
    return left


def _plan_tier(snapshot: Snapshot, demand: Demand, tier: int, plan: Plan) -> Counter[str]:
    entries = snapshot.entries
    outcome: Counter[str] = Counter()

    def allocate(stock: _NewPilots | _WaitingPilots, label: str) -> Allocation:
        before = sum(demand.left)
        result = Allocator(entries, demand, stock, snapshot.pilots_by_user).run()
        outcome[label] += before - sum(demand.left)
        return result

    # A stalled pilot keeps its place in the site's queue while any job could still use it.
    stalled_with_no_job = _WaitingPilots(entries, stalled=True)
    Allocator(entries, replace(demand, left=demand.left.copy()), stalled_with_no_job, {}).run()
    fresh, new = _WaitingPilots(entries, stalled=False), _NewPilots(snapshot)
    allocate(fresh, "on_waiting_pilots")
    blind = sum(1 << e for e, entry in enumerate(entries) if entry.demand is not None)
    new.closed = blind | sum(
        1 << e for e, entry in enumerate(entries) if any(w.stalled for w in entry.waiting)
    )
    granted = [allocate(new, "on_new_pilots")]
    if new.closed != blind:
        new.closed = blind
        allocate(_WaitingPilots(entries, stalled=True), "on_waiting_pilots")
        granted.append(allocate(new, "on_new_pilots"))

    plans = [plan.entries[entry.name] for entry in entries]
    for allocation in granted:
        for (entry, user), pilots in allocation.pilots.items():
            plans[entry].pilots += pilots
            plans[entry].wanted += pilots
            plans[entry].users[user] = plans[entry].users.get(user, 0) + pilots
        for entry, jobs in allocation.jobs.items():
            plans[entry].jobs = dict(jobs + Counter(plans[entry].jobs))
    for (entry, user), pilots in (fresh.left + stalled_with_no_job.left).items():
        if tier >> entry & 1:
            plans[entry].surplus[user] = pilots
    _note_unmet(entries, demand, new, plans)
    new.closed = 0
    for entry in bits(blind & tier):
        plans[entry] = plan.entries[entries[entry].name] = _by_demand(entries[entry], entry, new)
    outcome.update(no_entry=0, over_limits=0)
    for shape, count, row in zip(snapshot.shapes, demand.left, demand.rows, strict=True):
        if count:
            reason = "waiting_for_a_link" if shape.waits_for_link else "no_entry"
            outcome["over_limits" if row else reason] += count
    return outcome


def _by_demand(entry: Entry, index: int, new: _NewPilots) -> EntryPlan:
    demand = entry.demand or 0
    pilots = max(0, min(demand, new.total(index)))
    new.take((index, None), pilots)
    limit = new.limit(index) if pilots < demand else None
    users: dict[str | None, int] = {None: pilots} if pilots else {}
    return EntryPlan(
        pilots, max(0, demand), limit, {}, users, {None: -demand} if demand < 0 else {}
    )


def _note_unmet(
    entries: Sequence[Entry], demand: Demand, new: _NewPilots, plans: list[EntryPlan]
) -> None:
    """Every entry of a job that is left names its limit, but only one wants a pilot for it."""
    limited = 0
    pilots: dict[Owner, float] = defaultdict(float)
    for shape, (count, row) in enumerate(zip(demand.left, demand.rows, strict=True)):
        if count and row:
            limited |= row
            start = shape % row.bit_length()  # spreads the shapes over their entries
            entry = start + next(bits(row >> start))
            owner = (entry, None if entries[entry].shared else demand.users[shape])
            pilots[owner] += count / copies_that_fit(demand.sizes[shape], entries[entry].size)
    for (entry, _), wanted in pilots.items():
        plans[entry].wanted += math.ceil(wanted - 1e-9)
    for entry in bits(limited):
        plans[entry].limit = new.limit(entry)
