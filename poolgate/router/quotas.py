"""A gateway's limits, and which pilots they let start. Deciding is a pure function.

HTCondor counts jobs by institution nowhere, so its expressions cannot do this alone.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from poolgate.condor.host import Host
from poolgate.policy.names import knob_name

LIMITS_KNOB = "POOLGATE_GATEWAY_LIMITS_"
# The schedd alone can set ShadowBday. A user can edit JobStatus.
HAS_SHADOW = "ShadowBday isnt undefined"
_COLUMNS = (
    'strcat(ClusterId, ".", ProcId)', "PoolgateUser", "PoolgateInstitution", "JobStatus",
    "PoolgateAdmitted =?= true", HAS_SHADOW,
)  # fmt: skip


@dataclass(frozen=True)
class Limits:
    max_running: int
    max_idle: int
    max_running_per_user: int
    max_idle_per_user: int


LIMIT_NAMES = [each.name for each in fields(Limits)]


def read_limits(host: Host, *schedd: str) -> dict[str, Limits | None]:
    """By limits_key(), as the running schedd has them. None where a knob is not a number."""
    found: dict[str, Limits | None] = {}
    for knob, text in host.live_knobs(LIMITS_KNOB, *schedd).items():
        words = text.split()
        is_readable = len(words) == len(LIMIT_NAMES) and all(map(str.isdecimal, words))
        found[knob.removeprefix(LIMITS_KNOB)] = Limits(*map(int, words)) if is_readable else None
    return found


def limits_key(institution: str) -> str:
    return knob_name(institution).upper()


@dataclass(frozen=True)
class Queued:
    id: str
    user: str
    institution: str
    state: str  # idle, held, running or ended
    is_admitted: bool


def read_queue(host: Host, *schedd: str, where: str = "true") -> list[Queued]:
    """Oldest first."""
    states = {"1": "idle", "3": "ended", "4": "ended"}
    pilots = [
        Queued(
            job, user, institution,
            "running" if has_shadow == "true" else states.get(status, "held"), admitted == "true",
        )
        for job, user, institution, status, admitted, has_shadow in host.values(
            f"isString(PoolgateInstitution) && {where}", _COLUMNS, *schedd
        )
    ]  # fmt: skip
    return sorted(pilots, key=lambda pilot: tuple(map(int, pilot.id.split("."))))


@dataclass
class Decision:
    admit: list[str] = field(default_factory=list)
    revoke: list[str] = field(default_factory=list)
    remove: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason


def decide(pilots: Sequence[Queued], limits: Mapping[str, Limits | None]) -> Decision:
    """Only an admitted pilot can start, so each takes up a place under the running limits."""
    decision = Decision()
    by_institution: dict[str, list[Queued]] = defaultdict(list)
    for pilot in pilots:
        by_institution[pilot.institution].append(pilot)
    for institution, theirs in by_institution.items():
        if found := limits.get(limits_key(institution)):
            _decide_for(institution, theirs, found, decision)
    return decision


def _decide_for(institution: str, pilots: list[Queued], limits: Limits, decision: Decision) -> None:
    places = Counter(pilot.user for pilot in pilots if pilot.state == "running")
    waiting: Counter[str] = Counter()
    taken, kept = places.total(), 0
    for pilot in _in_turns([pilot for pilot in pilots if pilot.state != "running"], places):
        has_place = taken < limits.max_running and places[pilot.user] < limits.max_running_per_user
        may_start = has_place and pilot.state == "idle"
        if pilot.state != "ended":
            if waiting[pilot.user] >= limits.max_idle_per_user:
                excess = f"{pilot.user} may have {limits.max_idle_per_user}"
            else:
                excess = f"{institution} may have {limits.max_idle}" * (kept >= limits.max_idle)
            if excess:
                decision.remove[f"poolgate: {excess} idle pilots here"].append(pilot.id)
                may_start = False
            else:
                waiting[pilot.user] += 1
                kept += 1
        if may_start != pilot.is_admitted:
            (decision.admit if may_start else decision.revoke).append(pilot.id)
        # One that we revoke may start first, so its place is free only at the next look.
        if may_start or pilot.is_admitted:
            places[pilot.user] += 1
            taken += 1


def _in_turns(pilots: list[Queued], running: Counter[str]) -> list[Queued]:
    """The admitted, then the rest. Within each, the user who has least goes first."""
    held, turn = running.copy(), {}
    for pilot in sorted(pilots, key=lambda p: (not p.is_admitted, p.state != "idle")):
        held[pilot.user] += pilot.state != "ended"
        turn[pilot.id] = (not pilot.is_admitted, pilot.state != "idle", held[pilot.user])
    return sorted(pilots, key=lambda pilot: turn[pilot.id])
