"""Lay out a pilot's folder, and say how HTCondor's programs are run from it."""

from __future__ import annotations

import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from poolgate.startd_hooks.worker import config
from poolgate.startd_hooks.worker.container import IMAGE_PYTHON, SHARED, Container
from poolgate.startd_hooks.worker.life import Life, is_in_slurm
from poolgate.startd_hooks.worker.spec import CRASHED, PilotError, PilotSpec

# An inherited _CONDOR_START would override our START.
_KEPT_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
# The job's own libraries might not suit this Python.
_LINGER = """\
#!/bin/sh
POOLGATE_LD_LIBRARY_PATH=$LD_LIBRARY_PATH LD_LIBRARY_PATH={libraries} exec {command} "$@"
"""
# If Slurm's signal ended it, the daemons would crash before they had handed their jobs back.
_PROCD = """\
#!/bin/sh
trap '' TERM
exec {procd} "$@"
"""


class Daemons:
    def __init__(self, spec: PilotSpec, folder: Path, tarball: Path | None) -> None:
        self._spec, self.folder = spec, folder
        for part in ("log", "spool", "execute", "background", "tokens", SHARED):
            (folder / part).mkdir()
        self._is_contained = bool(spec.container and spec.container.holds_pilot)
        self._release_dir = self._find_htcondor(tarball)
        self._container = Container(spec, folder, self._release_dir) if spec.container else None
        self.environment = {key: os.environ[key] for key in _KEPT_VARIABLES if key in os.environ}
        self.environment |= {"PATH": os.defpath, "CONDOR_CONFIG": str(folder / "condor_config")}
        if self._container:
            self.environment |= self._container.environment

    def command(self, program: str) -> list[str]:
        path = self._release_dir / program
        if self._container and self._is_contained:
            return self._container.command(path)
        return [str(path)]

    def has(self, program: str) -> bool:
        is_the_images = self._is_contained and self._release_dir == Path("/usr")
        return is_the_images or (self._release_dir / program).exists()

    def helper(self, name: str) -> Path | None:
        places = (self._release_dir / folder / name for folder in ("libexec/condor", "libexec"))
        return next(filter(Path.exists, places), None)

    def configure(self, name: str, token: Path, life: Life, site_config: str) -> None:
        spec, folder, release_dir = self._spec, self.folder, self._release_dir
        own_token, own_config = folder / "tokens/pilot", folder / "condor_config"
        own_token.touch(0o600)
        own_token.write_bytes(token.read_bytes())
        base = config.base_config(spec, name, folder, release_dir)
        own_config.write_text(base + site_config, "utf-8")
        if self._container:
            private = [token, *([own_token, own_config] if spec.contains_jobs else [])]
            self._container.check(private, is_in_slurm(), self.environment)
        ours = self._guard_against_slurm(site_config) if is_in_slurm() else ""
        starters = f"{base}{site_config}\n{ours}"
        if self._container and spec.contains_jobs:
            if not self.helper("condor_shared_port"):
                raise PilotError("this HTCondor has no condor_shared_port; pack it again", CRASHED)
            (folder / SHARED / "starter.conf").write_text(starters + config.IN_CONTAINER, "utf-8")
            ours += f"STARTER = {self._script('starter', self._container.starter_script())}\n"
        # The site's settings come before START, so that they can add clauses but remove none.
        start = config.start_config(spec, name, life, os.environ.get("USER_DN"))
        own_config.write_text(f"{base}{site_config}\n{ours}{start}", "utf-8")

    def _guard_against_slurm(self, site_config: str) -> str:
        source = pkgutil.get_data(__package__ or "", "linger.py") or b""
        linger = self._script("linger.py", source.decode())
        words = [IMAGE_PYTHON if self._container else sys.executable, "-IS", str(linger)]
        if "USER_JOB_WRAPPER" in site_config.upper():
            ask = [*self.command("bin/condor_config_val"), "-subsystem", "STARTER"]
            done = subprocess.run(
                [*ask, "USER_JOB_WRAPPER"], env=self.environment, capture_output=True, check=False
            )
            words += os.fsdecode(done.stdout).splitlines()
        libraries = "" if self._container else os.environ.get("LD_LIBRARY_PATH", "")
        wrapper = _LINGER.format(libraries=shlex.quote(libraries), command=shlex.join(words))
        procd = _PROCD.format(procd=shlex.quote(str(self._release_dir / "sbin/condor_procd")))
        return (
            f"STARTER.USER_JOB_WRAPPER = {self._script('linger', wrapper)}\n"
            f"PROCD = {self._script('procd', procd)}\n"
        )

    def _script(self, name: str, text: str) -> Path:
        path = self.folder / SHARED / name
        path.write_text(text, "utf-8")
        path.chmod(0o700)
        return path

    def _find_htcondor(self, tarball: Path | None) -> Path:
        if tarball:
            subprocess.run(["tar", "-xzf", tarball, "-C", self.folder], check=False)
            release_dir = self.folder / "htcondor"
        elif self._spec.htcondor_dir:
            release_dir = Path(self._spec.htcondor_dir)
        elif self._is_contained:
            return Path("/usr")
        else:
            master = shutil.which("condor_master") or "/usr/sbin/condor_master"
            release_dir = Path(master).resolve().parent.parent
        if not (release_dir / "sbin/condor_master").exists():
            raise PilotError(
                f"no HTCondor in {release_dir}; give the entry a `tarball` or an `htcondor_dir`",
                CRASHED,
            )
        return release_dir
