"""A pilot's token names the one submitter whose jobs a schedd will give its slots.

Payloads can read the token and advertise a slot of their own with it, so this cannot be left
to the pilot's START.
"""

from poolgate.router.identity import DN, SUBMITTER, is_not_banned
from poolgate.startd_hooks.worker.token_domains import SHARED_DOMAIN, USER_DOMAIN, is_from_a_pilot

SHARED_IDENTITY = f"pilot@{SHARED_DOMAIN}"
_ESCAPES = {"%": "%25", "@": "%40"}  # an identity has one @


def identity_for(submitter: str | None) -> str:
    if submitter is None:
        return SHARED_IDENTITY
    for character, escape in _ESCAPES.items():
        submitter = submitter.replace(character, escape)
    return f"{submitter}@{USER_DOMAIN}"


def may_use_slot(slot: str, job: str) -> str:
    """`slot` and `job` are the scopes that the two ads have where this is evaluated."""
    identity = f"{slot}.AuthenticatedIdentity"
    is_bound = f'regexp("@{USER_DOMAIN}$", {identity}) =?= true'
    return f"(!({is_bound}) || {is_for(identity, job)})"


def is_for(identity: str, job: str) -> str:
    """Whether the token with that identity, an expression, is the job's submitter's."""
    tests = (f"{identity} =?= {_identity_of(f'{job}.{name}')}" for name in (SUBMITTER, DN))
    return f"({' || '.join(tests)})"


def is_not_banned_from_pilots() -> str:
    is_pilot = is_from_a_pilot("SLOT.")
    return f"({is_not_banned(f'JOB.{SUBMITTER}')} && {is_not_banned('JOB.User')} || !{is_pilot})"


def _identity_of(submitter: str) -> str:
    for character, escape in _ESCAPES.items():
        submitter = f'replaceAll("{character}", {submitter}, "{escape}")'
    return f'strcat({submitter}, "@{USER_DOMAIN}")'
