"""What the tests of the frontend and of pilots do to a testbed."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from functools import partial

from poolgate.testbed.jobs import fill_site
from poolgate.testbed.layout import PILOT_SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import Pools


def _starts_if_idle(job):
    return job.values("NumJobStarts", where="JobStatus == 1")


class PilotPools(Pools):
    def __init__(self, bed, stack):
        super().__init__(bed)
        self._stack = stack
        stack.callback(self._stop_local_pilots)

    @property
    def entries(self):
        return self.policy["frontend"]["entries"]

    @property
    def entry(self):
        return self.entries["tamu"]

    def install(self, *roles):
        super().install(*roles or ("ce", "schedd", "central-manager"))

    def use_backend(self, kind, **settings):
        """Without the CE, and without priority pilots."""
        site = self.bed.pools["site"]
        backends = {
            "schedd": {"type": "schedd", "schedd": site.schedd, "pool": site.address},
            "local": {"type": "local", "account": "sitepilot"},
        }
        for key in ("credential", "priority"):
            self.entry.pop(key, None)
        self.entry.update(backend=backends[kind], **settings)

    def job(self, user, *lines, site=PILOT_SITE, **options):
        return self.submit(user, f'+DESIRED_Sites = "{site}"', *lines, **options)

    def script(self, user, text, *lines):
        """A job that runs this shell script."""
        path = self.bed.accounts.home(user) / f"{uuid.uuid4().hex[:8]}.sh"
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return self.job(user, f"executable = {path}", *lines)

    @property
    def gates(self):
        (self.bed.root / "gates").mkdir(exist_ok=True)
        (self.bed.root / "gates").chmod(0o777)
        return self.bed.root / "gates"

    def gated_job(self, user, name, *lines):
        """It says when it has started, and ends when its gate is opened."""
        gate = self.gates / name
        waits = f"echo >>{gate}.started; until test -e {gate}; do sleep 0.2; done; echo finished"
        return self.script(user, waits, *lines)

    def wait_started(self, name, times=1):
        path = self.gates / f"{name}.started"
        wait_for(f"{name} to start", lambda: path.exists() and path.stat().st_size >= times)

    def past(self, job, *expressions):
        """Once it has left the queue."""
        host = self.bed.host("submit")
        read = lambda: host.past_values(job.constraint, expressions, "ClusterId < 0")  # noqa: E731
        return list(wait_for(f"job {job.id} to end", read)[0])

    def fill_site(self):
        fill_site(self.bed)

    def free_site(self):
        self.bed.run("condor_rm", "othervo", pool="site")

    def cycle(self):
        return json.loads(self.poolgate("frontend", "run", "--once", "--json").stdout)

    def plan(self):
        return json.loads(self.poolgate("frontend", "plan", "--json").stdout)

    def pilots(self, *expressions, pool="site", where="JobStatus != 3"):
        return self.bed.host(pool).values(f"isString(PoolgatePilot) && {where}", expressions)

    def slots(self, *attributes, where="true"):
        said = self.bed.run("condor_status", "-constraint", where, "-af:t", *attributes or ["Name"])
        return [line.split("\t") for line in said.stdout.splitlines()]

    def start(self, *command, user=None, env=None):
        """In the background until the test ends. Its output is in the file `log`."""
        log = self.bed.root / f"process-{len(list(self.bed.root.glob('process-*')))}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*self.bed.accounts.command_prefix(user), *command],
                env=self.bed.environment("submit", user) | (env or {}),
                cwd=self.bed.accounts.home(user) if user else self.bed.root,
                stdout=file,
                stderr=file,
            )
        process.log = log
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def start_frontend(self):
        self.save_policy()
        return self.start(sys.executable, "-m", "poolgate", "frontend", "run")

    def token(self, user, *whose):
        path = self.bed.accounts.home(user) / "pilot.token"
        self.poolgate("pilot", "token", path, *whose or ["--shared"])
        self.bed.accounts.give(path, user)
        return path

    def steal_token(self, user):
        """A shared pilot's token, and a function that gives a tool's output when run with it."""
        (tokens := self.bed.accounts.home(user) / "tokens").mkdir()
        as_pilot = {
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens),
        }

        def run(*command):
            done = self.bed.run(*command, user=user, env=as_pilot)
            return done.stdout + done.stderr

        return self.token(user).rename(tokens / "pilot"), run

    def start_pilot(self, user, *options, token_for=(), **env):
        """As from the user's own batch script."""
        folder = self.bed.accounts.home(user) / "pilot"
        self.poolgate("pilot", "bundle", folder, "--entry", "tamu", *options)
        files = (folder / "pilot.pyz", folder / "pilot.json", self.token(user, *token_for))
        env |= {"PATH": os.defpath, "TMPDIR": str(self.bed.root / "tmp")}
        return self.start(*files, user=user, env=env)

    def assert_never_started(self, *jobs):
        self.wait_for_negotiation()
        for job in jobs:
            # One that a claim has refused shows as running for ten seconds.
            assert wait_for(f"job {job.id} to be idle", partial(_starts_if_idle, job), 30) == ["0"]

    def _stop_local_pilots(self):
        for path in self.bed.root.glob("state/frontend/backends/*/*/pid"):
            if not path.with_name("status").read_text():
                with suppress(ProcessLookupError, ValueError):
                    os.kill(int(path.read_text()), signal.SIGKILL)
