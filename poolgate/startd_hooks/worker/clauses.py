"""The clauses of START. MY is the slot and TARGET the job; anything but true refuses the job."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from poolgate.startd_hooks.worker.spec import PilotError, PilotSpec, dn_key
from poolgate.text.dn import parse_dn, spellings
from poolgate.text.quoting import classad_string, classad_value

SUBMITTER = "TARGET.PoolgateSubmitter"
ADMIN_KNOB = "$(POOLGATE_START:true)"
OPENS_AT = "PoolgateOpensAt"

DRAINING = "PoolgateDraining"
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
    minutes = f"(TARGET.{minutes_attribute} ?: {default_minutes})"
    return f"time() + 60 * {minutes} <= MY.GLIDEIN_ToDie && time() < MY.GLIDEIN_ToRetire"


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
