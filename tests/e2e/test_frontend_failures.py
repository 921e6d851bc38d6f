"""The frontend beside things that fail."""

import json
import os
import signal
import time
from base64 import urlsafe_b64encode

import pytest

from poolgate.frontend.backends.condor import ScheddBackend
from poolgate.frontend.backends.interface import Context
from poolgate.frontend.memory import Memory
from poolgate.policy.loading import load_policy
from poolgate.router.pilot_tokens import SHARED_IDENTITY
from poolgate.startd_hooks.worker.clauses import OPENS_AT
from poolgate.testbed.layout import PILOT_SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import HUGE, RUNS_LONG


def pid_of(pilots, pool, daemon):
    log = (pilots.bed.pools[pool].folder / "log" / f"{daemon}Log").read_text()
    return int(log.rpartition("** PID = ")[2].split()[0])


def test_a_ceiling_holds_when_submits_succeed_but_the_queue_shows_nothing(pilots):
    pilots.use_backend("schedd", max_pilots=3, cpus=1)
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    hide = "JOB_TRANSFORM_NAMES = Hide\nJOB_TRANSFORM_Hide = DELETE PoolgateFrontend"
    pilots.configure(hide, pool="site")
    pilots.job("bob", "queue 2")

    granted = [pilots.cycle()["entries"]["tamu"]["pilots"] for _ in range(6)]
    assert granted == [2, 1, 0, 0, 0, 0]
    assert len(pilots.pilots()) == 3


def test_queued_pilots_go_through_the_ce_when_the_queue_empties(pilots):
    pilots.install()
    pilots.fill_site()
    pilots.job("bob", "request_cpus = 16", "queue 3")
    pilots.cycle()
    wait_for("three pilots", lambda: len(pilots.pilots()) == 3)

    pilots.bed.run("condor_rm", "bob")
    assert [pilots.cycle()["entries"]["tamu"]["wanted"] for _ in range(2)] == [0, 0]
    wait_for("them to go", lambda: not pilots.pilots())


def test_an_expired_credential_is_a_named_state_and_other_entries_go_on(pilots):
    claims = urlsafe_b64encode(b'{"exp": 1000000000}').decode()
    pilots.append("expired.token", f"e30.{claims}.s3cret")
    pilots.entry["priority"]["credential"] = {"proxy": "nowhere.pem"}
    pilots.entries["good"] = pilots.entry | {"cpus": 32}
    pilots.entry["credential"] = {"token": "expired.token"}
    pilots.install()
    pilots.job("bob")

    entries = pilots.cycle()["entries"]
    assert entries["tamu"]["state"] == "credential expired"
    assert entries["tamu+priority"]["state"] == "credential missing"
    assert (entries["tamu"]["pilots"], entries["good"]["pilots"]) == (0, 1)
    said = pilots.poolgate("check").stderr
    assert "credential expired" in said and "s3cret" not in said + str(entries)


def test_an_entry_whose_pilots_die_backs_off_is_probed_with_one_and_recovers(pilots):
    working = pilots.entry["htcondor_dir"]
    pilots.use_backend("local", cpus=1, htcondor_dir="/nowhere")
    pilots.policy["frontend"]["back_off"] = "5s"
    pilots.install("schedd", "central-manager")
    job = pilots.job("bob", *RUNS_LONG, "queue 3")

    def entry_when(condition):
        return wait_for("a state", lambda: condition(e := pilots.cycle()["entries"]["tamu"]) and e)

    assert pilots.cycle()["entries"]["tamu"]["pilots"] == 3
    backing_off = entry_when(lambda entry: entry["state"] == "back-off")
    assert "no HTCondor in /nowhere" in backing_off["detail"] and not backing_off["pilots"]
    probing = entry_when(lambda entry: entry["pilots"])
    assert [probing[key] for key in ("wanted", "granted", "limit")] == [3, 1, "probing"]
    entry_when(lambda entry: entry["state"] == "back-off")

    pilots.entries["spare"] = pilots.entry | {"htcondor_dir": working}
    assert pilots.plan()["entries"]["spare"]["pilots"] >= 2
    del pilots.entries["spare"]
    pilots.entry["htcondor_dir"] = working
    entry_when(lambda entry: entry["state"] == "ok")
    running = f"{job.constraint} && JobStatus == 2"
    # A job that starts during a cycle makes the next pilot a cycle late, so the cycles go on.
    last = entry_when(lambda _: len(pilots.bed.host("submit").values(running, [])) == 3)
    assert (last["state"], last["pilots"]) == ("ok", 0)


def test_a_ce_that_refuses_the_credential_backs_the_entry_off(pilots):
    (pilots.bed.root / "pilot.txt").write_text("/CN=Someone else\n")
    pilots.policy["ce"]["exclusive"] = True
    pilots.install()
    pilots.job("bob")
    frontend = pilots.start_frontend()

    wait_for("the back-off", lambda: "tamu is now: back-off" in frontend.log.read_text())
    assert "not on this CE's user list" in frontend.log.read_text()
    assert frontend.log.read_text().count("sent 1 pilot") == 1


