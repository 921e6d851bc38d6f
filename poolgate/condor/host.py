"""One HTCondor configuration and its daemons, reached through HTCondor's own tools.

The tools always match the daemons' version. The Python bindings need not, and then fail to
authenticate; they also hold one configuration a process, where a CE's host has two.
"""

import json
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from poolgate.condor.expressions import MAX_NESTING, Attrs, from_json
from poolgate.errors import PoolgateError

TOOL_TIMEOUT_SECONDS = 300
# Starts each row, so that none is blank, and a line break in a job's text cannot make one up.
_ROW = os.urandom(6).hex()
STOCK_CE_CONFIG = Path("/etc/condor-ce/condor_config")


class NoHTCondorError(PoolgateError):
    """HTCondor is absent, or is a set of tools with no config."""


@dataclass(frozen=True)
class Host:
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    launcher: tuple[str, ...] = ()  # put before each command
    timeout: int = TOOL_TIMEOUT_SECONDS
    account: pwd.struct_passwd | None = None  # to run commands as, if not ourselves
    inherited: tuple[int, ...] = ()  # descriptors that commands keep open
    folder: Path | None = None  # to run commands in

    @property
    def account_name(self) -> str:
        return (self.account or pwd.getpwuid(os.geteuid())).pw_name

    def with_config(self, root_config: str | Path | None) -> Host:
        named = {"CONDOR_CONFIG": str(root_config)} if root_config else {}
        return replace(self, environment=self.environment | named)

    def compute_element(self) -> Host:
        """An HTCondor-CE has a config of its own, beside the batch system's."""
        stock = STOCK_CE_CONFIG if STOCK_CE_CONFIG.exists() else None
        return self.with_config(self.environment.get("POOLGATE_CE_CONFIG") or stock)

    def with_knobs(self, **knobs: str | Path) -> Host:
        named = {f"_CONDOR_{name}": str(value) for name, value in knobs.items()}
        return replace(self, environment=self.environment | named)

    def with_maps(self, maps: Mapping[str, Path]) -> Host:
        """Tools that evaluate userMap() themselves each look for the maps under their own name."""
        names = {f"{tool}_CLASSAD_USER_MAP_NAMES": " ".join(maps) for tool in ("TOOL", "XFORM")}
        return self.with_knobs(**names, **{f"CLASSAD_USER_MAPFILE_{n}": p for n, p in maps.items()})

    def find(self, tool: str) -> str | None:
        # cron's PATH lacks sbin, where condor_reconfig lives.
        return shutil.which(tool, path=self.environment.get("PATH", os.defpath) + ":/usr/sbin")

    def attempt(
        self, tool: str, *arguments: str | Path, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        if not (program := self.find(tool)):
            raise NoHTCondorError(f"{tool} is not on PATH; install HTCondor 23.0 or newer")
        account = self.account
        try:
            return subprocess.run(
                # Ads are UTF-8 whatever the locale.
                [
                    *self.launcher,
                    program,
                    *(str(a).encode(errors="surrogateescape") for a in arguments),
                ],
                env=self.environment | ({"HOME": account.pw_dir} if account else {}),
                cwd=self.folder or ("/" if account else None),
                user=account and account.pw_uid,
                group=account and account.pw_gid,
                extra_groups=account and os.getgrouplist(account.pw_name, account.pw_gid),
                pass_fds=self.inherited,
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=self.timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise PoolgateError(f"{tool} gave no answer in {self.timeout} s") from None

    def run(self, tool: str, *arguments: str | Path, stdin: str = "") -> str:
        done = self.attempt(tool, *arguments, stdin=stdin)
        if done.returncode:
            raise PoolgateError(f"{tool} failed: {(done.stderr or done.stdout).strip()}")
        return done.stdout

    def knob(self, name: str, subsystem: str = "SCHEDD") -> str:
        """A knob's value in the config files, as that daemon reads them; "" if it is unset."""
        # Posing as a daemon, the tool would also load that daemon's maps, however large.
        maps = f"{subsystem}_CLASSAD_USER_MAP_NAMES"
        host = self if name == maps else self.with_knobs(**{maps: ""})
        done = host.attempt("condor_config_val", "-subsystem", subsystem, name)
        if "Neither the environment variable" in done.stderr:
            raise NoHTCondorError("HTCondor has no config on this host; set CONDOR_CONFIG")
        if done.returncode and "Not defined" not in done.stderr:
            raise PoolgateError(f"HTCondor cannot read its config: {done.stderr.strip()}")
        return done.stdout.strip()

    def knob_if_installed(self, name: str) -> str:
        try:
            return self.knob(name)
        except NoHTCondorError:
            return ""

    def is_true(self, name: str) -> bool:
        return self.knob(name).lower() in ("true", "t", "1")

    def live_knob(self, name: str) -> str:
        """A knob's value in the running schedd; "" if it is unset."""
        return self._ask_daemon("schedd", (), name).strip()

    def live_knobs(self, pattern: str, *schedd: str, daemon: str = "schedd") -> dict[str, str]:
        return _dumped(self._ask_daemon(daemon, schedd, "-dump", "-expand", pattern))

    def _ask_daemon(self, daemon: str, where: Sequence[str], *arguments: str) -> str:
        done = self.attempt("condor_config_val", *where, f"-{daemon}", *arguments)
        is_unset = "Not defined" in done.stdout + done.stderr and "-dump" not in arguments
        # Behind a shared port, a dead daemon's knobs are all "Not defined", with this beside it.
        if "Can't" in done.stderr or (done.returncode and not is_unset):
            said = " ".join(done.stderr.split())
            raise PoolgateError(f"the {daemon} does not answer ({said}); start HTCondor first")
        return "" if is_unset else done.stdout

    def daemon_states(self) -> dict[str, str]:
        """As the master has them, such as Alive; by their names in DAEMON_LIST."""
        said = self.attempt("condor_who", "-quick").stdout
        return {name.upper(): state for name, state in re.findall(r'(?m)^(\w+) = "(\w+)"', said)}

    def knobs(self, pattern: str) -> dict[str, str]:
        """The one-line knobs in the files whose names match, by upper-case name."""
        return _dumped(self.run("condor_config_val", "-dump", "-expand", pattern))

    def config_sources(self) -> list[str]:
        lines = self.run("condor_config_val", "-config").splitlines()
        return [line.strip() for line in lines if line.startswith("\t")]

    def root_config(self) -> Path:
        return Path(self.config_sources()[0])

    def values(
        self, constraint: str, expressions: Iterable[str], *options: str
    ) -> list[tuple[str, ...]]:
        """A row for each job that matches. The schedd evaluates the constraint, we the rest."""
        return self._rows(expressions, "condor_q", "-allusers", *options, "-constraint", constraint)

    def past_values(
        self, constraint: str, expressions: Iterable[str], too_old: str
    ) -> list[tuple[str, ...]]:
        """The same from the history, newest first, until a job for which `too_old` holds."""
        command = ("condor_history", "-since", too_old, "-constraint", constraint)
        return self._rows(expressions, *command)

    def _rows(self, expressions: Iterable[str], *command: str) -> list[tuple[str, ...]]:
        columns = [f'"{_ROW}"', *(f"({expression})" for expression in expressions)]
        output = self.run(*command, "-af:t", *columns)
        rows = (line.split("\t") for line in output.split("\n"))
        return [tuple(row[1:]) for row in rows if row[0] == _ROW and len(row) == len(columns)]

    def ads(self, *command: str) -> list[Attrs]:
        """What condor_q or condor_status finds."""
        # Unsorted, condor_q need not hold the ads.
        output = self.run(*command, "-long:json,nosort" if command[0] == "condor_q" else "-json")
        try:
            return list(map(from_json, _decode(output.strip() or "[]")))
        except ValueError:
            raise PoolgateError(f"{command[0]}'s answer was cut short") from None

    def has_job(self, constraint: str, *options: str) -> bool:
        return bool(self.values(constraint, ["ClusterId"], "-limit", "1", *options))

    def act_on_jobs(
        self, constraint: str, tool: str, *arguments: str, queue: Sequence[str] = ()
    ) -> None:
        """The tools fail when no job matches, as happens when the last has just left.

        `queue` is the options that name another schedd.
        """
        # condor_qedit would pass over others' jobs for a superuser who came with a token.
        done = self.with_knobs(CONDOR_Q_ONLY_MY_JOBS="false").attempt(tool, *queue, *arguments)
        if done.returncode and self.has_job(constraint, *queue):
            raise PoolgateError(f"{tool} failed: {(done.stderr or done.stdout).strip()}")

    def reconfig(self) -> None:
        self.run("condor_reconfig")


def _dumped(output: str) -> dict[str, str]:
    return {k.upper(): v.strip() for k, v in re.findall(r"(?m)^([\w.]+) = ?(.*)$", output)}


def _decode(ads: str) -> Any:
    try:
        return json.loads(ads, strict=False)
    except RecursionError:  # one user's nested lists must not hide everyone's jobs
        too_deep = "\n" + "  " * MAX_NESTING
        kept = (ad for ad in ads[1:-1].split("\n,\n") if too_deep not in ad)
        return [json.loads(ad, strict=False) for ad in kept]


def split_list(value: str) -> list[str]:
    """The items of a knob that holds a list."""
    return re.findall(r"[^\s,]+", value)
