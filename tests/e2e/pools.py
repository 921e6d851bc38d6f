"""What the end-to-end tests do to a testbed."""

import json
import sys

import yaml

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.credentials import ISSUER, Certificate
from poolgate.testbed.jobs import submit, wait_for_polls
from poolgate.testbed.layout import write_secret
from poolgate.waiting import wait_for

NEVER_STARTS = "requirements = TARGET.NoSuchThing =?= true"
RUNS_LONG = ("executable = /bin/sleep", "transfer_executable = false", "arguments = 900")
# Attributes of which the last, Huge, is a string of 10 GB.
HUGE = [f'Part0 = "{"a" * 1000}"'] + [
    f"{name} = strcat({', '.join([f'Part{level}'] * 10)})"
    for level, name in enumerate([*(f"Part{n}" for n in range(1, 7)), "Huge"])
]
IS_COPY = "RoutedFromJobId isnt undefined && JobStatus != 3"


def token_of(person):
    return f"{ISSUER},{person}"


class Pools:
    def __init__(self, bed):
        self.bed = bed
        self.policy = yaml.safe_load(bed.policy.read_text())
        launcher = bed.accounts.command_prefix(None)
        self.refresh_command = [*launcher, sys.executable, "-m", "poolgate", "lists", "refresh"]

    def save_policy(self):
        self.bed.policy.write_text(yaml.safe_dump(self.policy, sort_keys=False))

    def poolgate(self, *arguments, status=0, **where):
        self.save_policy()
        done = self.bed.run(sys.executable, "-m", "poolgate", *arguments, **where)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def install(self, *roles):
        for role in roles or ("ce", "schedd"):
            self.poolgate("install", "--role", role)

    def serve(self, *members):
        (self.bed.www / "users.txt").write_text("".join(f"{member}\n" for member in members))

    def list_only(self, *people):
        self.serve(*map(dn_of, people))
        self.poolgate("lists", "refresh")

    def append(self, name, text):
        with (self.bed.root / name).open("a") as file:
            file.write(text + "\n")

    def configure(self, text, pool="submit", name="50-admin.conf"):
        """Add to the admin's own config, and return when the schedd has loaded it."""
        path = self.bed.pools[pool].folder / "config.d" / name
        mark = f"TEST_MARK_{path.stat().st_size if path.exists() else 0}_{name[:2]}"
        self.append(path, f"{text}\n{mark} = 1")
        host = self.bed.host(pool)
        host.reconfig()
        wait_for("the reconfig", lambda: host.live_knob(mark))

    def submit(self, user, *lines, **options):
        return submit(self.bed, user, *lines, **options)

    def with_token(self, user):
        """The environment in which a user authenticates with their SciToken."""
        return {
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "SCITOKENS",
            "_CONDOR_SCITOKENS_FILE": str(self.bed.accounts.home(user) / "scitoken"),
        }

    def give_proxy(self, user, subject, trusted=True):
        authority = (
            Certificate.load(self.bed.root / "ca.pem")
            if trusted
            else Certificate.authority("poolgate testbed CA")
        )
        path = self.bed.accounts.home(user) / "proxy.pem"
        write_secret(self.bed, path, authority.issue_proxy(subject).pem(), user)

    def explain(self, job, status):
        return json.loads(self.poolgate("explain", job.id, "--json", status=status).stdout)

    def verdict(self, job, route=0):
        self.save_policy()
        done = self.bed.run(sys.executable, "-m", "poolgate", "explain", job.id, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["routes"][route]["verdict"]

    def copy_of(self, job, *expressions):
        return job.values(*expressions or ["ClusterId"], where=IS_COPY)

    def wait_routed(self, job, *expressions):
        return wait_for(f"job {job.id} to be routed", lambda: self.copy_of(job, *expressions), 60)

    def wait_at(self, pool, job, *expressions, where="true"):
        return wait_for(
            f"job {job.id} at {pool} with {where}",
            lambda: job.values(*expressions or ["Owner"], pool=pool, where=where),
        )

    def wait_recalled(self, job):
        for pool in ("site", "ce"):
            wait_for(f"the copy at {pool} to go", lambda p=pool: not job.values("Owner", pool=p))
        home = 'RoutedFromJobId is undefined && JobStatus == 1 && Managed isnt "External"'
        self.wait_at("submit", job, where=home)

    def wait_for_negotiation(self, cycles=3, pool="submit"):
        """After this, a job that has not been matched is one that nothing would take."""
        log = self.bed.pools[pool].folder / "log/NegotiatorLog"
        goal = log.read_text().count("Finished Negotiation Cycle") + cycles
        wait_for("negotiation", lambda: log.read_text().count("Finished Negotiation Cycle") >= goal)

    def assert_left_alone(self, *jobs):
        wait_for_polls(self.bed)
        for job in jobs:
            assert job.values("JobStatus", 'Managed isnt "External"') == ["1", "true"], job.id
            assert not self.copy_of(job), job.id

    def ce_account(self, user, *lines, **options):
        """Submit straight to the CE; the account that it gives the job, or its refusal."""
        job = self.submit(user, NEVER_STARTS, *lines, to_ce=True, **options)
        return (job.values("Owner", pool="ce") or [job.submission.stderr.strip()])[0]
