"""A secret that clients show to `poolgate serve`."""

from pathlib import Path

from poolgate.errors import UsageError

MIN_SECRET_LENGTH = 16


def read_secret(key: str, path: Path) -> bytes:
    remedy = f"make one with `(umask 077; openssl rand -hex 24 > {path})`"
    try:
        secret = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UsageError(f"{key}: {error.strerror}; {remedy}") from None
    if len(secret) < MIN_SECRET_LENGTH or not (secret.isascii() and secret.isalnum()):
        raise UsageError(f"{key}: is not {MIN_SECRET_LENGTH} or more letters and digits; {remedy}")
    if path.stat().st_mode & 0o007:
        raise UsageError(f"{key}: everyone can read it; run `chmod o= {path}`")
    return secret.encode()
