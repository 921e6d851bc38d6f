"""The testbed's people and accounts. As root they are real, yet the host never sees them."""

import os
import pwd
import shlex
import shutil
import stat
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import poolgate
from poolgate.errors import PoolgateError

PEOPLE = ("alice", "bob", "carol", "dave", "mallory", "crab")
CE_ACCOUNTS = (
    *(f"site{person}" for person in PEOPLE),
    "siteusers",
    "othervo",
    "sitepilot",
    "sitelocal",
)
FRONTEND = "frontend"  # submits pilots
_NAMES = ("condor", *PEOPLE, *CE_ACCOUNTS, FRONTEND)
_FIRST_UID = 42000
_BIND = 'mount --bind "$1/passwd" /etc/passwd && mount --bind "$1/group" /etc/group'
_OPEN_PYTHON = "open-python.sh"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int


def dn_of(person: str) -> str:
    return f"/DC=test/DC=poolgate/OU=People/CN={person.title()}"


class Accounts:
    """Root gets an account for each name. Anyone else plays every part with their own."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.multi_user = os.geteuid() == 0

    def __getitem__(self, name: str) -> Account:
        if name not in _NAMES:
            raise PoolgateError(f"the testbed has no account {name!r}; try {', '.join(PEOPLE)}")
        if self.multi_user:
            uid = _FIRST_UID + _NAMES.index(name)
            return Account(name, uid, uid)
        try:
            return Account(pwd.getpwuid(os.geteuid()).pw_name, os.geteuid(), os.getegid())
        except KeyError:
            raise PoolgateError("HTCondor needs your uid to have a passwd entry") from None

    def home(self, name: str) -> Path:
        return self._root / "home" / name

    def create(self) -> None:
        for name in _NAMES:
            self.home(name).mkdir(parents=True)
            self.give(self.home(name), name)
        if not self.multi_user:
            return
        ours = [self[name] for name in _NAMES]
        users = [f"{a.name}:x:{a.uid}:{a.gid}::{self.home(a.name)}:/bin/sh" for a in ours]
        for file, lines in (("passwd", users), ("group", [f"{a.name}:x:{a.gid}:" for a in ours])):
            # Ours come first, so they win over an account of the same name on the host.
            (self._root / file).write_text("\n".join([*lines, Path("/etc", file).read_text()]))
        (self._root / "open").mkdir()
        (self._root / _OPEN_PYTHON).write_text(_opening_python(self._root / "open"))
        self._check_namespaces()

    def give(self, path: Path, name: str) -> None:
        os.chown(path, self[name].uid, self[name].gid)

    def command_prefix(self, name: str | None, starts_jobs: bool = False) -> list[str]:
        """What runs a command as `name`, or as the admin, with the testbed's accounts in view."""
        if not self.multi_user:
            return []
        steps = [_BIND, *[f'. "$1/{_OPEN_PYTHON}"'] * bool(name or starts_jobs), "shift"]
        script = " && ".join([*steps, 'exec "$@"'])
        prefix = ["unshare", "--mount", "sh", "-c", script, "sh", str(self._root)]
        if name:
            account = self[name]
            prefix += ["setpriv", f"--reuid={account.uid}", f"--regid={account.gid}"]
            prefix += ["--clear-groups"]
        return prefix

    def _check_namespaces(self) -> None:
        if not shutil.which("unshare") or not shutil.which("setpriv"):
            raise PoolgateError("as root, the testbed needs unshare and setpriv from util-linux")
        probe = [*self.command_prefix("alice"), "ls", str(self.home("alice"))]
        done = subprocess.run(probe, capture_output=True, text=True, check=False)
        if done.returncode:
            raise PoolgateError(
                f"the testbed's accounts do not work here: {done.stderr.strip()}\n"
                "They need a mount namespace, and a folder that every account can reach. "
                "Otherwise, run the testbed as an ordinary user."
            )


def _opening_python(scratch: Path) -> str:
    """Commands that let every account in a mount namespace run this poolgate.

    A closed folder on the way to it, such as /root, is covered by one that holds only that.
    """
    hidden: dict[Path, list[Path]] = {}
    needed = [Path(each) for each in (sys.base_prefix, sys.prefix, *poolgate.__path__)]
    # A link, such as one of pyenv's versions, must be in reach as well as its target.
    for path in sorted({*needed, *map(Path.resolve, needed)}):
        closed = (each for each in reversed(path.parents) if not each.stat().st_mode & stat.S_IXOTH)
        if top := next(closed, None):
            hidden.setdefault(top, []).append(path)
    commands: list[list[str | Path]] = [["true"]]
    for top, paths in hidden.items():
        commands.append(["mount", "-t", "tmpfs", "-o", "mode=755", "none", scratch])
        for path in paths:
            place = scratch / path.relative_to(top)
            commands += [["install", "-d", place], ["mount", "--bind", path, place]]
        commands.append(["mount", "--no-mtab", "--move", scratch, top])
    return " &&\n".join(shlex.join(map(str, words)) for words in commands) + "\n"
