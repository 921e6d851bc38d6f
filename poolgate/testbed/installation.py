"""Find HTCondor's daemons, or unpack the distribution's package without installing it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from poolgate.testbed.packages import cached, host_suite, run, unpack

DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")
HOW_TO_INSTALL = (
    "Install HTCondor 23.0 or newer, with its daemons on PATH: `dnf install condor` on EL9, or "
    "see https://htcondor.readthedocs.io/en/latest/getting-htcondor/. No service has to run."
)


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
    suite = host_suite(f"HTCondor's daemons are not on PATH. {HOW_TO_INSTALL}")
    suite = "trixie" if suite == "bookworm" else suite  # Debian 12 has no condor package

    def fill(prefix: Path) -> None:
        unpack(suite, prefix, "condor", "patchelf", with_libc=True)
        _relocate(prefix)

    prefix = cached(f"htcondor-{suite}", fill, HOW_TO_INSTALL)
    return Installation(prefix / "usr", str(prefix / "tools"))


def _relocate(prefix: Path) -> None:
    """Point HTCondor's programs at the prefix's own loader and libraries."""
    loader = next(path for path in prefix.glob("**/*-linux-gnu*/ld-linux*.so*") if path.is_file())
    folders = (loader.parent, prefix / "usr/lib" / loader.parent.name, prefix / "usr/lib")
    libraries = ":".join(map(str, (*folders, prefix / "usr/lib/condor")))
    patchelf = (loader, "--library-path", libraries, prefix / "usr/bin/patchelf")
    commands = [*prefix.glob("usr/*bin/condor_*"), *prefix.glob("usr/bin/classad_*")]
    for program in (*commands, *prefix.glob("usr/libexec/condor/*")):
        if program.is_file() and not program.is_symlink() and _is_program(program):
            run(*patchelf, "--set-interpreter", loader, program)
            run(*patchelf, "--force-rpath", "--set-rpath", libraries, program)
    # usr/bin also holds a Python and coreutils that cannot run here, so it stays off PATH.
    (prefix / "tools").mkdir()
    for program in commands:
        (prefix / "tools" / program.name).symlink_to(program)


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith(b"\x7fELF") and b"/ld-linux" in head
