"""A one-node Slurm cluster on loopback, with apptainer and an image."""

import os
import platform
import pwd
import shutil
import socket
from pathlib import Path

from poolgate.condor.templates import render_template
from poolgate.errors import PoolgateError
from poolgate.testbed.packages import cached, host_suite, run, unpack
from poolgate.testbed.ports import reserve_port

_PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge")
_SLURM_REMEDY = "the testbed's Slurm comes from apt, so run it on Debian or Ubuntu."
_APPTAINER_REMEDY = "put apptainer on PATH, or micromamba, mamba or conda to fetch it with."
_PROGRAMS = (
    "sbatch", "squeue", "scancel", "scontrol", "sinfo", "munged", "slurmctld", "slurmd",
    "slurmstepd", "sshd",
)  # fmt: skip
_SHIM = """\
#!/bin/sh
SLURM_CONF={folder}/slurm.conf LD_LIBRARY_PATH={libraries} exec {program} "$@"
"""


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tools = folder / "bin"
        self.image = folder / "image"  # its programs are the host's: bind /usr into it

    def create(self) -> None:
        if self.folder.exists():
            return
        suite = host_suite(_SLURM_REMEDY)
        prefix = cached(
            f"slurm-{suite}",
            lambda prefix: unpack(suite, prefix, *_PACKAGES, "openssh-server"),
            _SLURM_REMEDY,
        )
        libraries = prefix / f"usr/lib/{platform.machine()}-linux-gnu"
        # Some have a suffix, which installing them would hide.
        programs = {name: min(prefix.glob(f"usr/*bin/{name}*")) for name in _PROGRAMS}
        for part in (self.folder, self.tools, self.folder / "state", self.folder / "spool"):
            part.mkdir()
            part.chmod(0o755)
        for name, program in programs.items():
            found = f"{libraries}:{libraries}/slurm-wlm"
            shim = _SHIM.format(folder=self.folder, libraries=found, program=program)
            (self.tools / name).write_text(shim)
            (self.tools / name).chmod(0o755)
        (self.tools / "apptainer").symlink_to(_apptainer())
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        config = render_template(
            "poolgate.testbed",
            "slurm.conf",
            folder=self.folder,
            host=socket.gethostname().partition(".")[0],
            user=pwd.getpwuid(os.geteuid()).pw_name,
            plugins=libraries / "slurm-wlm",
            ports=[reserve_port(), reserve_port()],
        )
        (self.folder / "slurm.conf").write_text(config)
        (self.folder / "slurm.conf").chmod(0o644)
        self._create_image()

    def daemons(self) -> list[list[str]]:
        folder, tools = self.folder, self.tools
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        after_munge = ["sh", "-c", 'until test -S "$0"; do sleep 0.05; done; exec "$@"']
        after_munge.append(f"{folder}/munge.socket")
        return [
            [f"{tools}/munged", "--foreground", "--force", f"--socket={after_munge[-1]}", *files],
            [*after_munge, f"{tools}/slurmctld", "-D"],
            [*after_munge, f"{tools}/slurmd", "-D", "-d", f"{tools}/slurmstepd"],
        ]

    def _create_image(self) -> None:
        for part in ("", "usr", "etc", "tmp", "var", "var/tmp", "proc", "sys", "dev", "srv"):
            (self.image / part).mkdir()
            (self.image / part).chmod(0o755)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.image / name).symlink_to(f"usr/{name}")
        for name in ("passwd", "group", "hosts", "resolv.conf", "testbed-image"):
            (self.image / "etc" / name).touch()
            (self.image / "etc" / name).chmod(0o644)


def _apptainer() -> Path:
    if found := shutil.which("apptainer"):
        return Path(found)

    def fill(prefix: Path) -> None:
        if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
            raise PoolgateError("there is nothing to fetch it with.")
        run(
            conda,
            "create",
            "-y",
            "-p",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            "apptainer",
        )

    return cached("apptainer", fill, _APPTAINER_REMEDY) / "bin/apptainer"
