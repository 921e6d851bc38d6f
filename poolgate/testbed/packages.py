"""Unpack the distribution's packages into a cache, without installing them."""

import fcntl
import logging
import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from poolgate.errors import PoolgateError

log = logging.getLogger(__name__)

DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def cached(name: str, fill: Callable[[Path], None], remedy: str) -> Path:
    """A folder that is filled once."""
    prefix = _cache_dir() / f"{name}-{platform.machine()}"
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            log.info("Unpacking %s into %s; this happens once", name, prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                fill(prefix)
            except PoolgateError as error:
                raise PoolgateError(f"could not unpack {name}: {error}\nOr: {remedy}") from None
            (prefix / "ready").touch()
    return prefix


def host_suite(remedy: str) -> str:
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if not suite or not shutil.which("apt-get"):
        raise PoolgateError(remedy)
    return suite


def unpack(suite: str, prefix: Path, *packages: str, with_libc: bool = False) -> None:
    """With whatever they need that the host lacks or, `with_libc`, with all of it."""
    apt = prefix / "apt"
    for folder in ("lists/partial", "archives/partial", "none"):
        (apt / folder).mkdir(parents=True)
    (apt / "status").write_bytes(b"" if with_libc else Path("/var/lib/dpkg/status").read_bytes())
    (apt / "sources.list").write_text(_source_line(suite))
    private = {
        "Dir::Etc::sourcelist": apt / "sources.list",
        "Dir::Etc::sourceparts": apt / "none",
        "Dir::State::lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::State::extended_states": apt / "extended_states",
        "Dir::Cache": apt,
        "APT::Sandbox::User": "root",
        "APT::Update::Error-Mode": "any",
        "Acquire::Retries": 3,
        "Debug::NoLocking": "true",
    }
    # The host's hooks would act on the host's own cache and databases.
    (apt / "no-hooks.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    apt_get = ["apt-get", "-c", apt / "no-hooks.conf"]
    apt_get += [f"-o{key}={value}" for key, value in private.items()]
    run(*apt_get, "update")
    options = ("-y", "--download-only", "--reinstall", "--no-install-recommends")
    run(*apt_get, "install", *options, *packages)
    for package in (apt / "archives").glob("*.deb"):
        run("dpkg", "-x", package, prefix)
    shutil.rmtree(apt)


def _cache_dir() -> Path:
    if named := os.environ.get("POOLGATE_CACHE"):
        cache = Path(named).absolute()
    elif os.access("/var/cache", os.W_OK):  # the accounts that run jobs cannot enter root's home
        cache = Path("/var/cache/poolgate")
    else:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "poolgate"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PoolgateError(
            f"cannot create {cache}: {error.strerror}. Set POOLGATE_CACHE to a folder of yours."
        ) from error
    return cache


def _source_line(suite: str) -> str:
    """One apt source, on the mirror that serves the host's own release."""
    release = platform.freedesktop_os_release()
    targets = run(
        "apt-get", "indextargets", "--no-release-info", "--format",
        "$(RELEASE) $(COMPONENT) $(REPO_URI)",
    )  # fmt: skip
    for line in targets.splitlines():
        if line.startswith(f"{release['VERSION_CODENAME']} main "):
            mirror = line.split()[2]
            if release["ID"] == "ubuntu":
                return f"deb {mirror} {suite} main universe\n"
            return f"deb [signed-by={DEBIAN_KEYRING}] {mirror} {suite} main\n"
    raise PoolgateError("apt has no mirror for this release.")


def run(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, umask=0o022
    )
    if done.returncode:
        raise PoolgateError(
            f"{command[0]} said:\n{done.stderr.strip()}\n"
            "Check the mirror and update the archive keyring package."
        )
    return done.stdout
