"""Carry out a plan. Each step is safe to repeat, and to stop at."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.batches import discard_batches, prepare_batch
from poolgate.frontend.demand import THREADS
from poolgate.frontend.health import record_failure
from poolgate.frontend.matching import match
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.observe import LaneView, Observation
from poolgate.frontend.plan import EntryPlan, Plan
from poolgate.frontend.setup import Setup
from poolgate.memo import Memo
from poolgate.site_lists.people import People, stored_people

log = logging.getLogger(__name__)

_LEFT_ALONE = ("unknown", "other frontend")


class Actor:
    def __init__(self, setup: Setup, seen: Observation, plan: Plan) -> None:
        self._setup, self._seen, self._plan = setup, seen, plan
        self._sent: list[str] = []

    def act(self) -> None:
        setup = self._setup
        setup.memory.write(setup.folder)  # new lanes, before they have pilots to clear up
        views = [view for view in self._seen.lanes if view.health.state not in _LEFT_ALONE]
        # Withdrawals first, straight after a fresh look at who has joined.
        surplus = [self._surplus(view, self._plan.entries[view.lane.name]) for view in views]
        joined = setup.pool.joined_pilots() if any(surplus) else set()
        unjoined = [[name for name in names if name not in joined] for names in surplus]
        sending = [view for view in views if self._plan.entries[view.lane.name].pilots]
        people = stored_people(setup.policy, setup.host.knob("UID_DOMAIN")) if sending else None
        with ThreadPoolExecutor(THREADS) as threads:
            list(threads.map(self._clear, views, unjoined))
            list(threads.map(lambda view: self._send(view, people), sending))
        memo = Memo()
        for view in sending:
            self._confirm(view.memory, memo)
        self._clear_former_entries(memo)
        setup.memory.write(setup.folder)
        lanes = setup.memory.lanes
        names = [name for each in lanes for name in (*each.unseen, *(p.name for p in each.pilots))]
        if len(views) == len(self._seen.lanes):  # otherwise there may be pilots that we do not know
            discard_batches(setup.folder, names + self._sent)

    def _surplus(self, view: LaneView, plan: EntryPlan) -> list[str]:
        """Queued pilots that have had no job for two cycles, newest first."""
        memory, chosen = view.memory, list(view.health.to_withdraw)
        before = memory.surplus
        # A schedd that did not answer may have the jobs.
        memory.surplus = (
            {} if self._seen.snapshot.unknown else {u or "": n for u, n in plan.surplus.items()}
        )
        queued = [p for p in memory.pilots if p.state == "queued" and p.name not in memory.joined]
        for user, count in memory.surplus.items():
            theirs = sorted((p for p in queued if (p.user or "") == user), key=lambda p: -p.since)
            chosen += [pilot.name for pilot in theirs[: min(count, before.get(user, 0))]]
        return chosen

    def _clear(self, view: LaneView, to_withdraw: list[str]) -> None:
        backend, name = self._setup.backend(view.memory), view.lane.name
        try:
            if to_withdraw:
                backend.withdraw(to_withdraw)
                log.info("%s: withdrew %d queued pilot(s)", name, len(to_withdraw))
            if view.health.to_remove:
                backend.remove(view.health.to_remove)
        except (PoolgateError, OSError) as error:
            log.warning("%s: cannot remove pilots: %s", name, error)

    def _send(self, view: LaneView, people: People | None) -> None:
        assert people is not None
        setup, lane, memory = self._setup, view.lane, view.memory
        backend = setup.backend(memory)
        try:
            for user, count in self._plan.entries[lane.name].users.items():
                serves = [user] if user else self._served_by(view) if lane.is_restricted else None
                batch = prepare_batch(
                    setup, people, lane, user, count, serves, not backend.withdraws_safely
                )
                self._sent += batch.names  # even after an error, they may be in the queue
                backend.submit(batch)
                memory.unseen |= dict.fromkeys(batch.names, time.time())
                log.info("%s: sent %d pilot(s) for %s", lane.name, count, user or "anyone")
        except (PoolgateError, OSError) as error:
            record_failure(memory, setup.frontend, time.time(), on_one_line(error))
            log.warning("%s: cannot send pilots: %s", lane.name, memory.failure)

    def _served_by(self, view: LaneView) -> list[str]:
        """A shared pilot cannot check a list or a group, so it is told who passed our check."""
        snapshot = self._seen.snapshot
        jobs = [shape.attrs for shape in snapshot.shapes]
        rows = match(jobs, [view.lane.expected_slot()], snapshot.match)
        return sorted(
            {s.user for s, row in zip(snapshot.shapes, rows, strict=True) if row and s.user}
        )

    def _confirm(self, memory: LaneMemory, memo: Memo) -> None:
        """Pilots that the queue does not show go on counting against the limits."""
        try:
            listed = self._setup.backend(memory, memo).pilots()
        except PoolgateError, OSError:
            return
        for pilot in listed:
            # Those that have ended are left for the next cycle to judge.
            if memory.unseen.pop(pilot.name, None) and not pilot.has_ended:
                memory.pilots.append(pilot)
        if memory.unseen:
            log.warning(
                "%s: %d pilot(s) were sent, but are not in the queue",
                memory.lane,
                len(memory.unseen),
            )

    def _clear_former_entries(self, memo: Memo) -> None:
        """Their running pilots finish, and the rest go."""
        memory = self._setup.memory
        current = [view.memory for view in self._seen.lanes]
        for former in [each for each in memory.lanes if not any(each is c for c in current)]:
            try:
                backend = self._setup.backend(former, memo)
                former.pilots = backend.pilots()
                # The same queue may now serve the entry under other settings.
                if any(
                    c.lane == former.lane
                    and {p.name for p in c.pilots} >= {p.name for p in former.pilots}
                    for c in current
                ):
                    former.pilots = []
                queued = {p.name for p in former.pilots if p.state == "queued"}
                if queued and (unjoined := sorted(queued - self._setup.pool.joined_pilots())):
                    backend.withdraw(unjoined)
                    log.info("%s: withdrew %d former pilot(s)", former.lane, len(unjoined))
                backend.remove([p.name for p in former.pilots if p.has_ended])
            except (PoolgateError, OSError, ValueError) as error:
                log.warning("%s: cannot clear this former entry: %s", former.lane, error)
            else:
                if not former.pilots:
                    memory.lanes.remove(former)
