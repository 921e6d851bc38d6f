"""A handle on a testbed's folder: start it, run commands in it, stop it."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.files import is_locked
from poolgate.testbed.accounts import Accounts
from poolgate.testbed.cluster import Cluster
from poolgate.testbed.installation import Installation
from poolgate.waiting import wait_for

POOLS = ("submit", "ce", "site", "gateway")
SLURM = "slurm"  # can be started as if it were a pool
DESCRIPTION = "testbed.json"
_NOT_INHERITED = ("_CONDOR_", "CONDOR_", "X509_", "BEARER_TOKEN", "POOLGATE_CONFIG", "XDG_")


@dataclass(frozen=True)
class Pool:
    name: str
    folder: Path
    port: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def schedd(self) -> str:
        return f"{self.name}@localhost"

    @property
    def domain(self) -> str:
        # The CE's router hands jobs to the site under their own names.
        return "submit.test" if self.name == "submit" else "site.test"


class Testbed:
    __test__ = False  # whatever pytest makes of the name

    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            if root.stat().st_uid != os.geteuid():
                raise PoolgateError(f"the testbed in {root} belongs to another user")
            description = json.loads((root / DESCRIPTION).read_text())
        except FileNotFoundError:
            raise PoolgateError(f"no testbed in {root}; run `poolgate testbed up`") from None
        self.installation = Installation(Path(description["release_dir"]), description["tools"])
        ports = description["ports"]
        self.web_port: int = ports.pop("web")
        self.pools = {name: Pool(name, root / name, port) for name, port in ports.items()}
        self.www = root / "www"
        self.policy = root / "poolgate.yaml"
        self.accounts = Accounts(root)
        self.cluster = Cluster(root / SLURM)
        self._supervisor: subprocess.Popen[bytes] | None = None

    def environment(self, pool: str, user: str | None = None) -> dict[str, str]:
        kept = {k: v for k, v in os.environ.items() if not k.upper().startswith(_NOT_INHERITED)}
        tools = [self.installation.tools, str(self.cluster.tools)]
        ours = {
            "CONDOR_CONFIG": str(self.pools[pool].folder / "condor_config"),
            "POOLGATE_CONFIG": str(self.policy),
            # Whatever the policy says, poolgate stays off the host's own CE, state and cron.
            "POOLGATE_CE_CONFIG": str(self.pools["ce"].folder / "condor_config"),
            "POOLGATE_STATE_DIR": str(self.root / "state"),
            "POOLGATE_ETC": str(self.root / "etc"),
            "PATH": os.pathsep.join(
                [*tools, str(Path(sys.executable).parent), kept.get("PATH", "")]
            ),
            "HOME": str(self.accounts.home(user) if user else self.root),
        }
        if user:
            ours["X509_USER_PROXY"] = str(self.accounts.home(user) / "proxy.pem")
        return kept | ours

    def host(self, pool: str) -> Host:
        """The admin's view of a pool."""
        return Host(self.environment(pool), tuple(self.accounts.command_prefix(None)))

    def run(
        self,
        *command: str | Path,
        pool: str = "submit",
        user: str | None = None,
        env: dict[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as the admin, or as `user` in their home, and capture its output."""
        return subprocess.run(
            [*self.accounts.command_prefix(user), *command],
            env=self.environment(pool, user) | (env or {}),
            cwd=self.accounts.home(user) if user else self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    def start(self, *pools: str, attached: bool = True) -> None:
        """Boot these pools, or all. If attached, they stop with this process, however it ends."""
        pools = pools or POOLS
        if SLURM in pools:
            self.cluster.create()
        mode = "attached" if attached else "detached"
        with open(self.root / "supervisor.log", "ab") as log, open(self._pid_file, "w") as lock:
            # The supervisor inherits the lock: while it is held, the pid in the file is its own.
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._supervisor = subprocess.Popen(
                [sys.executable, "-m", "poolgate.testbed.supervisor", self.root, mode, *pools],
                stdin=subprocess.PIPE if attached else subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                umask=0o022,
            )
            lock.write(str(self._supervisor.pid))
        what = f"the pools to boot (their logs are in {self.root})"
        queries = [[p, "-schedd", self.pools[p].schedd] for p in pools if p != SLURM]
        queries += [["site", "-startd"]] * ("site" in pools) + [[SLURM]] * (SLURM in pools)
        for query in queries:
            wait_for(what, partial(self._is_ready, *query), 90)

    def stop(self) -> None:
        if self.is_running():
            os.kill(int(self._pid_file.read_text()), signal.SIGTERM)
            wait_for("the testbed to stop", lambda: not self.is_running(), 30)
        if self._supervisor:
            self._supervisor.communicate()

    def remove(self) -> None:
        self.stop()
        shutil.rmtree(self.root)

    def is_running(self) -> bool:
        return is_locked(self._pid_file)

    @property
    def _pid_file(self) -> Path:
        return self.root / "supervisor.pid"

    def _is_ready(self, pool: str, *daemon: str) -> bool:
        if not self.is_running():
            said = (self.root / "supervisor.log").read_text()
            raise PoolgateError(f"the testbed stopped while booting:\n{said}")
        if pool == SLURM:
            return "idle" in self.run("sinfo", "-h", "-o", "%t").stdout
        return bool(self.host(pool).attempt("condor_status", *daemon, "-af", "Name").stdout)
