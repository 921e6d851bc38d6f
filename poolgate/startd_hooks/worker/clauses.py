"""The clauses of START. MY is the slot and TARGET the job; anything but true refuses the job."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from poolgate.startd_hooks.worker.spec import PilotError, PilotSpec, dn_key
from poolgate.text.dn import parse_dn, spellings
from poolgate.text.quoting import classad_string, classad_value

SUBMITTER = "TARGET.PoolgateSubmitter"
ADMIN_KNOB = "$(POOLGATE_START:true)"
OPENS_AT = "PoolgateOpensAt"

DRAINING, PHASE, FROZEN_FOR = "PoolgateDraining", "PoolgatePhase", "PoolgateFrozenFor"
SUSPENSION = "PoolgateSuspension"
BACKGROUND_JOB, BACKGROUND_SLOT = "PoolgateBackground", "PoolgateIsBackground"
FOREGROUND_OPEN = "PoolgateForegroundOpen"
BACKGROUND_CPUS, BACKGROUND_MEMORY = "PoolgateBackgroundCpus", "PoolgateBackgroundMemory"
BACKGROUND_YIELDS = "PoolgateBackgroundYields"
TAG = "PoolgateTag"
IS_CPU = f'TARGET.{TAG} =?= "cpu"'
LINK = "PoolgateLink"
# A resource of the slot, so that the startd counts I/O jobs at the moment that it is claimed.
IO_RESOURCE = "PoolgateIO"
IO_REQUEST = f"Request{IO_RESOURCE}"
IO_ALLOWED, IO_UNTIL = "PoolgateIOAllowed", "PoolgateIOUntil"


def all_of(clauses: Iterable[str], between: str = " ") -> str:
    return f" &&{between}".join(f"({clause}) =?= true" for clause in clauses) or "true"


def names_site(sites_attribute: str, required: bool) -> str:
    named = f"stringListMember(MY.GLIDEIN_CMSSite, TARGET.{sites_attribute})"
    return named if required else f"TARGET.{sites_attribute} is undefined || {named}"


def fits_remaining_life(minutes_attribute: str, default_minutes: int) -> str:
    default = f"(MY.{BACKGROUND_SLOT} =?= true ? 0 : {default_minutes})"
    minutes = f"(TARGET.{minutes_attribute} ?: {default})"
    return f"time() + 60 * {minutes} <= MY.GLIDEIN_ToDie && time() < MY.GLIDEIN_ToRetire"


def suits_slot() -> list[str]:
    """Foreground and background jobs never cross, and each slot has its own switch."""
    is_background = f"MY.{BACKGROUND_SLOT} =?= true"
    has_room = " && ".join(
        f"(MY.DynamicSlot =?= true ? 0 : MY.TotalSlot{name} - MY.{name}) + TARGET.Request{name}"
        f" <= MY.{allowed}"
        for name, allowed in (("Cpus", BACKGROUND_CPUS), ("Memory", BACKGROUND_MEMORY))
    )
    is_open = f"MY.{DRAINING} =!= true && MY.{FOREGROUND_OPEN} =!= false"
    return [
        f"(TARGET.{BACKGROUND_JOB} =?= true) == ({is_background})",
        f"{is_background} ? {has_room} : {is_open}",
    ]


def phase(default_job_time: int) -> str:
    """A startd that is shutting down reads nothing more from us, but its jobs are retiring."""
    is_retiring = 'member("Retiring", ChildActivity ?: {Activity}) =?= true'
    is_leaving = f"{DRAINING} =?= true || {is_retiring}"
    return (
        f'time() >= GLIDEIN_ToRetire ? "dead" : '
        f'{is_leaving} || time() + {default_job_time} > GLIDEIN_ToDie ? "draining" : "alive"'
    )


def in_any_group(groups_attribute: str, groups: Iterable[str]) -> str:
    return f"stringListsIntersect(TARGET.{groups_attribute}, {classad_string(','.join(groups))})"


def link_can_feed() -> str:
    """A claim does not pass between the two kinds of job, which would upset the count."""
    is_claim, held = "MY.DynamicSlot =?= true", f"MY.{IO_RESOURCE}"
    running = f"({is_claim} ? 0 : MY.TotalSlot{IO_RESOURCE} - {held})"
    is_open = f"time() < MY.{IO_UNTIL} && {running} < MY.{IO_ALLOWED}"
    return (
        f"{IS_CPU} ? !({is_claim} && ({held} > 0) =?= true) : "
        f"TARGET.{IO_REQUEST} =?= 1 && {held} > 0 && {is_open}"
    )


def is_of_kind(attribute: str, kinds: Iterable[str | float | bool]) -> str:
    return f"member(TARGET.{attribute}, {{{', '.join(map(classad_value, kinds))}}})"


def is_one_of(submitters: Sequence[str], trusted_services: Sequence[str]) -> list[str]:
    """On a schedd without our transform anyone can write the stamp, so it is tested against
    what any schedd proves: the account, or the token."""
    proofs = [
        f"{SUBMITTER} =?= TARGET.User",
        f'{SUBMITTER} =?= strcat(TARGET.AuthTokenIssuer, ",", TARGET.AuthTokenSubject)',
    ]
    if trusted_services:
        is_dn = f'substr({SUBMITTER}, 0, 1) =?= "/"'
        proofs.append(f"{is_dn} && {_is_among('TARGET.User', trusted_services)}")
    return [_is_among(SUBMITTER, submitters), " || ".join(proofs)]


def for_user_dn(user_dn: str, spec: PilotSpec) -> tuple[str, list[str]]:
    """The DN in canonical form, and the clauses that admit only its person."""
    try:
        dn = parse_dn(user_dn.strip())
    except ValueError as reason:
        raise PilotError(f"USER_DN is {user_dn!r}, which is not a DN: {reason}") from None
    names = list(spec.people.get(dn_key(dn), []))
    if spec.trusted_services:
        names += dict.fromkeys([dn, *spellings(dn)])
    if spec.serves is not None:
        names = [name for name in names if name in spec.serves]
    if not names:
        raise PilotError(f"USER_DN is {dn}, who has no account that this pilot can serve")
    return dn, is_one_of(names, spec.trusted_services)


def _is_among(attribute: str, values: Sequence[str]) -> str:
    # Unlike member() and ==, this minds case.
    return f"identicalMember({attribute}, {{{', '.join(map(classad_string, values))}}})"
