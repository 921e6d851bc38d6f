"""What the tests of overflow and of the gateway do to a testbed."""

import json
import sys
import time

from poolgate.router import warden
from poolgate.testbed.jobs import let_overflow
from poolgate.waiting import wait_for
from tests.e2e.pilot_pools import PilotPools

OPTS_IN = "+PoolgateOverflow = true"


class GatewayPools(PilotPools):
    @property
    def institutions(self):
        return self.policy["gateway"]["institutions"]

    def install(self, *people):
        """All three roles, and these people's tokens."""
        self.poolgate("install", "--role", "gateway", pool="gateway")
        super().install("schedd", "central-manager")
        for person in people:
            let_overflow(self.bed, person)

    def add_institution(self, name, *people, **limits):
        (self.bed.root / f"{name}.txt").write_text("\n".join(people) + "\n")
        self.policy["lists"][name] = {"source": f"{name}.txt", "domain": "site.test"}
        self.institutions[name] = {"allow": name, **limits}

    def admin(self, *arguments, status=0):
        return self.poolgate(*arguments, status=status, pool="gateway")

    def report(self):
        return json.loads(self.admin("gateway", "report", "--json").stdout)

    def overflow(self, user, *arguments, status=0):
        return self.poolgate("overflow", *arguments, status=status, user=user)

    def start_overflow(self, user, *options):
        self.save_policy()
        return self.start(sys.executable, "-m", "poolgate", "overflow", *options, user=user)

    def at_gateway(self, *expressions, where="JobStatus != 3"):
        return self.bed.host("gateway").values(where, expressions)

    def as_user(self, user, tool, *arguments):
        there = ["-name", "gateway@localhost", "-pool", self.bed.pools["site"].address]
        return self.bed.run(tool, *there, *arguments, user=user)

    def by_hand(self, user, count, *lines):
        """Straight to the gateway, with none of a pilot's marks."""
        path = self.bed.accounts.home(user) / "by-hand.sub"
        job = ["executable = /bin/sleep", "transfer_executable = false", "arguments = 900"]
        path.write_text("\n".join([*job, *lines, f"queue {count}\n"]))
        path.chmod(0o644)
        return self.as_user(user, "condor_submit", path)

    def settle(self):
        """After this, a pilot that has not started is one that the gateway holds back."""
        host = self.bed.host("gateway")
        for _ in range(2):
            now = time.time()
            wait_for("the limits", lambda since=now: warden.last_run(host).started > since)
        self.wait_for_negotiation(4, pool="site")
