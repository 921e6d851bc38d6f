"""The credentials that get pilots through a CE, and the tokens that let them join the pool."""

import json
import time
from base64 import urlsafe_b64decode
from typing import Any

from cryptography import x509

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.policy.frontend import CredentialFile, Frontend
from poolgate.router.pilot_tokens import identity_for
from poolgate.site_lists.store import format_time

MIN_SECONDS_LEFT = 180  # the gridmanager holds a job whose proxy has under 120


def credential_problem(credential: CredentialFile | None) -> tuple[str, str] | None:
    """A state's name, and its cause. Neither holds any of the credential."""
    if not (path := credential and (credential.proxy or credential.token)):
        return None
    assert credential is not None
    try:
        content = path.read_bytes()
        expiry = _proxy_expiry(content) if credential.proxy else _token_expiry(content)
    except OSError as error:
        return "credential missing", f"{path}: {error.strerror}"
    except (ValueError, LookupError, TypeError):
        kind = "a proxy with its key" if credential.proxy else "a token with an expiry"
        return "credential unreadable", f"{path} is not {kind}"
    if expiry < time.time() + MIN_SECONDS_LEFT:
        return "credential expired", f"{path} is valid until {format_time(expiry)}; renew it"
    return None


def _proxy_expiry(content: bytes) -> float:
    if b"PRIVATE KEY" not in content:
        raise ValueError
    return min(c.not_valid_after_utc for c in x509.load_pem_x509_certificates(content)).timestamp()


def token_claims(content: bytes) -> dict[str, Any]:
    """Unverified. Raises ValueError, LookupError or TypeError."""
    return dict(json.loads(urlsafe_b64decode(content.strip().split(b".")[1] + b"==")))


def _token_expiry(content: bytes) -> float:
    return float(token_claims(content)["exp"])


def mint_token(host: Host, frontend: Frontend, submitter: str | None) -> str:
    """An IDTOKEN that can only advertise, for one submitter's jobs or, with None, anyone's."""
    done = host.attempt(
        "condor_token_create", "-identity", identity_for(submitter), "-key", frontend.signing_key,
        "-lifetime", str(frontend.token_lifetime),
        "-authz", "ADVERTISE_STARTD", "-authz", "ADVERTISE_MASTER",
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
