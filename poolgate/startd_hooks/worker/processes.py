"""The processes of a pilot's jobs, from /proc."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 1024**2
_TICKS = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    started: int
    cpu_seconds: float  # with the children that it has reaped
    memory_mb: float


class Job(NamedTuple):
    starter: Process
    slot: str
    payload: list[Process]

    @property
    def is_background(self) -> bool:
        return self.slot.startswith("slot2_")

    @property
    def memory_mb(self) -> float:
        return sum(process.memory_mb for process in self.payload)

    @property
    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds for process in (self.starter, *self.payload))


def read_process(pid: int) -> Process:
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    cpu, memory = sum(map(int, fields[11:15])) / _TICKS, int(fields[21]) * _PAGE_MB
    return Process(pid, int(fields[1]), int(fields[3]), int(fields[19]), cpu, memory)


def jobs_under(master: int) -> list[Job]:
    children: dict[int, list[Process]] = defaultdict(list)
    uid = os.geteuid()
    with os.scandir("/proc") as entries:
        for entry in entries:
            with suppress(OSError, IndexError):  # processes come and go
                # A container's own processes may show as root's.
                if entry.name.isdigit() and (not uid or entry.stat().st_uid in (uid, 0)):
                    process = read_process(int(entry.name))
                    children[process.parent].append(process)

    def below(pid: int) -> list[Process]:
        found = list(children[pid])
        for process in found:
            found += children[process.pid]
        return found

    def jobs(pid: int) -> Iterator[Job]:
        for process in children[pid]:
            command = b""
            with suppress(OSError):
                command = Path(f"/proc/{process.pid}/cmdline").read_bytes()
            if found := re.search(rb"condor_starter\0.*\0-(?:a|slot-name)\0(slot\w+)", command):
                yield Job(process, found[1].decode(), below(process.pid))
            else:
                yield from jobs(process.pid)

    return list(jobs(master))
