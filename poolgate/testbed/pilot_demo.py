"""The demo's pilots: one that is one person's, and a priority one."""

import os

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import TestJob, fill_site, submit
from poolgate.testbed.layout import PILOT_SITE
from poolgate.testbed.story import Story, require
from poolgate.testbed.testbed import Testbed
from poolgate.waiting import wait_for

_AT_THE_SITE = f'+DESIRED_Sites = "{PILOT_SITE}"'
_PRIORITY = 'PoolgateEntry =?= "tamu+priority"'


class PilotDemo(Story):
    def run(self, bed: Testbed) -> None:
        with self.step(f"Now pilots, for {PILOT_SITE}, where Alice is a local user"):
            bed.policy.write_text((bed.root / "pilots.yaml").read_text())
            roles = ["ce"] if bed.accounts.multi_user else []
            for role in (*roles, "schedd", "central-manager"):
                self.poolgate(bed, "install", "--role", role)
        outsider = submit(bed, "bob", _AT_THE_SITE) if bed.accounts.multi_user else None
        self._restricted(bed, outsider)
        self._priority(bed, outsider)

    def _restricted(self, bed: Testbed, outsider: TestJob | None) -> None:
        with self.step("Alice starts a pilot from a script of her own, with USER_DN set"):
            folder = bed.accounts.home("alice") / "pilot"
            self.poolgate(bed, "pilot", "bundle", str(folder), "--entry", "tamu")
            self.poolgate(bed, "pilot", "token", str(folder / "token"), "--user", dn_of("alice"))
            bed.accounts.give(folder / "token", "alice")
            job = submit(bed, "alice", _AT_THE_SITE)
            pilot = submit(
                bed,
                "alice",
                "universe = local",  # so that it stops with the testbed
                f"executable = {folder}/pilot.pyz",
                f"arguments = {folder}/pilot.json {folder}/token",
                "should_transfer_files = NO",
                "x509userproxy =",
                f'environment = "USER_DN={dn_of("alice")} TMPDIR={bed.root}/tmp PATH={os.defpath}"',
            )
            user = wait_for("the pilot", lambda: self._slots(bed, "true", "GLIDEIN_USER"))
            self.say(f"its slot says GLIDEIN_USER = {user[0]}")
            self.say(f"her job has run on it: {job.wait_for_output()}")
            if outsider:
                require(outsider.values("NumJobStarts") == ["0"], "it ran someone else's job")
                self.say("Bob's job, which was queued before hers, has not")
            bed.run("condor_rm", pilot.id)
            wait_for("the pilot to leave", lambda: not self._slots(bed, "true", "Name"))

    def _priority(self, bed: Testbed, outsider: TestJob | None) -> None:
        site = bed.host("site")
        if outsider:
            with self.step("The site is full. The frontend sends a pilot for Bob's job"):
                fill_site(bed)
                self.poolgate(bed, "frontend", "run", "--once")
        with self.step("Alice's job brings an ordinary pilot, and a priority one on top"):
            job = submit(bed, "alice", _AT_THE_SITE)
            self.poolgate(bed, "frontend", "run", "--once")
            if not outsider:
                wait_for("the priority pilot", lambda: self._slots(bed, _PRIORITY, "Name"))
                self.say("it has joined; with one account, there is no outsider for it to overtake")
                self.say(f"her job has run: {job.wait_for_output()}")
                return
            wait_for("the pilots", lambda: len(site.values("isString(PoolgatePilot)", [])) == 3)
        with self.step("The site has room for one pilot"):
            bed.run("condor_rm", "othervo", pool="site")
            output = job.wait_for_output()
            self.say(f"Alice's job has run, on the priority pilot: {output}")
            require(output == "hello from sitelocal", "another pilot ran the job")
            require(outsider.values("NumJobStarts") == ["0"], "the outsider's job ran first")
            self.say("Bob's earlier job is still waiting")

    def _slots(self, bed: Testbed, constraint: str, attribute: str) -> list[str]:
        said = bed.run("condor_status", "-constraint", constraint, "-af", attribute)
        return said.stdout.splitlines()
