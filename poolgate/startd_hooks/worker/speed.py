"""Run HTCondor's Dhrystone beside the jobs, which then need not wait for it."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

SPEED = "PoolgateMips"
REPEAT_SECONDS = 6 * 3600


class Speed:
    def __init__(self, program: Path | None, after: int | None, env: Mapping[str, str]) -> None:
        self._program, self._environment = program, env
        self._due = time.monotonic() + (after or 0) if program and after else float("inf")
        self._running: subprocess.Popen[bytes] | None = None
        self._started = 0.0
        self.score: int | None = None

    def tend(self) -> None:
        now = time.monotonic()
        with suppress(OSError):
            if now >= self._due:
                self._due, self._started = now + REPEAT_SECONDS, now
                self._running = subprocess.Popen(
                    [str(self._program)], env=self._environment, stdout=subprocess.PIPE
                )
            if (running := self._running) and os.waitid(
                os.P_PID, running.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
            ):
                self._running = None
                times = Path(f"/proc/{running.pid}/schedstat").read_text().split()
                if found := re.match(rb"Mips = (\d+)", running.communicate()[0]):
                    # Waiting for our own jobs is no fault of the CPU's. A hypervisor's share is.
                    waited = int(times[1]) / 1e9 / (now - self._started)
                    self.score = round(int(found[1]) / max(1 - waited, 0.05))

    def stop(self) -> None:
        if self._running:
            self._running.kill()
            self._running.communicate()
