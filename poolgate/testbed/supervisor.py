"""The process that owns a testbed: it serves the lists, and takes every daemon down with it.

Usage: python -m poolgate.testbed.supervisor FOLDER attached|detached POOL...
An attached supervisor also stops when its stdin closes, that is, when its parent dies.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from poolgate.testbed.testbed import SLURM, Testbed

_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def supervise(testbed: Testbed, attached: bool, pools: list[str]) -> None:
    stop = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    # Daemons leave their session and jobs leave their daemons, but all orphans come to us.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        handler = partial(SimpleHTTPRequestHandler, directory=str(testbed.www))
        server = ThreadingHTTPServer(("127.0.0.1", testbed.web_port), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        if attached:
            threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
        master = [str(testbed.installation.release_dir / "sbin/condor_master"), "-f"]
        commands = [(master, testbed.environment(pool)) for pool in pools if pool != SLURM]
        if SLURM in pools:
            commands += [(each, {"PATH": os.defpath}) for each in testbed.cluster.daemons()]
        for command, environment in commands:
            prefix = testbed.accounts.command_prefix(None, starts_jobs=True)
            subprocess.Popen([*prefix, *command], env=environment, stdin=subprocess.DEVNULL)
        stop.wait()
    finally:
        _kill_descendants()


def _stop_at_end_of_input(stop: threading.Event) -> None:
    os.read(0, 1)
    stop.set()


def _kill_descendants() -> None:
    """Kill our children until none is left: each death hands us the next generation."""
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # processes come and go
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children


if __name__ == "__main__":
    supervise(Testbed(Path(sys.argv[1])), sys.argv[2] == "attached", sys.argv[3:])
