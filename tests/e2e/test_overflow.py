"""An institute's jobs, through a gateway, on a site behind it. Users run their own commands."""

import json
import os
import signal
from collections import Counter

from poolgate.testbed.accounts import dn_of
from poolgate.waiting import wait_for
from tests.e2e.gateway_pools import OPTS_IN
from tests.e2e.pools import NEVER_STARTS, RUNS_LONG
from tests.e2e.test_frontend_failures import pid_of

SAYS_WHERE = (
    "executable = /bin/sh",
    "transfer_executable = false",
    "arguments = \"-c 'sleep 2; grep ^Name $_CONDOR_MACHINE_AD'\"",
)


def test_a_full_institutes_jobs_finish_on_pilots(gateway):
    gateway.install("alice")
    gateway.configure("DAEMON_LIST = $(DAEMON_LIST) STARTD\nNUM_CPUS = 1\nMEMORY = 4000")
    wait_for("the institute's worker", gateway.slots)
    # The free core at home counts. The schedd is kept from using it, so that it stays free.
    gateway.configure("START_VANILLA_UNIVERSE = false")
    gateway.submit("alice", OPTS_IN, "queue 3")
    assert json.loads(gateway.overflow("alice", "--dry-run", "--json").stdout)["pilots"]["new"] == 2
    gateway.bed.run("condor_rm", "alice")
    gateway.configure("START_VANILLA_UNIVERSE = true")

    others = [gateway.submit("bob", OPTS_IN, *RUNS_LONG) for _ in range(2)]
    wait_for("Bob to fill the institute", lambda: gateway.slots(where='Activity == "Busy"'))
    wait_for("no core to be free", lambda: not gateway.slots(where='State == "Unclaimed" && Cpus'))
    stays = gateway.submit("alice")
    jobs = [gateway.submit("alice", OPTS_IN, *SAYS_WHERE) for _ in range(3)]
    # With flags alone, and this host's HTCondor for workers that have none.
    pool = gateway.policy.pop("overflow")["pool"]
    flags = ["--gateway", "gateway@localhost", "--pool", pool, "--interval", "2s"]
    gateway.bed.policy.chmod(0o600)
    done = gateway.overflow("alice", *flags)

    assert "you are alice@site.test, of notre-dame" in done.stderr
    assert "jobs: 3 waiting; pilots: 3 new" in done.stdout
    for job in jobs:
        assert "@glidein_" in job.wait_for_output()
    assert stays.values("NumJobStarts") == ["0"]
    ran_on = sorted(job.values('RemoteHost ?: LastRemoteHost ?: ""') for job in others)
    assert ran_on == [[""], ["slot1_1@localhost"]]
    assert gateway.at_gateway("ClusterId") == []
    wait_for("the gateway's queue to empty", lambda: not gateway.at_gateway(where="true"))
    assert not list(gateway.bed.accounts.home("alice").glob(".local/**/pilot.token"))

    started = ("-constraint", "NumShadowStarts > 0", "-af", "RemoteWallClockTime")
    said = gateway.bed.run("condor_history", *started, pool="gateway").stdout
    seconds = [int(float(word)) for word in said.split()]
    use = {"idle": 0, "running": 0, "started": len(seconds), "core_seconds": sum(seconds)}
    assert sum(seconds) >= 6
    assert gateway.report() == {
        "user": {"alice@site.test": use},
        "institution": {"notre-dame": use},
        "site": {"T2_XX_Global": use},
        "total": use,
        "stopped": [],
    }


