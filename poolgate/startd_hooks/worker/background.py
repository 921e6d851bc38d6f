"""How much the background slot may take, and making its jobs give way."""

from __future__ import annotations

import math
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.processes import Job, jobs_under
from poolgate.startd_hooks.worker.spec import PilotSpec, say
from poolgate.startd_hooks.worker.yielding import Yielder

# Shares of the pilot's memory.
START_BELOW, EVICT_ABOVE = 0.8, 0.9
PAUSE_SECONDS = 60
_NEARLY_IDLE = 0.25  # a core that is used this much still counts as idle


class Background:
    def __init__(self, spec: PilotSpec, name: str) -> None:
        assert spec.background
        self._spec, self._settings = spec, spec.background
        self._yielder = Yielder(name)
        self._works = self._yielder.works()
        method = self._yielder.method
        say(
            f"background jobs yield by {method}"
            if self._works
            else f"{method} has no effect here, so the background slot stays shut"
        )
        self._demoted: set[tuple[int, int]] = set()
        self._cpu_seconds: dict[int, float] = {}
        self._foreground_cores = float(spec.cpus)  # until it is measured
        self._looked = time.monotonic()
        self._paused_until = 0.0

    def pause(self) -> None:
        self._paused_until = time.monotonic() + PAUSE_SECONDS

    def close(self) -> None:
        self._yielder.close()

    def tend(self, master: int, mode: str, is_draining: bool) -> dict[str, object]:
        """What the slots should advertise."""
        jobs = jobs_under(master)
        foreground = [job for job in jobs if not job.is_background]
        background = [job for job in jobs if job.is_background]
        self._demote(background)
        self._measure(foreground)
        used = sum(job.memory_mb for job in foreground)
        self._evict(background, EVICT_ABOVE * self._spec.memory_mb - used)
        idle = math.floor(self._spec.cpus - self._foreground_cores + _NEARLY_IDLE)
        most = self._spec.cpus
        cpus = {"always": most, "drain": most * is_draining, "adaptive": idle}.get(mode, 0)
        is_open = self._works and time.monotonic() >= self._paused_until
        method = self._yielder.method if self._works else "never"
        return {
            clauses.BACKGROUND_CPUS: max(0, cpus) * is_open,
            clauses.BACKGROUND_MEMORY: max(0, int(START_BELOW * self._spec.memory_mb - used)),
            clauses.BACKGROUND_YIELDS: f'"{method}"',
        }

    def _demote(self, jobs: list[Job]) -> None:
        """Children inherit all of it, but for a new session's autogroup."""
        before, self._demoted = self._demoted, set()
        for job in jobs:
            # Until it has a session of its own, it would take its starter with it.
            for process in (p for p in job.payload if p.session != job.starter.session):
                with suppress(OSError):
                    if (key := (process.pid, process.session)) not in before:
                        self._yielder.demote(process.pid)
                        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
                    self._demoted.add(key)

    def _measure(self, jobs: list[Job]) -> None:
        now, before = time.monotonic(), self._cpu_seconds
        self._cpu_seconds = {job.starter.pid: job.cpu_seconds for job in jobs}
        used = sum(max(0, cpu - before.get(pid, 0)) for pid, cpu in self._cpu_seconds.items())
        elapsed, self._looked = now - self._looked, now
        weight = 1 - math.exp(-3 * elapsed / self._settings.settle)
        self._foreground_cores += weight * (used / max(elapsed, 0.01) - self._foreground_cores)

    def _evict(self, jobs: list[Job], room: float) -> None:
        """The youngest go first, as they have the least work to lose."""
        for job in sorted(jobs, key=lambda job: job.starter.started):
            if job.memory_mb <= room:
                room -= job.memory_mb
            elif job.payload:
                self.pause()
                with suppress(OSError):
                    os.kill(job.starter.pid, signal.SIGQUIT)  # it hands the job back at once
