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
# `poolgate overflow` submits one on hold to try the gateway, even when it is at its limit.
_IS_TRIAL = "JobStatus == 5 && HoldReasonCode =?= 15 && !PoolgateAdmitted && time() < QDate + 60"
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
            f"isString(PoolgateInstitution) && !({_IS_TRIAL}) && {where}", _COLUMNS, *schedd
        )
    ]  # fmt: skip
    return sorted(pilots, key=lambda pilot: tuple(map(int, pilot.id.split("."))))


@dataclass
class Decision:
    admit: list[str] = field(default_factory=list)
    revoke: list[str] = field(default_factory=list)
    remove: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason


def decide(
    pilots: Sequence[Queued], limits: Mapping[str, Limits | None], turn: int = 0
) -> Decision:
    """Only an admitted pilot can start, so each takes up a place under the running limits.

    Ties between users go another way in each `turn`.
    """
    decision = Decision()
    by_institution: dict[str, list[Queued]] = defaultdict(list)
    for pilot in pilots:
        by_institution[pilot.institution].append(pilot)
    for institution, theirs in by_institution.items():
        if not (found := limits.get(limits_key(institution))):
            continue
        running = [pilot for pilot in theirs if pilot.state == "running"]
        kept = _trim(_in_turns(theirs, turn), found, decision)
        places = _Places(found, running)
        due = [pilot for pilot in kept if pilot.state == "idle" and places.take(pilot)]
        admitted = [p for p in theirs if p.is_admitted and p.state != "running"]
        decision.revoke += sorted({pilot.id for pilot in admitted} - {pilot.id for pilot in due})
        # One that we revoke may start first, so its place is free only at the next look.
        places = _Places(found, running + admitted)
        decision.admit += [p.id for p in due if not p.is_admitted and places.take(p)]
    return decision


class _Places:
    def __init__(self, limits: Limits, holders: list[Queued]) -> None:
        self._limits, self._free = limits, limits.max_running - len(holders)
        self._held = Counter(pilot.user for pilot in holders)

    def take(self, pilot: Queued) -> bool:
        if self._free <= 0 or self._held[pilot.user] >= self._limits.max_running_per_user:
            return False
        self._free -= 1
        self._held[pilot.user] += 1
        return True


def _in_turns(pilots: list[Queued], turn: int) -> list[Queued]:
    """The idle, then the held. Within each, the user who has least goes first."""
    held = Counter(pilot.user for pilot in pilots if pilot.state == "running")
    users = sorted({pilot.user for pilot in pilots})
    lot = {user: (index + turn) % len(users) for index, user in enumerate(users)}
    waiting = [pilot for pilot in pilots if pilot.state in ("idle", "held")]
    order = {}
    for pilot in sorted(waiting, key=lambda each: (each.state != "idle", not each.is_admitted)):
        held[pilot.user] += 1
        order[pilot.id] = (pilot.state != "idle", held[pilot.user], lot[pilot.user])
    return sorted(waiting, key=lambda pilot: order[pilot.id])


def _trim(waiting: list[Queued], limits: Limits, decision: Decision) -> list[Queued]:
    """Those within the idle limits. The rest are removed."""
    kept: list[Queued] = []
    counts: Counter[str] = Counter()
    for pilot in waiting:
        if counts[pilot.user] >= limits.max_idle_per_user:
            excess = f"{pilot.user} may have {limits.max_idle_per_user}"
        elif len(kept) >= limits.max_idle:
            excess = f"{pilot.institution} may have {limits.max_idle}"
        else:
            kept.append(pilot)
            counts[pilot.user] += 1
            continue
        decision.remove[f"poolgate: {excess} idle pilots here"].append(pilot.id)
    return kept
