"""A worker's traffic by interface, and its jobs' CPU use by slot, as JSON lines."""

from __future__ import annotations

import os
import socket
import subprocess
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from poolgate.startd_hooks.worker import json_lines
from poolgate.startd_hooks.worker.processes import jobs_under
from poolgate.startd_hooks.worker.spec import ReadersSpec, say

KEEP_SECONDS = 7 * 86400
Record = dict[str, object]
Counters = Mapping[str, tuple[int, int]]


def read_counters() -> Counters:
    lines = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return {name.strip(): (int(r.split()[0]), int(r.split()[8])) for name, _, r in lines}


def read_addresses() -> dict[str, list[str]]:
    found = defaultdict(list)
    environment = {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}
    for line in subprocess.check_output(["ip", "-o", "address"], env=environment).splitlines():
        _, name, _, address, *_ = line.decode().split()
        found[name].append(address.partition("/")[0])
    return found


def traffic(
    spec: ReadersSpec, before: Counters, now: Counters, addresses: Mapping[str, list[str]]
) -> Iterator[Record]:
    """A counter that went back has wrapped or was reset. Either way, that interval is left out."""
    moved = {
        name: (new[0] - before[name][0], new[1] - before[name][1])
        for name, new in now.items()
        if name in before and new[0] >= before[name][0] and new[1] >= before[name][1]
    }
    tags = {
        name: [
            tag
            for tag, patterns in spec.interfaces.items()
            if any(fnmatch(each, p.lower()) for each in addresses.get(name, ()) for p in patterns)
        ]
        for name in now
    }
    for name, (received, sent) in moved.items():
        yield {"interface": name, "tags": tags[name], "rx_bytes": received, "tx_bytes": sent}
    for total, parts in spec.sums.items():
        names = [name for name in now if set(parts).intersection(tags[name])]
        if names and moved.keys() >= set(names):
            received, sent = (sum(moved[name][way] for name in names) for way in (0, 1))
            yield {"sum": total, "tags": [total], "rx_bytes": received, "tx_bytes": sent}


class Readers:
    def __init__(self, spec: ReadersSpec, pilot: str | None) -> None:
        self._spec, self._pilot, self._host = spec, pilot, socket.gethostname()
        self._folder = Path(spec.folder)
        self._looked = 0.0
        self._counters: Counters = {}
        self._cpu_seconds: dict[tuple[int, int], float] = {}
        self._claim: socket.socket | None = None
        self._has_complained = False

    def look_if_due(self, master: int) -> None:
        if time.monotonic() < self._looked + self._spec.interval:
            return
        seconds, self._looked = time.monotonic() - self._looked, time.monotonic()
        try:
            self._write(f"cpu-{self._pilot or 'host'}", "cpu", seconds, self._cpu(master, seconds))
            if self._is_the_hosts_reader():
                before, self._counters = self._counters, read_counters()
                addresses = read_addresses() if self._spec.interfaces else {}
                records = traffic(self._spec, before, self._counters, addresses)
                self._write(f"traffic-{os.geteuid()}", "traffic", seconds, records)
        except (OSError, subprocess.SubprocessError) as error:  # jobs matter more
            if not self._has_complained:
                say(f"its readers cannot work: {error}")
            self._has_complained = True

    def _cpu(self, master: int, seconds: float) -> Iterator[Record]:
        jobs, before = jobs_under(master), self._cpu_seconds
        self._cpu_seconds = {(j.starter.pid, j.starter.started): j.cpu_seconds for j in jobs}
        for job, (key, used) in zip(jobs, self._cpu_seconds.items()):
            if used >= before.get(key, used + 1):
                yield {
                    "pilot": self._pilot,
                    "slot": job.slot,
                    "background": job.is_background and bool(self._pilot),
                    "cores": round((used - before[key]) / seconds, 3),
                }

    def _is_the_hosts_reader(self) -> bool:
        """Of the pilots on a host, one reports its traffic. The kernel frees this name with it."""
        if not self._claim:
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0poolgate-traffic-{zlib.crc32(bytes(self._folder))}")
            except OSError:
                claim.close()
                return False
            self._claim = claim
            for path in self._folder.glob(f"{self._host}-*.jsonl*"):
                with suppress(OSError):
                    if path.stat().st_mtime < time.time() - KEEP_SECONDS:
                        path.unlink()
        return True

    def _write(self, name: str, event: str, seconds: float, records: Iterator[Record]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        head = {"event": event, "host": self._host, "seconds": round(seconds, 2)}
        path = self._folder / f"{self._host}-{name}.jsonl"
        json_lines.append(path, ({**head, **record} for record in records))
