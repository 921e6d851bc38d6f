"""How long a pilot has."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress

from poolgate.startd_hooks.worker.spec import PilotSpec, say

FROZEN_SECONDS = 10  # a longer gap between two looks at the clock is a suspension


def end_of_life(walltime: int) -> tuple[int, int]:
    """Seconds from the start to GLIDEIN_ToRetire and to GLIDEIN_ToDie.

    The pilot leaves a little early, so that it is never the batch system that kills it.
    """
    margin = min(300, max(3, walltime // 50))
    return walltime - 2 * margin, walltime - margin


def is_in_slurm() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _slurm_end() -> int | None:
    if (stated := os.environ.get("SLURM_JOB_END_TIME", "")).isdigit():  # since 23.02
        return int(stated)
    # An array's own id stands for all its tasks.
    task = [os.environ.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK")]
    job = "_".join(filter(None, task)) or os.environ["SLURM_JOB_ID"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        command = ["squeue", "--noheader", "--format=%e", f"--jobs={job}"]
        environment = {**os.environ, "SLURM_TIME_FORMAT": "%s"}
        return int(subprocess.check_output(command, env=environment, timeout=60))
    say("Slurm gives no end for this allocation, so the entry's walltime stands")
    return None


class Life:
    def __init__(self, spec: PilotSpec) -> None:
        self._spec, self._looked = spec, time.time()
        started, walltime = int(self._looked), spec.walltime
        if is_in_slurm() and (end := _slurm_end()):
            walltime = min(walltime, end - started)
        self.to_retire, self.to_die = (started + each for each in end_of_life(walltime))
        self.frozen_for = 0

    def now(self) -> float:
        """The time, less what a suspendable pilot has spent frozen. Call it every second."""
        now = time.time()
        if self._spec.suspension and now - self._looked > FROZEN_SECONDS:
            self.frozen_for += int(now - self._looked)
        self._looked = now
        return now - self.frozen_for

    @property
    def is_in_tail(self) -> bool:
        """Whether only jobs that state a short time still fit."""
        return self.now() + self._spec.default_job_time > self.to_die