def test_the_first_run_says_what_to_ask_for(gateway):
    def failures(user, *options):
        done = gateway.overflow(user, "check", "--json", *options, status=1)
        return {f["name"]: f["detail"] for f in json.loads(done.stdout) if not f["ok"]}

    found = failures("alice")
    assert "install --role schedd" in found.pop("your schedd")
    assert "pilot token FILE --user alice" in found.pop("token for calling home")
    assert "ask the gateway's admin for an account" in found.pop("credential for the gateway")
    assert found == {}
    assert "not as root" in gateway.poolgate("overflow", status=2).stderr
    assert "has not run" in gateway.overflow("alice", "status", status=1).stderr

    gateway.install("alice", "bob")
    assert "FAIL" not in gateway.overflow("alice", "check").stdout
    assert "check --gateway" in failures("alice", "--gateway", "typo")["gateway"]
    assert failures("alice", "--cpus", "9") == {"admission": "a pilot here has 1 to 8 cores"}
    assert "ends before a pilot" in failures("alice", "--walltime", "30d")["token for calling home"]
    site = gateway.bed.pools["site"].address
    assert "refuses the token" in failures("alice", "--collector", site)["calling home"]

    gateway.submit("bob", OPTS_IN)
    refusal = gateway.overflow("bob", status=1).stderr
    assert "bob@site.test is on no institution's list; ask the gateway's admin" in refusal
    assert "on no institution's list" in gateway.by_hand("bob", 1).stderr
    for whose, reason in ((["--shared"], "not one person's"), (["--user", "alice"], "your own")):
        token = gateway.token("bob", *whose)
        assert reason in failures("bob", "--token", token)["token for calling home"]
    assert gateway.at_gateway("Owner") == []

    # As HTCondor 23.0, which opens no token through a link.
    ping, real = gateway.bed.root / "condor_ping", f"{gateway.bed.installation.tools}/condor_ping"
    ping.write_text(f'#!/bin/sh\ntest -L "$_CONDOR_SEC_TOKEN_DIRECTORY"/* || exec {real} "$@"\n')
    ping.chmod(0o755)
    path = f"{ping.parent}:{gateway.bed.environment('submit')['PATH']}"
    gateway.poolgate("overflow", "check", user="alice", env={"PATH": path})

    # Its address file stays, and the shared port takes the call.
    gateway.configure("MASTER_SCHEDD_BACKOFF_CONSTANT = 600")
    os.kill(pid_of(gateway, "submit", "Sched"), signal.SIGKILL)
    assert "does not answer" in failures("alice")["your schedd"]
    assert "has not loaded" not in gateway.poolgate("status", "--check", status=2).stdout


def test_stopping_withdraws_queued_pilots_and_lets_jobs_finish(gateway):
    gateway.institutions["notre-dame"] |= {"max_running_per_user": 1, "max_idle_per_user": 2}
    gateway.install("alice")
    flag = gateway.bed.root / "tmp/go"
    waits = f"arguments = \"-c 'until test -e {flag}; do sleep 1; done; echo finished'\""
    gateway.submit("alice", OPTS_IN, *SAYS_WHERE, waits, "output = out.$(Process)", "queue 5")

    def status():
        return json.loads(gateway.overflow("alice", "status", "--json").stdout)

    def states():
        return Counter(state for (state,) in gateway.at_gateway("JobStatus"))

    for stop in ("Ctrl-C", "stop"):
        process = gateway.start_overflow("alice")
        wait_for("one pilot to run and two to wait", lambda: states() == {"2": 1, "1": 2})
        wait_for("a job to start", lambda: status()["jobs"]["running_away"] == 1)
        found = status()
        assert (found["process"], found["limit"]) == (process.pid, "the gateway's limit for you")
        assert "is running here" in gateway.overflow("alice", status=1).stderr
        if stop == "stop":
            assert "1 running go on" in gateway.overflow("alice", "stop").stdout
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert states() == {"2": 1}
    assert status()["process"] is None
    # It kept to the limit by itself, so the gateway had nothing to remove.
    assert "idle pilots" not in gateway.bed.run("condor_history", "-l", pool="gateway").stdout

    # An eviction is no failure, so the job may go away again.
    away = "JobStatus == 2"
    assert "no pilot is left" in gateway.overflow("alice", "stop", "--now").stdout
    wait_for("the job to come back", lambda: not gateway.bed.host("submit").has_job(away), 30)
    assert status()["jobs"] == {"waiting": 5, "running_away": 0, "kept_home": 0, "fit_no_pilot": 0}
    gateway.overflow("alice", "--once")
    wait_for("a job to start", lambda: status()["jobs"]["running_away"] == 1)
    gateway.overflow("alice", "stop")

    flag.touch()
    home = gateway.bed.accounts.home("alice")
    wait_for("the jobs to finish", lambda: not gateway.bed.host("submit").has_job("true"))
    assert [path.read_text() for path in home.glob("out.*")] == ["finished\n"] * 5
    assert "no pilot is left" in gateway.overflow("alice", "stop", "--now").stdout
    assert states() == {}


