"""The verdict, from HTCondor's and Slurm's queues, the process table and the jobs' own traces."""

import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import requests

from poolgate.errors import PoolgateError
from poolgate.testbed.testbed import POOLS
from soaking.pools import CAPS

WARM_UP_SECONDS = 60  # before a process's memory is first noted
_IS_LIVE = "JobStatus != 3 && JobStatus != 4"
_ORDINARY = ("tamu", "hpc", "desk")


class Judge:
    def __init__(self, pools, users):
        self._pools, self._users, self._bed = pools, users, pools.bed
        self._last = {}
        self._is_over = set()
        self.passed = []
        self.peaks = Counter()
        self._born, self._memory = {}, defaultdict(list)
        self.page_errors = 0

    def sample(self):
        """What two samples in a row both hold was there all at once, between them."""
        now = self._under_caps()
        now["pool", "queues"] = {n for (cap, _), ns in now.items() if cap in _ORDINARY for n in ns}
        counts = {key: len(names & self._last.get(key, set())) for key, names in now.items()}
        self._last = now
        for (cap, where), count in counts.items():
            self.peaks[cap] = max(self.peaks[cap], count)
            if count <= CAPS[cap]:
                self._is_over.discard((cap, where))
            elif (cap, where) not in self._is_over:
                self._is_over.add((cap, where))
                self.passed.append(f"{time.ctime()}: {count} under {cap}, by the {where}")

    def _under_caps(self):
        found = defaultdict(set)
        columns = ["PoolgateEntry", "PoolgatePilot", "PoolgateRoute", "GlobalJobId", "JobStatus"]
        for pool in ("submit", "site", "gateway"):
            with suppress(PoolgateError):  # it has been killed
                rows = self._bed.host(pool).values(_IS_LIVE, columns)
                for entry, pilot, route, job, status in rows:
                    if pool == "gateway" and status == "2":
                        found["gateway", "queue"].add(job)
                    elif pool == "submit" and route == "lpc":
                        found["route", "queue"].add(job)
                    elif entry in CAPS:
                        found[entry, "queue" if pool == "submit" else "site"].add(pilot)
        found["hpc", "queue"] = set(self._slurm_jobs("PENDING,RUNNING"))
        for name, processes in self._pools.pilot_processes().items():
            with suppress(OSError):
                if (processes[0] / "cwd").readlink().is_relative_to(self._pools.state):
                    found["desk", "queue"].add(name)
        return found

    def _slurm_jobs(self, states):
        done = self._bed.run("squeue", "-h", "--array", "-t", states, "-o", "%i")
        done.check_returncode()
        return done.stdout.split()

    def sample_services(self):
        for path in ("/", "/metrics"):
            try:
                url = f"http://127.0.0.1:{self._pools.page_port}{path}"
                requests.get(url, timeout=60).raise_for_status()
            except requests.RequestException:
                self.page_errors += 1
        pids = {name: self._pools.services[name].pid for name in ("frontend", "serve")}
        pids["gateway admit"] = self._pools.pid_of("gateway", "POOLGATE_ADMIT")
        for name, pid in pids.items():
            if time.monotonic() > self._born.setdefault(pid, time.monotonic()) + WARM_UP_SECONDS:
                with suppress(OSError, TypeError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    self._memory[name, pid].append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]))

    def growth(self):
        """In MB, by service: the most in any one of its lives."""
        most = defaultdict(float)
        for (name, _), sizes in self._memory.items():
            most[name] = max(most[name], round((sizes[-1] - sizes[0]) / 1024, 1))
        return dict(most)

    def owed(self):
        return [job for job in self._users.jobs.values() if job.is_owed and job.was_heard]

    def lost(self):
        """Jobs whose output is not home, or that the history does not have as completed."""
        succeeded = "JobStatus == 4 && ExitCode =?= 0 && PoolgateRoute is undefined"
        rows = self._bed.host("submit").past_values(succeeded, ["SoakName"], "QDate < 0")
        completed = {name for (name,) in rows}
        lost = [job.name for job in self.owed() if not (job.is_done and job.name in completed)]
        return lost + ["the campaign"] * (not self._users.campaign_is_done())

    def wrongly_admitted(self):
        users, wrong = self._users, set()
        refused = {name for name, job in users.jobs.items() if not job.is_owed}
        for pool in POOLS:
            host = self._bed.host(pool)
            got_in = "isString(PoolgateRoute)" if pool == "submit" else "true"
            seen = host.values(got_in, ["SoakName"])
            seen += host.past_values(got_in, ["SoakName"], "QDate < 0")
            wrong |= refused & {name for (name,) in seen}
        first_user = {}
        for start in sorted(users.starts(), key=lambda each: each.time):
            job, is_own_pilot = start.job, start.pilot and start.entry != "desk"
            place = (start.entry or "route").removesuffix("+priority")
            if (
                job.name in refused
                or place != job.kind
                or (start.entry == "tamu+priority" and job.user != "alice")
                or (is_own_pilot and first_user.setdefault(start.pilot, job.user) != job.user)
                or any(spell.forbids(start) for spell in users.spells)
            ):
                wrong.add(job.name)
        return sorted(wrong)

    def orphans(self):
        """Once the work is done, no pilot, copy or token should be left anywhere."""
        left = []
        for pool in POOLS:
            ours = "isString(PoolgatePilot) || isString(PoolgateRoute)"
            rows = self._bed.host(pool).values(
                ours if pool == "submit" else "true", ["GlobalJobId", "JobStatus"]
            )
            left += [f"{job} in state {status}" for job, status in rows]
        left += [f"Slurm job {job}" for job in self._slurm_jobs("PENDING,RUNNING,COMPLETING")]
        left += [f"the process of pilot {name}" for name in self._pools.pilot_processes()]
        for folder in ("state", "home/*/.local", "home/*/.poolgate/pilots"):
            left += map(str, self._bed.root.glob(f"{folder}/**/*token*"))
        return left

    def ran_again(self):
        return sum(n > 1 for n in Counter(s.job.name for s in self._users.starts()).values())
