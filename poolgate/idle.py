"""Let `lists refresh --due` end at once if the last one did all there was, and nothing has changed.

This knows nothing of policies or lists. A run notes a digest of each file before it reads it, and
then until when its result stands. The next run compares. Any doubt means a whole run, so the note
is only a cache. Imports here count in every run.
"""

import os
import stat
import sys
import threading
import time
from contextlib import suppress
from hashlib import file_digest, sha256
lazy from pathlib import Path

lazy from poolgate.files import write_whole

_SETTINGS = ("POOLGATE_", "CONDOR_", "_CONDOR_", "PATH")
_PATIENCE_SECONDS = 2


class Note:
    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._is_whole = True

    def watch(self, *paths: str | os.PathLike[str]) -> None:
        """Call this before they are read, so that no change falls between the two."""
        names = [os.fspath(path) for path in paths]
        digests = _digests(names)
        self._is_whole &= len(digests) == len(names)
        self._digests = digests | self._digests

    def give_up(self) -> None:
        """The run depends on something that cannot be watched."""
        self._is_whole = False

    def save(self, until: float) -> None:
        lines = [f"{_invocation()} {time.time()} {until}"]
        lines += [f"{digest} {path}" for path, digest in self._digests.items()]
        with suppress(OSError):
            if self._is_whole:
                write_whole(Path(_place()), [os.fsencode("\n".join([*lines, "end"]))])


def nothing_is_due() -> bool:
    try:
        with open(_place(), "rb") as file:
            head, *lines, end = os.fsdecode(file.read()).split("\n")
        invocation, since, until = head.split()
        noted = {path: digest for digest, path in (line.split(" ", 1) for line in lines)}
        is_current = end == "end" and float(since) <= time.time() < float(until)
        return is_current and invocation == _invocation() and _digests(list(noted)) == noted
    except OSError, ValueError:
        return False


def _place() -> str:
    """Not in state_dir, as it takes the policy to find that."""
    home = os.path.expanduser("~")
    if os.stat(home).st_uid != os.geteuid():
        raise PermissionError(home)  # under sudo, a user could have root skip a ban
    return f"{home}/.cache/poolgate/refresh-due"


def _invocation() -> str:
    settings = sorted(each for each in os.environ.items() if each[0].upper().startswith(_SETTINGS))
    return _hash((sys.argv[1:], os.getcwd(), __file__, settings))


def _digests(paths: list[str]) -> dict[str, str]:
    """Those that could be had in time: a mount that hangs must not hold up the other lists."""
    found: dict[str, str] = {}

    def read() -> None:
        for path in paths:
            try:
                if digest := _digest(path):
                    found[path] = digest
            except OSError as error:
                found[path] = f"errno-{error.errno}"

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(_PATIENCE_SECONDS)
    return found.copy()


def _digest(path: str) -> str | None:
    """A file by its content and last change, and a folder by its entries' inodes. None for a pipe.

    Content alone would miss a file that was read while it was being written again, just as it was.
    """
    mode, changed = (status := os.stat(path)).st_mode, status.st_ctime_ns
    if stat.S_ISDIR(mode):
        entries = ((name, os.lstat(f"{path}/{name}")) for name in sorted(os.listdir(path)))
        return _hash([(name, s.st_ino, s.st_size, s.st_ctime_ns) for name, s in entries])
    if not stat.S_ISREG(mode) and path != os.devnull:
        return None
    with open(path, "rb") as file:
        return f"{file_digest(file, 'sha256').hexdigest()}-{changed}"


def _hash(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