def test_which_jobs_leave_home(gateway):
    gateway.install("alice")
    waited = gateway.submit("alice")
    opted_out = gateway.submit("alice", "+PoolgateOverflow = false")
    too_large = gateway.submit("alice", OPTS_IN, "request_memory = 3GB")
    fails = gateway.submit(
        "alice",
        OPTS_IN,
        "executable = /bin/false",
        "transfer_executable = false",
        "max_retries = 1",
    )
    done = gateway.overflow("alice", "--after", "8s", status=1)
    assert "1 job(s) fit no pilot" in done.stderr
    assert "1 kept home" in done.stdout
    assert waited.wait_for_output() == "hello from alice"
    assert fails.values("JobStatus", "NumJobStarts") == ["1", "1"]
    assert [job.values("NumJobStarts") for job in (opted_out, too_large)] == [["0"], ["0"]]

    gateway.bed.run("condor_rm", too_large.id)
    gateway.overflow("alice", "--retry-away")
    assert fails.values("JobStatus") == []
    assert gateway.at_gateway("ClusterId") == []


def test_the_quota_holds_against_hand_submitted_pilots(gateway):
    limits = {"max_running": 3, "max_idle": 3, "max_running_per_user": 2, "max_idle_per_user": 2}
    gateway.add_institution("tamu", "bob", "carol", accounting_group="group_tamu", **limits)
    gateway.install("alice", "bob", "carol")
    forged = (
        "+PoolgateAdmitted = true",
        '+PoolgateUser = "alice@site.test"',
        '+PoolgateInstitution = "notre-dame"',
        "+_condor_RequestCpus = 10",
        "+RemoteWallClockTime = -1000000",
        '+MachineAttrGLIDEIN_CMSSite0 = "elsewhere"',
        "accounting_group = notre-dame",
    )

    def counts(status):
        return Counter(
            row[0] for row in gateway.at_gateway("Owner", where=f"JobStatus == {status}")
        )

    for user, running in (("bob", {"bob": 2}), ("carol", {"bob": 2, "carol": 1})):
        assert gateway.by_hand(user, 6, *forged).returncode == 0
        wait_for(f"{user}'s pilots", lambda wanted=running: counts(2) == wanted)
    for user in ("bob", "carol"):
        gateway.by_hand(user, 6, *forged)
    gateway.settle()
    assert (counts(2), counts(1).total()) == ({"bob": 2, "carol": 1}, 3)
    assert gateway.at_gateway("CpusProvisioned", where="JobStatus == 2") == [("1",)] * 3
    stamps = gateway.at_gateway("PoolgateUser", "PoolgateInstitution", "AccountingGroup")
    assert set(stamps) == {(f"{u}@site.test", "tamu", f"group_tamu.{u}") for u in ("bob", "carol")}
    reasons = gateway.bed.run("condor_history", "-af", "RemoveReason", pool="gateway").stdout
    assert "bob@site.test may have 2 idle pilots" in reasons
    assert "tamu may have 3 idle pilots" in reasons

    for attribute, value in (
        ("PoolgateAdmitted", "true"),
        ("PoolgateInstitution", '"notre-dame"'),
        ("AccountingGroup", '"other"'),
        ("RequestCpus", "8"),
        ("RemoteWallClockTime", "-1"),
        ("ShadowBday", "undefined"),
    ):
        assert gateway.as_user("bob", "condor_qedit", "bob", attribute, value).returncode, attribute
    assert "vanilla universe" in gateway.by_hand("bob", 1, "universe = local").stderr
    gateway.by_hand("bob", 50, "max_idle = 1")
    assert not gateway.bed.host("gateway").has_job("true", "-factory")

    # Held pilots give up their places, and do not get them back on top of the new ones.
    gateway.as_user("bob", "condor_hold", "-constraint", 'Owner == "bob" && JobStatus == 2')
    gateway.settle()
    gateway.as_user("bob", "condor_release", "bob")
    gateway.by_hand("alice", 1)
    wait_for("the places to be taken", lambda: counts(2).total() == 4)
    gateway.settle()
    assert (counts(2).total(), counts(2)["alice"]) == (4, 1)

    report = gateway.report()
    assert report["institution"]["tamu"]["running"] == 3
    assert set(report["site"]) <= {"T2_XX_Global", "(none yet)"}
    for grouping in ("user", "institution", "site"):
        added = sum(map(Counter, report[grouping].values()), Counter())
        assert added == +Counter(report["total"]) and added["core_seconds"] > 0


