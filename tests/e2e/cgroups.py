"""A cpu cgroup that an account may divide further, as a batch system might give it."""

import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from poolgate.startd_hooks.worker.yielding import CGROUPS
from poolgate.waiting import wait_for


@contextmanager
def delegated_cgroup(uid):
    """None if this host has none with cpu.idle to give."""
    try:
        top = CGROUPS / "cpu" if (CGROUPS / "cpu").is_dir() else CGROUPS
        cgroup = Path(tempfile.mkdtemp(prefix="poolgate-test-", dir=top))
    except OSError:
        yield None
        return
    try:
        for path in (cgroup, *cgroup.iterdir()):
            os.chown(path, uid, -1)
        yield cgroup if (cgroup / "cpu.idle").exists() else None
    finally:
        for procs in [*cgroup.glob("*/cgroup.procs"), cgroup / "cgroup.procs"]:
            wait_for("the cgroup to empty", lambda procs=procs: _is_emptied(procs))
            procs.parent.rmdir()


def _is_emptied(procs):
    pids = procs.read_text().split()
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    return not pids


def run_in(cgroup):
    return ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"]
