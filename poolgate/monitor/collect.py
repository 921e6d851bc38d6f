"""Look at everything once, side by side."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.monitor.report import AREAS, LEVELS, Report
from poolgate.monitor.sources import (
    campaigns,
    credentials,
    disk,
    drift,
    entries,
    gateway,
    lists,
    queues,
    slots,
)
from poolgate.monitor.sources.look import Look
from poolgate.policy.schema import Policy

_SOURCES: list[tuple[str, Callable[[Look], None]]] = [
    ("daemons", slots.read),  # the slowest, so it starts first
    ("routes", queues.read),
    ("entries", entries.read),
    ("config", drift.read),
    ("config", disk.read),
    ("gateway", gateway.read),
    ("daemons", campaigns.read),
    ("lists", lists.read),
    ("credentials", credentials.read),
]


def collect(policy: Policy, path: Path, host: Host, for_events: bool = False) -> Look:
    """Each source fills in its own part of the report. One that fails leaves it unknown."""
    report = Report(time.time())
    look = Look(policy, path, replace(host, timeout=policy.monitor.timeout), report, for_events)

    def read(area: str, source: Callable[[Look], None]) -> None:
        try:
            source(look)
        except (PoolgateError, OSError) as error:
            report.note("unknown", area, area, error)
        except Exception as error:  # ads are anyone's input, and the other sources still count
            report.note("unknown", area, area, f"cannot make sense of it: {error!r}")

    with ThreadPoolExecutor(len(_SOURCES)) as threads:
        for done in [threads.submit(read, *each) for each in _SOURCES]:
            done.result()
    report.problems.sort(key=lambda p: (-LEVELS.index(p.level), AREAS.index(p.area), p.subject))
    report.daemons = dict(sorted(report.daemons.items()))
    report.credentials = dict(sorted(report.credentials.items()))
    return look
