"""The pool's slots: pilots by entry and phase, their use and speed, and cores by group."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import itemgetter

from poolgate.monitor.report import Pilots, Speed
from poolgate.monitor.sources.look import Look
from poolgate.policy.schema import Policy
from poolgate.startd_hooks.worker.clauses import BACKGROUND_SLOT, PHASE

COLUMNS = (
    "SlotType", "State", "Activity", "Cpus", "CPUsUsage", "RemoteGroup", "RemoteScheddName",
    "GLIDEIN_Entry_Name", PHASE, BACKGROUND_SLOT,
)  # fmt: skip
EVENT_COLUMNS = ("Name", "Machine", "PoolgatePilot")
UNDEFINED, OTHER = "undefined", "(other)"
# Jobs can write slot ads, so every name from one is either known or counted as OTHER.
_STATES = ("Owner", "Unclaimed", "Matched", "Claimed", "Preempting", "Backfill", "Drained")
MAX_GROUPS, MAX_SCHEDDS = 50, 20


def _columns(look: Look) -> list[str]:
    settings = look.policy.monitor
    extra = [*EVENT_COLUMNS, *settings.flags] if look.for_events else []
    return [*COLUMNS, settings.speed_attribute, *extra]


def rows(look: Look, *names: str) -> Iterator[tuple[str, ...]]:
    """These values of each slot. One at a time, as a large pool's rows would fill the memory."""
    columns = _columns(look)
    pick = itemgetter(*map(columns.index, names))
    split = (line.split("\t") for line in look.slot_lines or ())
    return (pick(row) for row in split if len(row) == len(columns))


def read(look: Look) -> None:
    policy, report = look.policy, look.report
    if not look.knows_the_pool:
        return
    if not (policy.has_pilots or policy.pyglidein or policy.monitor.events):
        look.ask("collector", look.pool.started)
        return
    lines = look.slot_lines = look.ask("collector", lambda: look.pool.slot_lines(*_columns(look)))
    if lines is None:
        return
    if "," in look.pool.address:
        for collector in set(look.pool.address.split(",")) - set(look.pool.collectors()):
            report.note("warning", "daemons", f"collector {collector}", "does not answer")
    _count(look)


def _count(look: Look) -> None:
    policy, report = look.policy, look.report
    known = [*policy.entries, *["overflow"] * bool(policy.overflow)]
    pilots = {name: Pilots() for name in known}
    states, groups = Counter(dict.fromkeys(_STATES, 0)), Counter[str]()
    scores: dict[str, list[float]] = defaultdict(list)
    schedds: dict[str, Counter[str]] = defaultdict(Counter)
    slots = rows(look, *COLUMNS, policy.monitor.speed_attribute)
    for kind, state, activity, cpus, usage, group, schedd, name, phase, behind, score in slots:
        states[state if state in _STATES else OTHER] += 1
        cores, is_claimed = int(_number(cpus)), state == "Claimed" and kind != "Partitionable"
        if is_claimed:
            groups["<none>" if group == UNDEFINED else group] += cores
        if name == UNDEFINED:
            continue
        entry = name if name in pilots else OTHER
        own = pilots.get(entry) or pilots.setdefault(entry, Pilots())
        if behind == "true":
            own.background_cores += cores * is_claimed
            continue
        own.cores += cores
        if kind == "Partitionable":
            own.phases[phase if phase in own.phases else "alive"] += 1
            if measured := _number(score):
                scores[entry].append(measured)
        elif is_claimed:
            own.claimed_cores += cores
            own.used_cores += min(_number(usage), cores)
            schedds[entry][schedd] += activity != "Idle"
    if odd := len(look.slot_lines or ()) - states.total():  # with a tab in a value
        states[OTHER] += odd
    for name, own in pilots.items():
        own.used_cores = round(own.used_cores, 2)
        own.jobs_by_schedd = _largest(+schedds[name], MAX_SCHEDDS)
        own.speed = _speed(policy, name, scores[name]) if scores[name] else None
    report.pilots, report.slots = pilots, dict(states)
    report.cores_by_group = _largest(groups, MAX_GROUPS)


def _number(text: str) -> float:
    try:
        return value if 0 <= (value := float(text)) < 1e9 else 0
    except ValueError:
        return 0


def _largest(counts: Counter[str], most: int) -> dict[str, int]:
    found = Counter[str]()
    for rank, (name, count) in enumerate(counts.most_common()):
        found[name[:100] if rank < most else OTHER] += count
    return dict(found)


def _speed(policy: Policy, name: str, scores: list[float]) -> Speed:
    mean, entry = statistics.fmean(scores), policy.entries.get(name)
    cost = entry.price / (entry.cpus * mean) if entry and entry.price else None
    deviation = statistics.fmean((score - mean) ** 2 for score in scores) ** 0.5
    return Speed(len(scores), mean, deviation, min(scores), max(scores), cost)
