"""Every pool of the testbed under one policy, with poolgate's services and the faults they meet."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import let_overflow
from poolgate.testbed.layout import PILOT_SITE, SITE
from poolgate.testbed.ports import reserve_port
from poolgate.testbed.testbed import POOLS, SLURM
from poolgate.waiting import wait_for

POOLGATE = (sys.executable, "-m", "poolgate")
SITES = {"route": SITE, "tamu": PILOT_SITE, "hpc": "T3_DE_HPC", "desk": "T3_US_Desk"}
LISTED = ("alice", "carol", "dave", "mallory")  # Mallory is banned as well
CAPS = {"route": 8, "tamu": 3, "tamu+priority": 1, "hpc": 2, "desk": 1, "pool": 5, "gateway": 2}
# HTCondor's own ways back from a crash, at the pace of the testbed's other timers.
_RECOVERY = """\
MASTER_BACKOFF_CONSTANT = 20
MASTER_BACKOFF_FACTOR = 1
GRIDMANAGER_RESOURCE_PROBE_INTERVAL = 10
JOB_DEFAULT_LEASE_DURATION = 120
"""


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Pools:
    def __init__(self, bed, stack):
        self.bed, self._stack = bed, stack
        self.state, self.traces = bed.root / "state", bed.root / "traces"
        self.list_port, self.page_port = reserve_port(), reserve_port()
        self.services = {}
        self.faults = defaultdict(int)
        self._commands = {
            "frontend": (*POOLGATE, "frontend", "run"),
            "serve": (*POOLGATE, "serve", "--listen", f"127.0.0.1:{self.page_port}"),
            "overflow": (*POOLGATE, "overflow"),
            "list server": (
                *(sys.executable, "-m", "http.server", str(self.list_port)),
                *("--bind", "127.0.0.1", "--directory", bed.www),
            ),
        }

    def start(self):
        bed = self.bed
        self.state.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m,mode=755", "none", self.state],
                       check=True)  # fmt: skip
        self._stack.callback(subprocess.run, ["umount", "--lazy", self.state])
        self._stack.callback(self._stop_services)
        for pool in bed.pools.values():
            (pool.folder / "config.d/50-soak.conf").write_text(_RECOVERY + "NUM_CPUS = 48\n")
        self.write_list("www/users.txt", LISTED)
        self.write_list("banned.txt", ["mallory"])
        bed.policy.write_text(yaml.safe_dump(self._policy(), sort_keys=False))
        bed.start(*POOLS, SLURM)
        self.start_service("list server")
        for role in ("ce", "schedd", "central-manager", "gateway"):
            pool = "gateway" if role == "gateway" else "submit"
            done = bed.run(*POOLGATE, "install", "--role", role, pool=pool)
            assert done.returncode == 0, done.stderr
        for person in ("alice", "bob"):  # only Alice is on the gateway's list
            let_overflow(bed, person)
        self.start_service("frontend")
        self.start_service("serve")

    def _policy(self):
        routes, policy, overflow = (
            yaml.safe_load((self.bed.root / f"{name}.yaml").read_text())
            for name in ("poolgate", "pilots", "overflow")
        )
        policy = routes | overflow | policy
        policy["lists"] |= routes["lists"] | overflow["lists"]
        policy["lists"] |= {
            "lpc-users": {"source": f"http://127.0.0.1:{self.list_port}/users.txt",
                          "refresh": "5s", "timeout": "3s"},
            "banned": {"source": "banned.txt"},
        }  # fmt: skip
        policy["identity"]["ban"] = ["banned"]
        policy["ce"] |= {"allow": ["pilots", "lpc-users"], "accounts": ["ce-people"]}
        policy["routes"]["lpc"]["max_jobs"] = CAPS["route"]
        frontend = policy["frontend"]
        tamu = frontend["entries"]["tamu"]
        # The jobs are short on purpose, and the CPUs are needed for the daemons.
        small = {"cpus": 4, "max_short_jobs": 1000, "benchmark_after": "never"}
        common = {k: tamu[k] for k in ("memory", "walltime", "idle_timeout", "htcondor_dir")}
        tamu |= small | {"max_pilots": CAPS["tamu"], "warm_up": "5s"}
        tamu["priority"]["max_pilots"] = CAPS["tamu+priority"]
        bed = self.bed
        variables = {"TMPDIR": str(bed.root / "tmp"), "PATH": f"{bed.cluster.tools}:/usr/bin:/bin"}
        slurm = {"type": "slurm", "partition": "hep", "environment": variables}
        binds = ["/usr:/usr:ro", str(self.traces), str(bed.installation.release_dir.parent)]
        container = {"image": str(bed.cluster.image), "binds": binds}
        for name, own in {
            "hpc": {"backend": slurm, "container": container, "allow": "lpc-users", "link": "wan"},
            "desk": {"backend": {"type": "local", "account": "siteusers"}, "shared": True},
        }.items():
            place = {"site": SITES[name], "max_pilots": CAPS[name]}
            frontend["entries"][name] = common | small | place | own
        frontend |= {
            "interval": "5s",
            "back_off": "15s",
            "max_pilots": CAPS["pool"],
            "links": {"wan": {"min_io_jobs": 4}},
        }
        policy["overflow"] |= {"cpus": 2, "idle_timeout": "15s", "interval": "5s"}
        policy["gateway"]["interval"] = "3s"
        policy["gateway"]["institutions"]["notre-dame"]["max_running_per_user"] = CAPS["gateway"]
        return policy | {"monitor": {"interval": "10s", "events": str(self.state / "events")}}

    def write_list(self, name, people):
        (self.bed.root / name).write_text("".join(f"{dn_of(person)}\n" for person in people))

    def start_service(self, name):
        user = "alice" if name == "overflow" else None
        with open(self.bed.root / f"{name}.log", "a") as log:
            self.services[name] = subprocess.Popen(
                [*self.bed.accounts.command_prefix(user), *self._commands[name]],
                env=self.bed.environment("submit", user),
                cwd=self.bed.accounts.home(user) if user else self.bed.root,
                stdout=log,
                stderr=log,
            )
        if port := {"list server": self.list_port, "serve": self.page_port}.get(name):
            wait_for(name, lambda: _listens(port))

    def cron(self):
        """It also stands for Alice, who overflows again whenever the command has ended."""
        done = self.bed.run(*POOLGATE, "lists", "refresh", "--due")
        gateway = self.bed.run(*POOLGATE, "lists", "refresh", "--due", pool="gateway")
        with open(self.bed.root / "cron.log", "a") as log:
            log.write(f"{time.ctime()}\n{done.stdout}{done.stderr}{gateway.stderr}")
        if "overflow" not in self.services or self.services["overflow"].poll() is not None:
            self.start_service("overflow")

    def check_alive(self, *names):
        for name in names:
            assert self.services[name].poll() is None, f"the {name} has ended by itself"

    @contextmanager
    def service_killed(self, name):
        self.faults[name] += 1
        self.check_alive(name)
        self.services[name].kill()
        self.services[name].wait()
        yield
        self.start_service(name)

    @contextmanager
    def daemons_killed(self, name, pool, *daemons):
        """Their master starts them again."""
        pids = [wait_for(f"the {each}", lambda d=each: self.pid_of(pool, d)) for each in daemons]
        self.faults[name] += 1
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        yield

    def pid_of(self, pool, daemon):
        said = self.bed.host(pool).attempt("condor_who", "-quick").stdout
        found = re.search(rf"(?im)^{daemon}_PID = ([1-9]\d*)", said)
        return found and int(found[1])

    @contextmanager
    def disk_filled(self):
        self.faults["full disk"] += 1
        with suppress(OSError), open(self.state / "filler", "wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        yield
        (self.state / "filler").unlink()

    def pilot_processes(self):
        """By name, from the process table, which forgets none."""
        found = defaultdict(list)
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                words = (process / "cmdline").read_text().split("\0")
                name = words[words.index("--name") + 1]
                is_here = (process / "cwd").readlink().is_relative_to(self.bed.root)
                if is_here and any(word.endswith("pilot.pyz") for word in words):
                    found[name].append(process)
        return found

    def _stop_services(self):
        for process in self.services.values():
            process.kill()
            process.wait()
        for processes in self.pilot_processes().values():  # local ones outlive the frontend
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(int(process.name), signal.SIGKILL)
