"""The pool's slots: pilots by entry and phase, their use and speed, and cores by group."""

import statistics
from collections import Counter, defaultdict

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


def columns(policy: Policy, for_events: bool) -> list[str]:
    extra = [*EVENT_COLUMNS, *policy.monitor.flags] if for_events else []
    return [*COLUMNS, policy.monitor.speed_attribute, *extra]


def read(look: Look) -> None:
    policy, report = look.policy, look.report
    if not look.knows_the_pool:
        return
    if not (policy.has_pilots or policy.pyglidein or policy.monitor.events):
        look.ask("collector", look.pool.started)
        return
    names = columns(policy, look.for_events)
    lines = look.ask("collector", lambda: look.pool.slot_lines(*names))
    if lines is None:
        return
    if "," in look.pool.address:
        for collector in set(look.pool.address.split(",")) - set(look.pool.collectors()):
            report.note("warning", "daemons", f"collector {collector}", "does not answer")
    rows = [row for line in lines if len(row := line.split("\t")) == len(names)]
    look.slot_rows = rows if look.for_events else None
    known = [*policy.entries, *["overflow"] * bool(policy.overflow)]
    pilots = {name: Pilots() for name in known}
    states, groups = Counter(dict.fromkeys(_STATES, 0)), Counter[str]()
    if odd := len(lines) - len(rows):  # with a tab in a value
        states[OTHER] = odd
    scores: dict[str, list[float]] = defaultdict(list)
    schedds: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, state, activity, cpus, usage, group, schedd, name, phase, behind, score, *_ in rows:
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