def test_the_admin_stops_a_user_or_an_institution(gateway):
    gateway.add_institution("tamu", "bob", "carol")
    gateway.install("alice", "bob", "carol")

    def owners(where="JobStatus != 3"):
        return sorted(owner for (owner,) in gateway.at_gateway("Owner", where=where))

    for user in ("alice", "bob", "carol"):
        gateway.by_hand(user, 1)
    gateway.by_hand("alice", 1, NEVER_STARTS)
    wait_for("the pilots", lambda: owners("JobStatus == 2") == ["alice", "bob", "carol"])
    assert "did you mean 'tamu'" in gateway.admin("gateway", "stop", "tamo", status=2).stderr
    gateway.admin("gateway", "stop", "bob", "--dry-run")
    assert "bob" in owners()
    assert "bob@site.test, with 1 pilot" in gateway.admin("gateway", "stop", "bob").stdout
    assert owners() == ["alice", "alice", "carol"]
    gateway.admin("gateway", "stop", "tamu")
    assert owners() == ["alice", "alice"]
    assert gateway.report()["stopped"] == ["bob@site.test", "tamu"]
    assert "stopped by the gateway's admin" in gateway.by_hand("carol", 1).stderr
    gateway.admin("gateway", "resume", "tamu")
    assert gateway.by_hand("carol", 1, NEVER_STARTS).returncode == 0
    assert "stopped by the gateway's admin" in gateway.by_hand("bob", 1).stderr

    # Leaving the list ends the waiting pilots, and a ban the running ones too.
    (gateway.bed.root / "nd-users.txt").write_text("dave\n")
    gateway.admin("lists", "refresh")
    assert (owners(), owners("JobStatus == 2")) == (["alice", "carol"], ["alice"])
    (gateway.bed.root / "banned.txt").write_text("alice\n")
    gateway.policy["lists"]["banned"] = {"source": "banned.txt"}
    gateway.policy["identity"] = {"ban": "banned"}
    gateway.admin("lists", "refresh")
    assert owners() == ["carol"]
    assert "alice@site.test is banned" in gateway.by_hand("alice", 1).stderr

    gateway.admin("uninstall", "--role", "gateway")
    assert gateway.by_hand("bob", 1, NEVER_STARTS).returncode == 0
    assert "schedd of its own" in gateway.admin("install", "--role", "gateway", status=1).stderr


def test_a_listed_user_flocks_and_an_unlisted_one_does_not(pools):
    bed, identity = pools.bed, "crab1@flock.test"
    caf = {"pool": f"localhost:{bed.pools['site'].port}", "allow": "lpc-users", "schedds": identity}
    del pools.policy["routes"], pools.policy["ce"]
    pools.policy["flocking"] = {"caf": caf}
    # As across hosts: the pool knows the schedd by its token alone.
    pools.configure("COLLECTOR.SEC_ADVERTISE_SCHEDD_AUTHENTICATION_METHODS = IDTOKENS", "site")
    token = bed.pools["submit"].folder / "tokens.d/caf"
    token.touch(0o600)
    token.write_text(bed.host("site").run("condor_token_create", "-identity", identity))
    pools.poolgate("install", "--role", "central-manager", "--pool", "caf", pool="site")

    def assert_stay(*jobs):
        pools.wait_for_negotiation(5, pool="site")
        assert [job.values("NumJobStarts") for job in jobs] == [["0"]] * len(jobs)

    # A schedd that flocks there by itself, for everyone, gets nothing.
    pools.configure(f"FLOCK_TO = {caf['pool']}")
    early = pools.submit("bob", f'+FlockTo = "{caf["pool"]}"')
    asks = ("condor_status", "-submitters", "-af", "IdleJobs")
    wait_for("the schedd to ask", lambda: "1" in bed.run(*asks, pool="site").stdout)
    assert_stay(early)
    assert "take it out" in pools.poolgate("install", "--role", "schedd", status=1).stderr
    pools.configure("FLOCK_TO =")
    pools.install("schedd")

    # Under Alice's accounting name, a job could reuse her claim.
    forged = pools.submit("bob", f'+FlockTo = "{caf["pool"]}"', '+AccountingGroup = "alice"')
    assert bed.run("condor_qedit", forged.id, "FlockTo", '"x"', user="bob").returncode
    assert pools.submit("alice").wait_for_output().startswith("hello from")
    assert_stay(early, forged)
    pools.serve(dn_of("bob"))
    pools.poolgate("lists", "refresh")
    late = pools.submit("alice")
    assert early.wait_for_output().startswith("hello from")
    assert_stay(late)
