"""The demo's last part: a user overflows through a gateway."""

from poolgate.testbed.jobs import let_overflow, submit
from poolgate.testbed.story import Story, require
from poolgate.testbed.testbed import Testbed


class OverflowDemo(Story):
    def run(self, bed: Testbed) -> None:
        with self.step("Now the submit side is a full institute, and the site is the global pool"):
            for pool in ("submit", "site"):
                bed.run("condor_rm", "-all", pool=pool)
            bed.policy.write_text((bed.root / "overflow.yaml").read_text())
            self.poolgate(bed, "install", "--role", "gateway", pool="gateway")
            let_overflow(bed, "alice")
            self.say("Alice has a token for calling home, and is on the gateway's list")
            self.poolgate(bed, "overflow", "check", user="alice")
        with self.step("She submits two jobs that may overflow, and runs one command"):
            jobs = [submit(bed, "alice", "+PoolgateOverflow = true") for _ in range(2)]
            self.poolgate(bed, "overflow", user="alice")
            for job in jobs:
                self.say(f"job {job.id} has run, and its output is home: {job.wait_for_output()}")
        with self.step("The gateway has kept the accounts"):
            report = self.poolgate(bed, "gateway", "report", pool="gateway")
            require("notre-dame" in report, "the report lacks her institution")
            require(not bed.host("gateway").has_job("JobStatus != 3"), "a pilot is left")
