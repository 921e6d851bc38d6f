"""From a lane's pilots to its state: back-off, what is on its way, and what to clear away."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from poolgate.frontend.backends.interface import Pilot
from poolgate.frontend.lanes import Lane
from poolgate.frontend.memory import LaneMemory
from poolgate.frontend.snapshot import Waiting
from poolgate.policy.frontend import Frontend
from poolgate.site_lists.store import format_time
from poolgate.startd_hooks.worker import spec

MAX_BACK_OFF = 3600
_EXITS = {
    spec.REFUSED: "a pilot refused to start, as with a bad USER_DN",
    spec.RAN_NOTHING: "a pilot never joined the pool",
    spec.BLACK_HOLE: "a pilot ate jobs too fast",
}


@dataclass
class Health:
    state: str = "ok"
    detail: str = ""
    pilots: int = 0  # that count against limits
    cap: int = 0
    limit: str = "max_pilots"
    waiting: list[Waiting] = field(default_factory=list)
    to_remove: list[str] = field(default_factory=list)
    to_withdraw: list[str] = field(default_factory=list)

    def close(self, state: str, detail: str) -> None:
        """No new pilots, and jobs need not count on those that wait here."""
        self.state, self.detail, self.cap, self.limit = state, detail, 0, state
        for waiting in self.waiting:
            waiting.stalled = True


@dataclass
class Assessor:
    frontend: Frontend
    joined: Collection[str]
    collector_started: float | None
    now: float

    def assess(self, lane: Lane, memory: LaneMemory, pilots: list[Pilot]) -> Health:
        """Also updates `memory`."""
        entry, health = lane.entry, Health()
        live = [pilot for pilot in pilots if not pilot.has_ended]
        lost = self._lost(memory, live, entry.suspendable or 0)
        self._learn(memory, pilots, lost)
        health.to_remove = [pilot.name for pilot in pilots if pilot.has_ended] + lost
        # One that started now would have a token that has expired, or does before its end.
        too_old = self.now - max(
            self.frontend.token_lifetime - entry.longest_life, entry.queue_time
        )
        health.to_withdraw = [p.name for p in live if p.state == "queued" and p.since < too_old]
        coming = [p for p in live if p.name not in self.joined and p.state != "leaving"]
        if entry.suspendable:  # jobs should not wait for one that is frozen
            coming = [p for p in coming if p.name not in memory.joined]
        # A pilot that is running with no slot may be one that a restarted collector has forgotten.
        stalled = {
            p.name for p in coming if p.state == "queued" and p.since < self.now - entry.patience
        }
        counts = Counter((p.user, p.name in stalled) for p in coming if p.name not in lost)
        health.waiting = [Waiting(count, *key) for key, count in counts.items()]
        health.pilots = len(live) + len(memory.unseen)
        caps = {
            "max_pilots": lane.max_pilots - health.pilots,
            "max_waiting_pilots": entry.max_waiting_pilots - len(coming) - len(memory.unseen),
        }
        if memory.failures:
            probes = [pilot for pilot in coming if pilot.since >= int(memory.retry_at)]
            caps["probing"] = 1 - len(probes)
            health.state, health.detail = "probing", memory.failure
        health.limit = min(caps, key=caps.__getitem__)
        health.cap = max(0, caps[health.limit])
        if memory.paused and not health.detail:
            health.detail = f"paused for short jobs: {', '.join(sorted(memory.paused))}"
        if any(pilot.is_unreachable for pilot in live):
            remedy = "if it is up, check the backend's `ce` and `schedd`"
            health.close("unreachable", f"HTCondor has lost touch with the CE; {remedy}")
        elif self.now < memory.retry_at:
            health.close("back-off", f"until {format_time(memory.retry_at)}: {memory.failure}")
        return health

    def _lost(self, memory: LaneMemory, live: list[Pilot], suspension: int) -> list[str]:
        """Pilots that have run with no slot for too long."""
        missing = [p for p in live if p.state == "running" and p.name not in self.joined]
        memory.missing_since = {p.name: memory.missing_since.get(p.name, self.now) for p in missing}
        if self.collector_started is None:
            return []
        deadline = self.now - self.frontend.join_timeout
        return [
            name
            for name, since in memory.missing_since.items()
            if max(since + suspension * (name in memory.joined), self.collector_started) < deadline
        ]

    def _pause_users(self, memory: LaneMemory, ended: list[Pilot]) -> list[Pilot]:
        """Short jobs may be one user's doing, but two users' are the site's. The pilots that
        count against the site."""
        memory.paused = {user: end for user, end in memory.paused.items() if end > self.now}
        hasty = [p for p in ended if p.user and p.exit_status == spec.BLACK_HOLE]
        memory.paused |= {str(p.user): self.now + self.frontend.back_off for p in hasty}
        return ended if len(memory.paused) > 1 else [p for p in ended if p not in hasty]

    def _learn(self, memory: LaneMemory, pilots: list[Pilot], lost: list[str]) -> None:
        known = {pilot.name for pilot in memory.pilots if pilot.has_ended}
        ended = [pilot for pilot in pilots if pilot.has_ended and pilot.name not in known]
        blamed = self._pause_users(memory, ended)
        failures = [reason for pilot in blamed if (reason := _failure(pilot, memory))]
        failures += ["a pilot ran without a slot in the pool"] * len(lost)
        newcomers = [p for p in pilots if p.name in self.joined and p.name not in memory.joined]
        successes = len(newcomers) + sum(pilot.exit_status == 0 for pilot in ended)
        # One bad worker among many good ones does not close a site.
        if len(failures) > successes:
            record_failure(memory, self.frontend, self.now, failures[0])
        elif successes and self.now >= memory.retry_at:
            memory.failures, memory.failure = 0, ""
        listed = {pilot.name for pilot in pilots}
        memory.joined = sorted(listed.intersection([*memory.joined, *self.joined]))
        oldest = self.now - self.frontend.token_lifetime
        memory.unseen = {n: t for n, t in memory.unseen.items() if n not in listed and t > oldest}
        memory.pilots = pilots


def record_failure(memory: LaneMemory, frontend: Frontend, now: float, reason: str) -> None:
    if now >= memory.retry_at:  # pilots that were already out count as one failure
        pause = frontend.back_off * 2 ** min(memory.failures, 20)
        memory.retry_at = now + min(pause, max(MAX_BACK_OFF, frontend.back_off))
        memory.failures += 1
    memory.failure = reason


def _failure(pilot: Pilot, memory: LaneMemory) -> str | None:
    if pilot.state == "failed":
        return pilot.detail
    was_surplus = pilot.exit_status == spec.RAN_NOTHING and pilot.name in memory.joined
    if not pilot.exit_status or was_surplus:
        return None
    reason = _EXITS.get(pilot.exit_status, f"a pilot exited with status {pilot.exit_status}")
    return f"{reason} ({pilot.detail})" if pilot.detail else reason
