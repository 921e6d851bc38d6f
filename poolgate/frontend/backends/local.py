"""Pilots as processes on this host. A folder for each is the queue, and its lock shows life."""

import fcntl
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from poolgate.files import exists, is_locked, listed, make_folder, write_whole
from poolgate.frontend.backends.interface import Backend, Batch, Pilot
from poolgate.policy.backends import LocalSettings

# The shell outlives the frontend, holds the lock, and keeps the exit status.
_WRAPPER = 'cd work || exit; "$@" & echo $! > ../pid; wait $!; echo $? > ../status'
_LINE_BYTES = 1000


class LocalBackend(Backend):
    Settings = LocalSettings

    def pilots(self) -> list[Pilot]:
        return [_pilot(path) for path in listed(self.context.folder) if not path.is_file()]

    def submit(self, batch: Batch) -> None:
        account = pwd.getpwnam(self.settings.account) if self.settings.account else None
        owner = (account.pw_uid, account.pw_gid) if account else (os.geteuid(), os.getegid())
        switch = owner[0] != os.geteuid()
        for name in batch.names:
            folder = self.context.folder / name
            make_folder(folder)
            (folder / "work").mkdir(0o700)
            for file in batch.files:
                os.chown(shutil.copy(batch.folder / file, folder / "work"), *owner)
            for result in ("pid", "status"):
                (folder / result).touch()
            for path in ("pid", "status", "work"):
                os.chown(folder / path, *owner)
            with open(folder / "lock", "w") as lock, open(folder / "log", "w") as log:
                fcntl.flock(lock, fcntl.LOCK_EX)
                write_whole(
                    folder / "pilot.json", json.dumps({"user": batch.user, "uid": owner[0]})
                )
                program = ["python3" if switch else sys.executable, *batch.command, name]
                # With -f, setsid forks and returns, so the pilot is not our child.
                subprocess.run(
                    ["setsid", "-f", "sh", "-c", _WRAPPER, "sh", *program],
                    cwd=folder,
                    env={"PATH": f"{os.defpath}:/usr/sbin"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    user=owner[0] if switch else None,
                    group=owner[1] if switch else None,
                    extra_groups=[] if switch else None,
                    check=False,
                )

    def withdraw(self, names: Sequence[str]) -> None:
        """A local pilot is never queued."""

    def remove(self, names: Sequence[str]) -> None:
        for folder in (self.context.folder / name for name in names):
            if not is_locked(folder / "lock"):
                shutil.rmtree(folder)
                continue
            # Payloads can write the pid, so it is believed only of their own account's process.
            with suppress(OSError, ValueError):
                pid = int(_end_of(folder / "pid"))
                uid = json.loads((folder / "pilot.json").read_text())["uid"]
                if Path(f"/proc/{pid}").stat().st_uid == uid:
                    os.kill(pid, signal.SIGTERM)


def _pilot(folder: Path) -> Pilot:
    # A frontend that died, or met a full disk, before starting it is no fault of the entry's.
    if not exists(record := folder / "pilot.json"):
        return Pilot(folder.name, "done", time.time(), exit_status=0)
    user = json.loads(record.read_text())["user"]
    pilot = Pilot(folder.name, "running", min(record.stat().st_mtime, time.time()), user)
    if not is_locked(folder / "lock"):
        status = _end_of(folder / "status")
        unknown = -1 if (folder / "pid").stat().st_size else 0
        is_status = status.isdecimal() and len(status) <= 3
        pilot.state, pilot.exit_status = "done", int(status) if is_status else unknown
        pilot.detail = _end_of(folder / "log")
    return pilot


def _end_of(path: Path) -> str:
    """Its last line. Payloads can make the file as long as they like."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LINE_BYTES))
        return "".join(file.read(_LINE_BYTES).decode(errors="replace").splitlines()[-1:])
