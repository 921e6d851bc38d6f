"""A shell in the frontend's folder on a cluster: on this host, or through ssh."""

import io
import shlex
import tarfile
from base64 import b64encode
from collections.abc import Sequence

from poolgate.errors import PoolgateError
from poolgate.frontend.backends.interface import Context
from poolgate.policy.backends import SlurmSettings

_START = "--- poolgate ---"  # a login may print a banner first


class Shell:
    def __init__(self, settings: SlurmSettings, context: Context) -> None:
        self._host, self._destination = context.host, settings.ssh
        folder = f"{settings.folder or '$HOME/.poolgate/pilots'}/{context.frontend}"
        named = shlex.join(f"{name}={value}" for name, value in settings.environment.items())
        # None of the frontend's own environment, which jobs would inherit.
        kept = 'HOME="$HOME" PATH="$PATH" ${SLURM_CONF:+SLURM_CONF="$SLURM_CONF"}'
        self._start = f'umask 077; mkdir -p "{folder}"; cd "{folder}"; exec env -i {kept} {named}'

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for shells that see the same queue and files."""
        return self._destination, self._host.account_name, self._start

    def run(self, *lines: str) -> str:
        """Until one fails."""
        script = "\n".join([f"echo '{_START}'", "{", *lines, "} </dev/null\n"])
        return self._run("-s", script).partition(f"{_START}\n")[2]

    def upload(self, name: str, contents: dict[str, bytes]) -> str:
        """Through stdin, so that no token is on a command line. Returns the new folder."""
        packed, folder = io.BytesIO(), f"new.{name}"
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for file, content in contents.items():
                member = tarfile.TarInfo(file)
                member.size, member.mode = len(content), 0o600
                archive.addfile(member, io.BytesIO(content))
        script = (  # a lost connection may have left an earlier one
            "find . -maxdepth 1 -name 'new.*' -mmin +60 -exec rm -rf {} +; "
            f"mkdir {folder}; base64 -d | tar -xmf - -C {folder} || {{ rm -rf {folder}; exit 1; }}"
        )
        # With -m, the files are not so old that a scratch file system would purge them.
        self._run(f"-c {shlex.quote(script)}", b64encode(packed.getvalue()).decode())
        return folder

    def _run(self, arguments: str, stdin: str) -> str:
        command: Sequence[str] = ("sh", "-ec", f"{self._start} sh -e {arguments}")
        if self._destination:
            command = ("ssh", "-o", "BatchMode=yes", "-T", self._destination, shlex.join(command))
        if not self._host.find(command[0]):
            raise PoolgateError(f"{command[0]} is not on PATH; install it")
        done = self._host.attempt(*command, stdin=stdin)
        if done.returncode:
            place = self._destination or "this host"
            raise PoolgateError(f"Slurm at {place}: {done.stderr.strip()}")
        return done.stdout
