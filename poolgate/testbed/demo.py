"""The story that `poolgate demo` tells."""

from contextlib import ExitStack

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import TestJob, submit, wait_for_polls
from poolgate.testbed.layout import SITE, temporary_testbed
from poolgate.testbed.overflow_demo import OverflowDemo
from poolgate.testbed.pilot_demo import PilotDemo
from poolgate.testbed.story import Story, require
from poolgate.testbed.testbed import Testbed
from poolgate.waiting import wait_for

# Long enough to be seen running.
_PAYLOAD = (
    "executable = /bin/sh",
    "arguments = \"-c 'sleep 3; echo hello from $(DOLLAR)(id -un)'\"",
)


class Demo(Story):
    def run(self) -> None:
        with ExitStack() as stack:
            with self.step("Starting HTCondor on loopback: submit side, CE, site and gateway"):
                bed = stack.enter_context(temporary_testbed())
                bed.start()
                self.say(bed.host("submit").run("condor_version").splitlines()[0].strip("$"))
            with self.step("Installing the policy"):
                self.say(bed.policy.read_text().partition("\n")[2])
                self.poolgate(bed, "install", "--role", "ce")
                self.poolgate(bed, "install", "--role", "schedd")
                self.poolgate(bed, "lists", "show", "lpc-users")
            outsider = "bob" if bed.accounts.multi_user else "alice"
            if bed.accounts.multi_user:
                # Queued first, so the router has passed it over by the time Alice's job is done.
                refused = submit(bed, outsider)
                self._listed_user(bed)
            else:
                self._listed_user(bed)
                refused = self._leave_the_list(bed)
            self._stays_put(bed, outsider, refused)
            self._straight_to_the_ce(bed, outsider)
            PilotDemo(self.step, self.say).run(bed)
            OverflowDemo(self.step, self.say).run(bed)

    def _listed_user(self, bed: Testbed) -> None:
        with self.step(f"Alice is on the list, and submits a job that asks for {SITE}"):
            job = submit(bed, "alice", *_PAYLOAD, "transfer_executable = false")
            wait_for("the route", lambda: job.values("PoolgateRoute", where="JobUniverse == 9"))
            self.say(f"job {job.id} is routed")
            owner = wait_for("the job to reach the CE", lambda: job.values("Owner", pool="ce"))
            self.say(f"the CE has accepted it, for the account {owner[0]}")
            slot = wait_for(
                "the job to run",
                lambda: job.values(
                    "RemoteHost ?: LastRemoteHost", pool="site", where="JobStatus > 1"
                ),
            )
            self.say(f"it runs at the site, on {slot[0]}")
            output = job.wait_for_output()
            self.say(f"its output is back: {output}")
            require(output == f"hello from {owner[0]}", "the output is not the job's")

    def _leave_the_list(self, bed: Testbed) -> TestJob:
        with self.step("Without root there is one account, so the list changes: Alice leaves it"):
            (bed.www / "users.txt").write_text(dn_of("carol") + "\n")
            self.poolgate(bed, "lists", "refresh", "lpc-users")
            wait_for_polls(bed)  # the router has the new list
            job = submit(bed, "alice")
            wait_for_polls(bed)
            return job

    def _stays_put(self, bed: Testbed, person: str, job: TestJob) -> None:
        with self.step(f"{person.title()} is not on the list, so the same job stays put"):
            said = self.poolgate(bed, "explain", job.id, status=1)
            require("not listed" in said, "explain gave another reason")
            routed = job.values("ClusterId", where='JobStatus != 1 || Managed =?= "External"')
            require(not routed, "an unlisted user's job was routed")

    def _straight_to_the_ce(self, bed: Testbed, person: str) -> None:
        with self.step(f"{person.title()} submits straight to the CE, which refuses by itself"):
            job = submit(bed, person, to_ce=True)
            self.say(job.submission.stderr)
            require("not on this CE's user list" in job.submission.stderr, "the CE did not refuse")