@pytest.mark.parametrize(
    ("pool", "daemon"), [("submit", "Collector"), ("submit", "Sched"), ("site", "Sched")]
)
def test_a_daemon_that_hangs_causes_no_surge_and_no_withdrawal(pilots, pool, daemon):
    pilots.use_backend("schedd")
    pilots.entries["spare"] = pilots.entry | {
        "backend": {"type": "local", "account": "sitepilot"},
        "cpus": 32,
    }
    pilots.policy["frontend"]["timeout"] = "5s"
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    pilots.job("bob")
    frontend = pilots.start_frontend()
    before = wait_for("a pilot", lambda: pilots.pilots("PoolgatePilot", where="JobStatus == 1"))
    wait_for(
        "a cycle with it",
        lambda: '"queued"' in (pilots.bed.root / "state/frontend/memory.json").read_text(),
    )

    os.kill(pid := pid_of(pilots, pool, daemon), signal.SIGSTOP)
    try:
        memory = pilots.bed.root / "state/frontend/memory.json"
        stamps = set()
        wait_for(
            "three cycles",
            lambda: stamps.add(memory.stat().st_mtime_ns // 10**9 // 4) or len(stamps) > 4,
        )
    finally:
        os.kill(pid, signal.SIGCONT)
    said = frontend.log.read_text()
    assert frontend.poll() is None and ("skipped" in said or "unknown" in said)
    assert said.count("sent 1 pilot") == 1
    assert pilots.pilots("PoolgatePilot") == before


def test_a_forged_slot_that_would_use_up_the_memory_keeps_no_pilot_from_a_job(pilots):
    pilots.use_backend("local")
    pilots.install("schedd", "central-manager")
    pilots.job("alice")
    _, run = pilots.steal_token("dave")

    def plan_beside(start, attributes=""):
        forged = pilots.bed.root / "forged.ad"
        forged.write_text(
            'MyType = "Machine"\nName = "forged"\nMyAddress = "<127.0.0.1:0>"\n'
            'State = "Unclaimed"\nActivity = "Idle"\nArch = "X86_64"\nOpSys = "LINUX"\n'
            "Cpus = 1\nMemory = 8000\nDisk = 99999999\nHasFileTransfer = true\n"
            f"Mark = {len(start)}\nRequirements = START\n{attributes}"
            f"START = MY.{OPENS_AT} =?= 0 ? {start} : false\n"  # which spares the negotiator
        )
        assert "Sent 1" in run("condor_advertise", "UPDATE_STARTD_AD", forged)
        wait_for("the slot", lambda: pilots.slots(where=f"Mark == {len(start)}"))
        done = pilots.poolgate("frontend", "plan", "--json")
        return json.loads(done.stdout)["entries"]["tamu"]["pilots"], done.stderr

    assert plan_beside("true")[0] == 0
    asked, said = plan_beside('Huge != ""', "".join(f"{line}\n" for line in HUGE))
    assert asked == 1 and f"slots of '{SHARED_IDENTITY}' cost too much" in said


def test_a_pilot_that_starts_between_the_look_and_the_removal_survives(pilots):

    pilots.use_backend("schedd", cpus=8)
    pilots.install("schedd", "central-manager")
    pilots.job("bob", *RUNS_LONG, "request_cpus = 8", "queue 3")
    pilots.cycle()
    names = [name for (name,) in pilots.pilots("PoolgatePilot")]
    wait_for("two to start", lambda: len(pilots.pilots(where="JobStatus == 2")) == 2)

    folder = pilots.bed.root / "state/frontend"
    context = Context(Memory.read(folder).tag, "tamu", pilots.bed.host("submit"), folder)
    backend = ScheddBackend(load_policy(pilots.bed.policy).entry("tamu").backend, context)
    backend.withdraw(names)
    assert pilots.pilots("JobStatus") == [("2",), ("2",)]


def test_a_pilot_behind_a_ce_takes_no_job_until_a_withdrawal_would_have_landed(pilots):
    pilots.entry["warm_up"] = "60s"  # on a busy host, the slot and a cycle take half of that
    pilots.install()
    job = pilots.job("bob")
    pilots.cycle()

    opens = int(wait_for("a slot", lambda: pilots.slots("PoolgateOpensAt"))[0][0])
    assert pilots.cycle()["entries"]["tamu"]["wanted"] == 0
    assert time.time() < opens
    job.wait_for_output()
    assert job.output.stat().st_mtime >= opens


def test_a_pilot_that_runs_with_no_slot_is_reaped(pilots):
    pilots.use_backend("local", idle_timeout="1h")
    pilots.policy["frontend"]["join_timeout"] = "8s"
    pilots.install("schedd")  # the collector lets no pilot in
    pilots.job("bob", site=PILOT_SITE)
    frontend = pilots.start_frontend()

    wait_for("the back-off", lambda: "ran without a slot" in frontend.log.read_text())
    wait_for("it to go", lambda: not list(pilots.bed.root.glob("state/frontend/backends/*/*")))
    assert frontend.log.read_text().count("sent 1 pilot") == 1


def test_a_former_entrys_running_pilot_finishes_and_counts_against_the_pool(pilots):
    pilots.use_backend("schedd", cpus=1)
    pilots.policy["frontend"]["max_pilots"] = 1
    pilots.install("schedd", "central-manager")
    job = pilots.job("bob", *RUNS_LONG, "queue 2")
    assert pilots.cycle()["entries"]["tamu"]["pilots"] == 1
    running = f"{job.constraint} && JobStatus == 2"
    wait_for("one job", lambda: pilots.bed.host("submit").has_job(running))

    pilots.entries["renamed"] = pilots.entries.pop("tamu")
    # For a moment, the collector may still show the slot as free.
    renamed = wait_for(
        "demand", lambda: (e := pilots.cycle()["entries"]["renamed"])["wanted"] and e
    )
    assert (renamed["wanted"], renamed["pilots"], renamed["limit"]) == (1, 0, "pool")
    assert len(pilots.pilots()) == 1
