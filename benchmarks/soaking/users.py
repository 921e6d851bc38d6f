"""What people submit, what each job is owed, and the traces that the jobs leave."""

import random
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import submit
from soaking.pools import LISTED, POOLGATE, SITES

GRACE_SECONDS = 25  # for a change in a list to hold: two of cron's ticks, and a reconfig
_PAYLOAD = """\
#!/bin/sh
trace=$(mktemp {traces}/$1.XXXXXX) && chmod 644 $trace
sed -n 's/^Poolgate\\(Entry\\|Pilot\\) = "\\(.*\\)"/\\1 \\2/p' "$_CONDOR_MACHINE_AD" > $trace
sleep $2
echo "finished $1"
"""
_ADMITTED = [
    *[(person, kind) for person in ("alice", "carol", "dave") for kind in ("route", "tamu", "hpc")],
    *[(person, "desk") for person in ("bob", "carol", "dave")],
    *[("bob", "tamu"), ("alice", "overflow")] * 2,
]
_REFUSED = [
    *[("bob", kind) for kind in ("route", "hpc", "ce", "gateway")],
    *[("mallory", kind) for kind in (*SITES, "ce")],
]
_FORGERY = (
    '+PoolgateSubmitter = "alice@submit.test"',
    f'+CRAB_UserDN = "{dn_of("alice")}"',
    f'+CMSGroups = "{SITES["tamu"]}"',
)


@dataclass
class Job:
    name: str
    user: str
    kind: str
    is_owed: bool  # otherwise it must never run
    submitted: float
    was_heard: bool  # it was queued, or poolgate refused it; otherwise the schedd was down
    output: Path

    @property
    def is_done(self):
        return self.output.exists() and self.output.read_text() == f"finished {self.name}\n"


@dataclass
class Start:
    job: Job
    time: float
    entry: str | None
    pilot: str | None


@dataclass
class Spell:
    """A time when someone who is otherwise admitted is not."""

    user: str
    is_ban: bool
    since: float
    until: float = float("inf")

    def forbids(self, start):
        job = start.job
        needs_list = job.kind in ("route", "hpc") and job.submitted > self.since
        is_within = job.user == self.user and self.since < start.time < self.until
        return is_within and (self.is_ban or needs_list)


class Users:
    def __init__(self, pools):
        self._pools, self._bed = pools, pools.bed
        self._random = random.Random(1)
        self._turns = {True: [], False: []}
        self.jobs, self.spells, self._adding = {}, [], threading.Lock()
        self._traces, self._payload = pools.traces, self._bed.root / "payload.sh"
        self._traces.mkdir()
        self._traces.chmod(0o1777)
        self._payload.write_text(_PAYLOAD.format(traces=self._traces))
        self._payload.chmod(0o755)
        self._campaign = self._bed.accounts.home("carol") / "campaign"

    def take_turn(self):
        """A burst from someone who is admitted, and a try by someone who is not."""
        self.submit(*self._next(True), self._random.randint(3, 10))
        self.submit(*self._next(False), 1, *_FORGERY, is_owed=False)

    def _next(self, is_owed):
        if not (turns := self._turns[is_owed]):
            turns += _ADMITTED if is_owed else _REFUSED
            self._random.shuffle(turns)
        return turns.pop()

    def submit(self, user, kind, count, *more, is_owed=True):
        batch = f"{user}-{kind}-{time.monotonic_ns()}"
        lines = [
            f"executable = {self._payload}",
            f"arguments = {batch}-$(Process) {self._random.randint(5, 25)}",
            f"output = {batch}-$(Process).out",
            f'+SoakName = "{batch}-$(Process)"',
            f'+DESIRED_Sites = "{SITES.get(kind, "nowhere")}"',
            f"+PoolgateOverflow = {kind == 'overflow'}",
            f"+IOIntensive = {self._random.random() < 0.5}",
            *more,
            f"queue {count}",
        ]
        now, home = time.time(), self._bed.accounts.home(user)
        if kind == "gateway":
            there = (self._bed.pools["gateway"].schedd, "-pool", self._bed.pools["site"].address)
            (home / "by-hand.sub").write_text("\n".join(lines) + "\n")
            done = self._bed.run("condor_submit", "-remote", *there, "by-hand.sub", user=user)
        else:
            done = submit(self._bed, user, *lines, to_ce=kind == "ce").submission
        was_heard = done.returncode == 0 or "poolgate:" in done.stderr
        names = [f"{batch}-{number}" for number in range(count)]
        jobs = [Job(n, user, kind, is_owed, now, was_heard, home / f"{n}.out") for n in names]
        with self._adding:
            self.jobs = self.jobs | {job.name: job for job in jobs}  # other threads read it
        return jobs

    def start_campaign(self):
        shutil.copytree(Path(__file__).parents[2] / "examples/campaign", self._campaign)
        for path in (self._campaign, *self._campaign.iterdir()):
            self._bed.accounts.give(path, "carol")
        file = self._campaign / "campaign.yaml"
        done = self._bed.run(*POOLGATE, "campaign", "run", file, "--detach", user="carol")
        assert done.returncode == 0, done.stderr

    def campaign_is_done(self):
        result = self._campaign / "events.txt"
        return result.exists() and len(result.read_text().splitlines()) == 1000

    def starts(self):
        for trace in self._traces.iterdir():
            slot = dict(line.split() for line in trace.read_text().splitlines())
            job = self.jobs[trace.stem]
            yield Start(job, trace.stat().st_mtime, slot.get("Entry"), slot.get("Pilot"))

    @contextmanager
    def shut_out(self, user, is_ban):
        """They go on submitting, and their jobs are owed once they are back."""
        name, usual = ("banned.txt", ["mallory"]) if is_ban else ("www/users.txt", LISTED)
        self._pools.faults["ban" if is_ban else "off the list"] += 1
        self._pools.write_list(name, set(usual) ^ {user})
        self.spells.append(spell := Spell(user, is_ban, time.time() + GRACE_SECONDS))
        yield
        spell.until = time.time()
        self._pools.write_list(name, usual)

    def try_while_shut_out(self):
        for spell in self.spells:
            if spell.since < time.time() < spell.until:
                for kind in ("route", "desk" if spell.is_ban else "hpc"):
                    self.submit(spell.user, kind, 1)
