"""Fetch the frontend's verdict on this pilot from the collector."""

from __future__ import annotations

import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from poolgate.startd_hooks.worker.token_domains import is_from_a_pilot

AD_TYPE = "PoolgateVerdict"
DRAIN = -1  # any other verdict is how many I/O jobs the pilot may run
# What the admin has ordered for all of an entry's pilots.
DRAIN_BY, FOREGROUND, BACKGROUND = "DrainBy", "Foreground", "Background"
NO_DEADLINE = 2**40


def pilot_attribute(name: str) -> str:
    return "Pilot_" + name.replace("-", "_")


class Verdict(NamedTuple):
    io_until: int = 0
    io_allowed: int = 0
    drain_by: int = 0  # when running jobs are handed back; 0 if it need not drain
    foreground: bool = True
    background: str = ""  # a mode, in place of the spec's


class Listener:
    """If no verdict comes, the last one stays, and runs out at the time that the frontend set."""

    def __init__(self, ad_name: str, pilot: str, seconds: int) -> None:
        self._seconds = seconds
        # The collector itself says who sent an ad.
        is_ours = f'Name =?= "{ad_name}" && !{is_from_a_pilot()}'
        # With a limit, the collector answers without forking.
        self._query = ["-subsystem", AD_TYPE, "-limit", "1", "-constraint", is_ours, "-af", "Until"]
        self._query += [f"{pilot_attribute(pilot)} ?: 0", f"{DRAIN_BY} ?: 0"]
        self._query += [f"{FOREGROUND} ?: 1", f'{BACKGROUND} ?: ""']
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self.verdict = Verdict()

    def start(self, condor_status: Sequence[str], environment: Mapping[str, str]) -> None:
        def listen() -> None:
            while True:
                with suppress(OSError, subprocess.TimeoutExpired):
                    self._fetch(condor_status, environment)
                if self._stop.wait(self._seconds):
                    return

        self._thread = threading.Thread(target=listen, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _fetch(self, condor_status: Sequence[str], environment: Mapping[str, str]) -> None:
        done = subprocess.run(
            [*condor_status, *self._query],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
            check=False,
        )
        if found := re.fullmatch(rb"(\d+) (-?\d+) (\d+) ([01]) ?([a-z]*)\s*", done.stdout):
            until, own, drain_by, foreground = map(int, found.groups()[:4])
            if not drain_by and (own == DRAIN or self.verdict.drain_by):  # a drain is not undone
                drain_by = NO_DEADLINE
            mode = found[5].decode()
            self.verdict = Verdict(until, max(0, own), drain_by, bool(foreground), mode)
