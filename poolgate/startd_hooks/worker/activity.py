"""What a pilot's startd is doing, read from its own folder."""

from __future__ import annotations

import re
import time
from collections import deque
from pathlib import Path

from poolgate.startd_hooks.worker.clauses import BACKGROUND_JOB

SHORT_SECONDS = 60


class Activity:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._history = folder / "log/startd_history"
        self._read = 0
        self._short_jobs: deque[tuple[float, bool]] = deque()  # when, and if in the background
        self._last_busy = time.monotonic()
        self.jobs = 0

    @property
    def has_started(self) -> bool:
        return (self._folder / "log/.startd_address").exists()

    @property
    def startd_has_died(self) -> bool:
        """The master would restart it for ever, with ever longer pauses."""
        log = self._folder / "log/MasterLog"
        return log.exists() and bool(re.search(rb"The STARTD .* (died|exited)", log.read_bytes()))

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_busy

    def short_jobs_this_minute(self, background: bool = False) -> int:
        return sum(kind == background for _, kind in self._short_jobs)

    def update(self) -> None:
        """Background jobs keep no pilot busy."""
        now = time.monotonic()
        if any(self._folder.glob("execute/dir_*")):
            self._last_busy = now
        for ad in self._ended_jobs():
            self.jobs += 1
            is_background = bool(re.search(f"(?mi)^{BACKGROUND_JOB} = true".encode(), ad))
            if not is_background:  # a job may come and go between two looks
                self._last_busy = now
            duration = re.search(rb"(?m)^JobDuration = (\d+)", ad)
            if not duration or int(duration[1]) < SHORT_SECONDS:
                self._short_jobs.append((now, is_background))
        while self._short_jobs and self._short_jobs[0][0] < now - SHORT_SECONDS:
            self._short_jobs.popleft()

    def _ended_jobs(self) -> list[bytes]:
        try:
            with self._history.open("rb") as file:
                if self._history.stat().st_size < self._read:  # it has rotated
                    self._read = 0
                file.seek(self._read)
                new = file.read()
        except FileNotFoundError:
            return []
        *ads, unfinished = re.split(rb"(?m)^\*\*\* .*\n", new)
        self._read += len(new) - len(unfinished)
        return ads
