"""What a pilot's startd is doing, read from its own folder."""

from __future__ import annotations

import re
import time
from collections import deque
from pathlib import Path

SHORT_SECONDS = 60


class Activity:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._history = folder / "log/startd_history"
        self._read = 0
        self._short_jobs: deque[float] = deque()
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

    @property
    def short_jobs_this_minute(self) -> int:
        return len(self._short_jobs)

    def update(self) -> None:
        now = time.monotonic()
        ended = self._ended_jobs()
        self.jobs += len(ended)
        # A job may come and go between two looks.
        if ended or any(self._folder.glob("execute/dir_*")):
            self._last_busy = now
        for ad in ended:
            duration = re.search(rb"(?m)^JobDuration = (\d+)", ad)
            if not duration or int(duration[1]) < SHORT_SECONDS:
                self._short_jobs.append(now)
        while self._short_jobs and self._short_jobs[0] < now - SHORT_SECONDS:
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
