"""Find HTCondor's daemons, or unpack the distribution's package without installing it."""

import fcntl
import logging
import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from poolgate.errors import PoolgateError

log = logging.getLogger(__name__)

DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")
HOW_TO_INSTALL = (
    "Install HTCondor 23.0 or newer, with its daemons on PATH: `dnf install condor` on EL9, or "
    "see https://htcondor.readthedocs.io/en/latest/getting-htcondor/. No service has to run."
)
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass(frozen=True)
class Installation:
    release_dir: Path
    tools: str  # for PATH

    @property
    def libexec(self) -> Path:
        packaged = self.release_dir / "libexec/condor"
        return packaged if packaged.is_dir() else self.release_dir / "libexec"


def find_or_unpack() -> Installation:
    # Ordinary users often lack sbin on their PATH, so a tool leads us to the daemons.
    if tool := shutil.which("condor_submit"):
        release = Path(tool).resolve().parent.parent
        if all((release / "sbin" / f"condor_{name}").exists() for name in DAEMONS):
            return Installation(release, str(Path(tool).parent))
    suite = _suite_with_condor()
    prefix = _cache_dir() / f"htcondor-{suite}-{platform.machine()}"
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            log.info("Unpacking HTCondor (%s) into %s; this happens once", suite, prefix)
            _unpack(suite, prefix)
    return Installation(prefix / "usr", str(prefix / "tools"))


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


def _suite_with_condor() -> str:
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if not suite or not shutil.which("apt-get"):
        raise PoolgateError(f"HTCondor's daemons are not on PATH. {HOW_TO_INSTALL}")
    return "trixie" if suite == "bookworm" else suite  # Debian 12 has no condor package


def _source_line(suite: str) -> str:
    """One apt source, on the mirror that serves the host's own release."""
    release = platform.freedesktop_os_release()
    targets = _run(
        "apt-get", "indextargets", "--no-release-info", "--format",
        "$(RELEASE) $(COMPONENT) $(REPO_URI)",
    )  # fmt: skip
    for line in targets.splitlines():
        if line.startswith(f"{release['VERSION_CODENAME']} main "):
            mirror = line.split()[2]
            if release["ID"] == "ubuntu":
                return f"deb {mirror} {suite} main universe\n"
            return f"deb [signed-by={DEBIAN_KEYRING}] {mirror} {suite} main\n"
    raise PoolgateError(f"apt has no mirror for this release. {HOW_TO_INSTALL}")


def _unpack(suite: str, prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    apt = prefix / "apt"
    for folder in ("lists/partial", "archives/partial", "none"):
        (apt / folder).mkdir(parents=True)
    (apt / "status").touch()  # with nothing installed, apt fetches every library down to libc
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
    _run(*apt_get, "update")
    _run(
        *apt_get, "install", "-y", "--download-only", "--no-install-recommends",
        "condor", "patchelf",
    )  # fmt: skip
    for package in (apt / "archives").glob("*.deb"):
        _run("dpkg", "-x", package, prefix)
    shutil.rmtree(apt)
    _relocate(prefix)
    (prefix / "ready").touch()


def _relocate(prefix: Path) -> None:
    """Point HTCondor's programs at the prefix's own loader and libraries."""
    loader = next(path for path in prefix.glob("**/*-linux-gnu*/ld-linux*.so*") if path.is_file())
    folders = (loader.parent, prefix / "usr/lib" / loader.parent.name, prefix / "usr/lib")
    libraries = ":".join(map(str, (*folders, prefix / "usr/lib/condor")))
    patchelf = (loader, "--library-path", libraries, prefix / "usr/bin/patchelf")
    commands = [*prefix.glob("usr/*bin/condor_*"), *prefix.glob("usr/bin/classad_*")]
    for program in (*commands, *prefix.glob("usr/libexec/condor/*")):
        if program.is_file() and not program.is_symlink() and _is_program(program):
            _run(*patchelf, "--set-interpreter", loader, program)
            _run(*patchelf, "--force-rpath", "--set-rpath", libraries, program)
    # usr/bin also holds a Python and coreutils that cannot run here, so it stays off PATH.
    (prefix / "tools").mkdir()
    for program in commands:
        (prefix / "tools" / program.name).symlink_to(program)


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith(b"\x7fELF") and b"/ld-linux" in head


def _run(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, umask=0o022
    )
    if done.returncode:
        raise PoolgateError(
            f"could not unpack HTCondor: {command[0]} said:\n{done.stderr.strip()}\n"
            f"Check the mirror and update the archive keyring package. Or: {HOW_TO_INSTALL}"
        )
    return done.stdout
