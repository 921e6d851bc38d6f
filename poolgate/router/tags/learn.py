"""Read what is new in the schedd's history, and judge each workflow again."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.policy.network import Tags
from poolgate.router.tags.evidence import Sums, judge
from poolgate.router.tags.stamps import WORKFLOW
from poolgate.router.tags.store import Evidence, Key, open_evidence

Spells = Mapping[str, Sequence[Sequence[float]]]  # by link: when it starved its jobs, in order

DAY = 86400
# A starved job reads slowly, but as much for each second of CPU. One that sleeps reads nothing.
MIN_SHARE_OF_RATE = 0.02
_KEYS_AT_ONCE = 50_000
_ID = 'strcat(ClusterId, ".", ProcId)'
_COLUMNS = (
    _ID,
    "JobStatus =?= 4 && JobUniverse =?= 5",
    WORKFLOW,
    'MachineAttrPoolgateLink0 ?: ""',
    # Without file transfer, which uses no CPU whatever the job does.
    "real(JobCurrentStartExecutingDate ?: JobCurrentStartDate)",
    "real(JobCurrentStartTransferOutputDate ?: CompletionDate)",
    "real(RemoteUserCpu + (RemoteSysCpu ?: 0))",
    "real(RequestCpus ?: 1)",
    "real(NetworkIn ?: -1)",
)


@dataclass
class Lesson:
    read: int
    used: int
    tags: dict[str, str]  # by workflow, but for the unknown


def learn(tags: Tags, state_dir: Path, host: Host, spells: Spells, dry_run: bool) -> Lesson:
    """Callers hold a lock."""
    with open_evidence(state_dir, create=not dry_run) as evidence:
        # Once that job has rotated out, all that is left is new.
        known = f'{_ID} =?= "{evidence.newest or ""}"'
        lesson, newest = absorb(tags, evidence, host.past_values("true", _COLUMNS, known), spells)
        for workflow, by_condition in evidence.workflows(tags.min_jobs):
            if (tag := judge(by_condition, tags.min_jobs)[0]) != "unknown":
                lesson.tags[workflow] = tag
        if not dry_run:
            evidence.commit(newest or evidence.newest)
    return lesson


def absorb(
    tags: Tags, evidence: Evidence, rows: Iterable[Sequence[str]], spells: Spells
) -> tuple[Lesson, str | None]:
    """`rows` are newest first. Also gives the newest job."""
    lesson, newest, now = Lesson(0, 0, {}), None, time.time()
    pending: dict[Key, Sums] = defaultdict(Sums)
    for job, has_completed, workflow, link, *numbers in rows:
        newest = newest or job
        lesson.read += 1
        try:
            start, end, cpu, cores, megabytes = map(float, numbers)
        except ValueError:  # it never ran, or its owner has written something else there
            continue
        is_recent = now - tags.max_age <= end <= now + DAY
        is_sane = (
            cores >= 1 and cpu >= 0 and math.isfinite(start + cpu + cores) and megabytes < 1e12
        )
        if has_completed != "true" or not (is_recent and is_sane) or end - start < tags.min_runtime:
            continue
        if not (workflow + link).isprintable():  # no map could hold it
            continue
        lesson.used += 1
        is_starved = link in spells and 2 * _overlap(spells[link], start, end) >= end - start
        sums = pending[workflow, int(end // DAY), link, is_starved]
        _add_job(sums, tags, cores * (end - start), cpu, megabytes)
        if len(pending) >= _KEYS_AT_ONCE:
            evidence.add(pending)
            pending.clear()
    evidence.add(pending)
    evidence.forget_before(int((now - tags.max_age) // DAY))
    return lesson, newest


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
