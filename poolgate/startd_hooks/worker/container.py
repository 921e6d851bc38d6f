"""Run the pilot's daemons, or each job, in an apptainer image.

A job's starter goes into the container with it. From outside, it would read any file of the
pilot's that the job named as its output, and run the job's own pre-command there.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from poolgate.startd_hooks.worker.spec import CRASHED, PilotError, PilotSpec

IMAGE_PYTHON = "/usr/bin/python3"
SANDBOXES = "/srv"  # in a job's container
SHARED = "shared"  # the part of the pilot's folder that jobs' containers see, read-only
_STARTER = """\
#!/bin/sh
# The startd clears this folder away after the job.
own=${{_CONDOR_EXECUTE:-{folder}/spool}}/dir_$$
mkdir -p "$own/srv" || exit
export CONDOR_CONFIG={folder}/{shared}/starter.conf _CONDOR_EXECUTE={sandboxes}
# The starter would end if it could not see its parent's pid.
test -z "$CONDOR_INHERIT" || CONDOR_INHERIT="1 ${{CONDOR_INHERIT#* }}"
exec {launch} --workdir "$own" --bind "$own/srv:{sandboxes}" {image} {starter} "$@"
"""


class Container:
    def __init__(self, spec: PilotSpec, folder: Path, release_dir: Path) -> None:
        assert spec.container
        self._settings, self._folder, self._release_dir = spec.container, folder, release_dir
        if not (program := shutil.which(self._settings.apptainer)):
            problem = f"this worker has no {self._settings.apptainer}; set container.apptainer"
            raise PilotError(problem, CRASHED)
        for bind in (self._settings.image, *self._settings.binds):
            # Looking into it mounts a CVMFS repository.
            if not (os.path.isfile(path := bind.partition(":")[0]) or os.path.exists(f"{path}/.")):
                raise PilotError(f"this worker has no {path}, which its container needs", CRASHED)
        self.environment = {
            # Its helpers for SIF files may be beside it.
            "PATH": f"{os.defpath}:/usr/sbin:{Path(program).resolve().parent}",
            "APPTAINER_CONFIGDIR": str(folder / "spool/apptainer"),
            "APPTAINER_TMPDIR": str(folder / "spool"),
        }
        binds = [str(folder) if self._settings.holds_pilot else _read_only(folder / SHARED)]
        if release_dir != Path("/usr"):  # otherwise it has to be the image's own
            binds.append(_read_only(release_dir))
        self._launch = [program, "--silent", "exec", "--contain", "--pid", "--ipc", "--no-eval"]
        self._launch += ["--no-mount", "cwd", "--pwd", "/", *["--nv"] * bool(spec.gpus)]
        self._launch += ["--bind", ",".join([*self._settings.binds, *binds])]
        (folder / "container").mkdir()

    def command(self, *words: str | Path) -> list[str]:
        scratch = ["--workdir", str(self._folder / "container")]  # or /tmp would be tiny
        return [*self._launch, *scratch, self._settings.image, *map(str, words)]

    def starter_script(self) -> str:
        return _STARTER.format(
            folder=shlex.quote(str(self._folder)),
            shared=SHARED,
            sandboxes=SANDBOXES,
            launch=shlex.join(self._launch),
            image=shlex.quote(self._settings.image),
            starter=shlex.quote(str(self._release_dir / "sbin/condor_starter")),
        )

    def check(self, private: Sequence[Path], needs_python: bool, env: dict[str, str]) -> None:
        """That it starts, has what jobs need, and shows them nothing that is private."""
        tests = {
            f"{shlex.quote(str(self._release_dir / 'sbin/condor_starter'))} -version": (
                "HTCondor does not run in the image; give the entry a `tarball`"
            ),
            **{
                f"test ! -e {shlex.quote(str(seen))}": f"a bind would let jobs read {path}"
                for path in private
                for seen in self._places_of(path.resolve())
            },
        }
        if needs_python:
            tests[f"test -x {IMAGE_PYTHON}"] = f"under Slurm, the image needs {IMAGE_PYTHON}"
        script = "".join(
            f"{test} >/dev/null || {{ echo {shlex.quote(problem)}; exit 1; }}\n"
            for test, problem in tests.items()
        )
        command = self.command("/bin/sh", "-c", script)
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            said = " ".join((done.stdout or done.stderr).split())[-300:]
            raise PilotError(f"cannot use {self._settings.image}: {said}", CRASHED)

    def _places_of(self, path: Path) -> list[Path]:
        """Where it might be inside."""
        places = [path]
        for bind in self._settings.binds:
            source, target = (Path(each) for each in [*bind.split(":"), bind][:2])
            if path.is_relative_to(source.resolve()):
                places.append(target / path.relative_to(source.resolve()))
        return places


def _read_only(path: Path) -> str:
    return f"{path}:{path}:ro"
