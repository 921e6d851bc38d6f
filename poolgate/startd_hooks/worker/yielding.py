"""Make processes yield the CPU to all others, and see whether they do."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from poolgate.startd_hooks.worker.processes import read_process

CGROUPS = Path("/sys/fs/cgroup")
# Of the foreground's CPU time. A working method gives under 0.02, and a broken one about 1.
MAX_SHARE = 0.1
_TRIAL_SECONDS = 0.4


class Yielder:
    """By cpu.idle if we may make a cgroup. SCHED_IDLE counts only within a scheduling group, and
    the kernel can make each job's session one, so that autogroup is reniced too."""

    def __init__(self, name: str) -> None:
        self._cgroup = _idle_cgroup(f"poolgate-{name}")
        self.method = "cpu.idle" if self._cgroup else "SCHED_IDLE"

    def demote(self, pid: int) -> None:
        """Raises OSError if it should be tried again."""
        if self._cgroup:
            (self._cgroup / "cgroup.procs").write_text(str(pid))
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(ProcessLookupError):
                os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))
        autogroup = Path(f"/proc/{pid}/autogroup")
        if not self._cgroup and autogroup.exists() and autogroup.read_text().endswith(" 0\n"):
            autogroup.write_text("19")  # the kernel allows a host ten of these a second

    def works(self) -> bool:
        """Two spinners share a core, each in a session of its own as jobs are."""
        core = {min(os.sched_getaffinity(0))}
        spin = ["/bin/sh", "-c", "read go; while kill -0 $PPID; do :; done"]
        spinners = [
            subprocess.Popen(spin, stdin=subprocess.PIPE, start_new_session=True) for _ in "fb"
        ]
        foreground, background = (spinner.pid for spinner in spinners)
        try:
            for _ in range(20):
                with suppress(OSError):
                    self.demote(background)
                    break
                time.sleep(0.11)
            for spinner in spinners:
                os.sched_setaffinity(spinner.pid, core)
                assert spinner.stdin
                spinner.stdin.close()
            deadline = time.monotonic() + 30
            while read_process(foreground).cpu_seconds < _TRIAL_SECONDS:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.05)
            lost, used = (read_process(pid).cpu_seconds for pid in (background, foreground))
            return lost <= MAX_SHARE * used
        finally:
            for spinner in spinners:
                spinner.kill()
                spinner.wait()

    def close(self) -> None:
        if self._cgroup:
            with suppress(OSError):
                self._cgroup.rmdir()


def _idle_cgroup(name: str) -> Path | None:
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    version_1 = [f"cpu{path}" for _, controllers, path in lines if "cpu" in controllers.split(",")]
    cgroup = CGROUPS / (version_1[0] if version_1 else lines[-1][2].lstrip("/")) / name
    try:
        cgroup.mkdir()
        if not version_1:  # only a threaded cgroup can sit beside the pilot's own processes
            (cgroup / "cgroup.type").write_text("threaded")
            (cgroup.parent / "cgroup.subtree_control").write_text("+cpu")
        (cgroup / "cpu.idle").write_text("1")
    except OSError:
        with suppress(OSError):
            cgroup.rmdir()
        return None
    return cgroup
