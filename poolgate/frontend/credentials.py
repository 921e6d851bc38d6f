"""The credentials that get pilots through a CE, and the tokens that let them join the pool."""

import json
import time
from base64 import urlsafe_b64decode
from contextlib import suppress
from typing import Any

lazy from cryptography import x509

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.policy.frontend import CredentialFile, Frontend
from poolgate.router.pilot_tokens import identity_for
from poolgate.site_lists.store import format_time

Validity = tuple[float, float]  # from, until
MIN_SECONDS_LEFT = 180  # the gridmanager holds a job whose proxy has under 120


def credential_problem(credential: CredentialFile | None) -> tuple[str, str] | None:
    """A state's name, and its cause. Neither holds any of the credential."""
    if not (path := credential and (credential.proxy or credential.token)):
        return None
    assert credential is not None
    try:
        _, expiry = _validity(credential)
    except OSError as error:
        return "credential missing", f"{path}: {error.strerror}"
    except ValueError, LookupError, TypeError:
        kind = "a proxy with its key" if credential.proxy else "a token with an expiry"
        return "credential unreadable", f"{path} is not {kind}"
    if expiry < time.time() + MIN_SECONDS_LEFT:
        return "credential expired", f"{path} is valid until {format_time(expiry)}; renew it"
    return None


def validity(credential: CredentialFile | None) -> Validity | None:
    """None if there is none, or if credential_problem() has something to say."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return _validity(credential) if credential else None
    return None


def _validity(credential: CredentialFile) -> Validity:
    if credential.token:
        return token_validity(credential.token.read_bytes())
    assert credential.proxy
    if b"PRIVATE KEY" not in (content := credential.proxy.read_bytes()):
        raise ValueError
    return certificate_validity(content)


def certificate_validity(content: bytes) -> Validity:
    first_to_end = min(
        x509.load_pem_x509_certificates(content), key=lambda c: c.not_valid_after_utc
    )
    return (
        first_to_end.not_valid_before_utc.timestamp(),
        first_to_end.not_valid_after_utc.timestamp(),
    )


def token_claims(content: bytes) -> dict[str, Any]:
    """Unverified. Raises ValueError, LookupError or TypeError."""
    return dict(json.loads(urlsafe_b64decode(content.strip().split(b".")[1] + b"==")))


def token_validity(content: bytes) -> Validity:
    claims = token_claims(content)
    return float(claims.get("iat", 0)), float(claims["exp"])


def mint_token(host: Host, frontend: Frontend, submitter: str | None) -> str:
    """An IDTOKEN to advertise and read with, for one submitter's jobs or, with None, anyone's."""
    done = host.attempt(
        "condor_token_create", "-identity", identity_for(submitter), "-key", frontend.signing_key,
        "-lifetime", str(frontend.token_lifetime),
        "-authz", "ADVERTISE_STARTD", "-authz", "ADVERTISE_MASTER",
        "-authz", "READ",  # for verdicts; in early 23.0, advertising does not imply it
    )  # fmt: skip
    if done.returncode or done.stdout.count(".") != 2:
        raise PoolgateError(
            f"cannot sign a pilot's token with the key {frontend.signing_key}: "
            f"{done.stderr.strip()} It must be in SEC_PASSWORD_DIRECTORY here and on the collector."
        )
    return done.stdout


def token_warnings(frontend: Frontend) -> list[str]:
    return [
        f"frontend.entries.{name}: a pilot's token may expire before it is done: token_lifetime "
        f"is under queue_time plus walltime{' plus suspendable' * bool(entry.suspendable)}"
        for name, entry in frontend.entries.items()
        if frontend.token_lifetime < entry.queue_time + entry.longest_life
    ]
