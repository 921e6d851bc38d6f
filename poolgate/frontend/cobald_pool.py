"""An entry as a COBalD Pool. It needs the `cobald` extra, and a running frontend."""

import math
import time
from pathlib import Path

from cobald.interfaces import Pool

from poolgate.errors import UsageError
from poolgate.frontend.memory import Memory
from poolgate.frontend.steering import external
from poolgate.frontend.steering.feedback import FeedbackState
from poolgate.policy.loading import find_policy, load_policy

_RENEW_SECONDS = 60


class EntryPool(Pool):  # type: ignore[misc]
    """Supply and demand are in cores. With no pilot to judge, it asks for one and no more."""

    def __init__(self, entry: str, policy: str | None = None) -> None:
        loaded = load_policy(find_policy(Path(policy) if policy else None))
        self._name, self._entry = entry, loaded.entry(entry)
        if not self._entry.feedback or self._entry.feedback.mode != "external":
            raise UsageError(f"frontend.entries.{entry} needs `feedback: {{mode: external}}`")
        assert loaded.frontend is not None
        self._folder, self._lifetime = (
            loaded.state_dir / "frontend",
            loaded.frontend.verdict_lifetime,
        )
        self._demand, self._written_at = external.read_demand(self._folder, entry), -math.inf

    @property
    def demand(self) -> float:
        return self._demand

    @demand.setter
    def demand(self, value: float) -> None:
        # A controller would otherwise wind up without end at the entry's limit.
        self._demand = max(0, min(value, self._entry.max_pilots * self._entry.cpus))
        external.write_demand(self._folder, self._name, self._demand)
        self._written_at = time.monotonic()

    @property
    def supply(self) -> float:
        return self._state().supply * self._entry.cpus

    @property
    def utilisation(self) -> float:
        return 1.0 if (value := self._state().suitability) is None else value

    @property
    def allocation(self) -> float:
        return float(not self._demand) if (value := self._state().occupancy) is None else value

    def _state(self) -> FeedbackState:
        if time.monotonic() > self._written_at + _RENEW_SECONDS:
            self.demand = self._demand
        states = (m.feedback for m in Memory.read(self._folder).lanes if m.lane == self._name)
        state = max(states, key=lambda each: each.read_at, default=FeedbackState())
        if state.read_at < time.time() - self._lifetime:  # with no frontend, demand must not grow
            state.occupancy = 0.0
        return state
