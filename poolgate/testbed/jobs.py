"""Submit jobs to a testbed and follow them."""

import re
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from poolgate.errors import PoolgateError
from poolgate.testbed.layout import write_secret
from poolgate.testbed.testbed import Testbed
from poolgate.waiting import wait_for


@dataclass
class TestJob:
    """A job, and its copies in the other pools: they all carry its tag."""

    __test__ = False

    testbed: Testbed
    tag: str
    output: Path
    submission: subprocess.CompletedProcess[str]

    @property
    def id(self) -> str:
        if not (found := re.search(r"submitted to cluster (\d+)", self.submission.stdout)):
            raise PoolgateError(f"condor_submit failed: {self.submission.stderr.strip()}")
        return f"{found[1]}.0"

    @property
    def constraint(self) -> str:
        return f'TestTag =?= "{self.tag}"'

    def values(self, *expressions: str, pool: str = "submit", where: str = "true") -> list[str]:
        """From the first matching ad in that pool's queue; empty if there is none."""
        rows = self.testbed.host(pool).values(f"{self.constraint} && ({where})", expressions)
        return list(rows[0]) if rows else []

    def wait_for_output(self, seconds: float = 180) -> str:
        def read() -> str:
            if held := self.values("HoldReason", where="JobStatus == 5 && HoldReasonCode != 16"):
                raise PoolgateError(f"job {self.id} is held: {held[0]}")
            return self.output.read_text().strip() if self.output.exists() else ""

        return wait_for(f"the output of job {self.id}", read, seconds)


def submit(
    testbed: Testbed,
    user: str,
    *lines: str,
    to_ce: bool = False,
    env: dict[str, str] | None = None,
) -> TestJob:
    """Submit the user's hello.sub, with `lines` added to it."""
    tag = uuid.uuid4().hex[:12]
    home = testbed.accounts.home(user)
    description = [
        *(home / "hello.sub").read_text().removesuffix("queue\n").splitlines(),
        f"output = {tag}.out",
        f'+TestTag = "{tag}"',
        *lines,
    ]
    if not description[-1].startswith("queue"):
        description.append("queue")
    (home / f"{tag}.sub").write_text("\n".join(description) + "\n")
    (home / f"{tag}.sub").chmod(0o644)
    options = []
    if to_ce:
        ce = testbed.pools["ce"]
        options = ["-remote", ce.schedd, "-pool", ce.address]
        env = {"_CONDOR_AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR": "true", **(env or {})}
    done = testbed.run("condor_submit", *options, f"{tag}.sub", user=user, env=env)
    return TestJob(testbed, tag, home / f"{tag}.out", done)


def let_overflow(testbed: Testbed, person: str) -> None:
    """What the two admins give a user: a token for calling home, and one for the gateway."""
    home, account = testbed.accounts.home(person), testbed.accounts[person].name
    tokens = {home / ".poolgate/overflow.token": ""}
    if testbed.accounts.multi_user:
        identity = f"{account}@{testbed.pools['gateway'].domain}"
        signed = testbed.host("site").run("condor_token_create", "-identity", identity)
        tokens[home / ".condor/tokens.d/gateway"] = signed
    for path, token in tokens.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if token:
            write_secret(testbed, path, token.encode(), person)
        else:
            command = ("pilot", "token", path, "--user", account)
            testbed.run(sys.executable, "-m", "poolgate", *command).check_returncode()
        for each in (path, path.parent, path.parent.parent):
            testbed.accounts.give(each, person)


def count_polls(testbed: Testbed, pool: str = "submit") -> int:
    log = testbed.pools[pool].folder / "log/JobRouterLog"
    return log.read_bytes().count(b"Checking for candidate jobs") if log.exists() else 0


def wait_for_polls(testbed: Testbed, polls: int = 3, pool: str = "submit") -> None:
    """After this, a job that the router has not taken is one that it does not want."""
    goal = count_polls(testbed, pool) + polls
    wait_for("the router to look at the queue", lambda: count_polls(testbed, pool) >= goal)


def fill_site(testbed: Testbed) -> None:
    """With a job of othervo's that takes every core, so that pilots stay queued."""
    path = testbed.accounts.home("othervo") / "block.sub"
    path.write_text("executable = /bin/sleep\narguments = 900\nrequest_cpus = 16\nqueue\n")
    path.chmod(0o644)
    testbed.run("condor_submit", path, pool="site", user="othervo").check_returncode()
    wait_for("the site to fill", lambda: testbed.host("site").has_job("JobStatus == 2"))
