"""Read what is new in the schedd's history, and judge each workflow again."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from poolgate.condor.history import Record, read_history, text_of
from poolgate.policy.network import Tags
from poolgate.router.tags.evidence import Sums, judge
from poolgate.router.tags.stamps import NAME_PARTS
from poolgate.router.tags.store import Evidence, Key, open_evidence
from poolgate.startd_hooks.worker.clauses import LINK
from poolgate.text.quoting import CONTROL_CHARACTER

Spells = Mapping[str, Sequence[Sequence[float]]]  # by link: when it starved its jobs, in order

DAY = 86400
# A starved job reads slowly, but as much for each second of CPU. One that sleeps reads nothing.
MIN_SHARE_OF_RATE = 0.02
_KEYS_AT_ONCE = 50_000
# Without file transfer, which uses no CPU whatever the job does.
_START = (b"JobCurrentStartExecutingDate", b"JobCurrentStartDate")
_END = (b"JobCurrentStartTransferOutputDate", b"CompletionDate")
_CORES = (b"CpusProvisioned", b"RequestCpus")
_LINK = f"MachineAttr{LINK}0".encode()
_NAME_PARTS = [tuple(name.encode() for name in pair) for pair in NAME_PARTS]
_ATTRIBUTES = [
    *("JobStatus", "JobUniverse", "RemoteUserCpu", "RemoteSysCpu", "NetworkIn"),
    *(name.decode() for names in (_START, _END, _CORES, [_LINK], *_NAME_PARTS) for name in names),
]


@dataclass
class Lesson:
    read: int
    used: int
    tags: dict[str, str]  # by workflow, but for the unknown


def learn(tags: Tags, state_dir: Path, history: Path, spells: Spells, dry_run: bool) -> Lesson:
    """Callers hold a lock."""
    with open_evidence(state_dir, create=not dry_run) as evidence:
        cursor = evidence.cursor
        lesson = absorb(tags, evidence, read_history(history, _ATTRIBUTES, cursor), spells)
        for workflow, by_condition in evidence.workflows(tags.min_jobs):
            if (tag := judge(by_condition, tags.min_jobs)[0]) != "unknown":
                lesson.tags[workflow] = tag
        if not dry_run:
            evidence.commit(cursor)
    return lesson


def absorb(tags: Tags, evidence: Evidence, jobs: Iterable[Record], spells: Spells) -> Lesson:
    lesson, now = Lesson(0, 0, {}), time.time()
    pending: dict[Key, Sums] = defaultdict(Sums)
    for job in jobs:
        lesson.read += 1
        if job.get(b"JobStatus") != b"4" or job.get(b"JobUniverse") != b"5":
            continue
        try:
            start, end, cores = (float(job.get(a) or job[b]) for a, b in (_START, _END, _CORES))
            cpu = float(job[b"RemoteUserCpu"]) + float(job.get(b"RemoteSysCpu", 0))
            megabytes = float(job.get(b"NetworkIn", -1))
        except KeyError, ValueError:  # its owner can write anything there
            continue
        is_sane = 1 <= cores < 1e6 and 0 <= cpu < 1e12 and megabytes < 1e12 and start > 0
        is_recent = now - tags.max_age <= end <= now + DAY
        if not (is_sane and is_recent and end - start >= tags.min_runtime):
            continue
        if not (workflow := _workflow(tuple(job.get(a) or job.get(b) for a, b in _NAME_PARTS))):
            continue
        lesson.used += 1
        link = text_of(job.get(_LINK, b"")) or ""
        is_starved = link in spells and 2 * _overlap(spells[link], start, end) >= end - start
        sums = pending[workflow, int(end // DAY), link, is_starved]
        _add_job(sums, tags, cores * (end - start), cpu, megabytes)
        if len(pending) >= _KEYS_AT_ONCE:
            evidence.add(pending)
            pending.clear()
    evidence.add(pending)
    evidence.forget_before(int((now - tags.max_age) // DAY))
    return lesson


@lru_cache(maxsize=20_000)
def _workflow(values: tuple[bytes | None, ...]) -> str | None:
    """None if no map could hold it."""
    parts = [text for value in values if (text := text_of(value or b""))]
    name = " ".join(parts)
    return name if len(parts) == len(values) and not CONTROL_CHARACTER.search(name) else None


def _add_job(sums: Sums, tags: Tags, core_seconds: float, cpu: float, megabytes: float) -> None:
    efficiency = min(1.0, cpu / core_seconds)
    sums.jobs += 1
    sums.efficiency += efficiency
    sums.efficiency_squared += efficiency**2
    if megabytes >= 0:
        rate = megabytes / core_seconds
        sums.counted += 1
        sums.heavy += rate >= tags.io_rate / 1024**2 * max(efficiency, MIN_SHARE_OF_RATE)
        sums.x += rate
        sums.y += efficiency
        sums.xx += rate**2
        sums.yy += efficiency**2
        sums.xy += rate * efficiency


def _overlap(spells: Sequence[Sequence[float]], start: float, end: float) -> float:
    seconds, index = 0.0, bisect_right(spells, start, key=lambda spell: spell[1])
    while index < len(spells) and spells[index][0] < end:
        seconds += min(end, spells[index][1]) - max(start, spells[index][0])
        index += 1
    return seconds
