"""Fetch the frontend's verdict on this pilot from the collector, and pass it on to the startd."""

from __future__ import annotations

import re
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from poolgate.startd_hooks.worker.clauses import DRAINING, IO_ALLOWED, IO_UNTIL

AD_TYPE = "PoolgateVerdict"
DRAIN = -1  # any other verdict is how many I/O jobs the pilot may run
FILE = "verdict"


def pilot_attribute(name: str) -> str:
    return "Pilot_" + name.replace("-", "_")


class Listener:
    """If no verdict comes, the last one stays, and runs out at the time that the frontend set."""

    def __init__(self, folder: Path, ad_name: str, pilot: str, seconds: int) -> None:
        self._folder, self._seconds = folder, seconds
        # The collector itself says who sent an ad.
        is_ours = f'Name =?= "{ad_name}" && regexp("@poolgate-", AuthenticatedIdentity) =!= true'
        self._query = ["-subsystem", AD_TYPE, "-constraint", is_ours]
        self._query += ["-af", "Until", f"{pilot_attribute(pilot)} ?: 0"]
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self.must_drain = False
        self._write(0, 0)

    def start(self, condor_status: Path, environment: Mapping[str, str]) -> None:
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

    def _fetch(self, condor_status: Path, environment: Mapping[str, str]) -> None:
        done = subprocess.run(
            [condor_status, *self._query],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
            check=False,
        )
        if found := re.fullmatch(rb"(\d+) (-?\d+)\s*", done.stdout):
            self.must_drain |= int(found[2]) == DRAIN
            self._write(int(found[1]), max(0, int(found[2])))

    def _write(self, until: int, allowed: int) -> None:
        draft = self._folder / f"{FILE}.new"
        values = {IO_UNTIL: until, IO_ALLOWED: allowed, DRAINING: self.must_drain}
        draft.write_text("".join(f"{name} = {value}\n" for name, value in values.items()))
        draft.replace(self._folder / FILE)
