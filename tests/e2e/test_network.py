"""Real pilots behind a throttled link, with payloads that read through it."""

import json
import time

import pytest
from cobald.controller.linear import LinearController
from cobald.controller.relative_supply import RelativeSupplyController

from poolgate.frontend.cobald_pool import EntryPool
from poolgate.frontend.credentials import token_claims
from poolgate.frontend.memory import Memory
from poolgate.frontend.pool import Pool
from poolgate.frontend.steering.link_control import LinkState
from poolgate.frontend.steering.verdicts import read_spells
from poolgate.waiting import wait_for
from tests.e2e.pools import RUNS_LONG
from tests.e2e.thin_link import thin_link

AWKWARD = 'reader-ü"\\x'
IO, CPU = "+IOIntensive = true", "+IOIntensive = false"


@pytest.fixture
def pilots(one_pool):
    return one_pool


@pytest.fixture
def link():
    with thin_link(jobs=3) as each:
        yield each


def behind_a_link(pilots, **settings):
    pilots.use_backend("local", cpus=6, link="thin", max_short_jobs=1000, idle_timeout="10m")
    pilots.policy["frontend"] |= {"links": {"thin": settings}, "verdict_lifetime": "15s"}


def running(pilots, tag):
    return len(pilots.bed.host("submit").values(f'JobStatus == 2 && PoolgateTag == "{tag}"', []))


def test_admissions_follow_the_throttle_and_stop_with_the_verdicts(pilots, link):
    behind_a_link(pilots, settle="6s")
    pilots.install("schedd", "central-manager")
    pilots.job("alice", IO, *link.reader(pilots.bed.root, 20), "queue 200")
    plan = pilots.plan()
    assert (plan["entries"]["tamu"]["pilots"], plan["jobs"]["waiting_for_a_link"]) == (1, 199)
    frontend = pilots.start_frontend()

    def limit():
        memory = pilots.bed.root / "state/frontend/memory.json"
        links = json.loads(memory.read_text())["links"] if memory.exists() else {}
        return links["thin"] if links else {"limit": 0, "ceiling": 0}

    def cpu_job_runs():
        assert pilots.job("alice", CPU).wait_for_output() == "hello from sitepilot"

    wait_for("the link's limit to be found", lambda: 2 <= limit()["ceiling"] <= 4, 180)
    wait_for("the jobs to settle", lambda: 2 <= running(pilots, "io") == limit()["limit"] <= 4)
    cpu_job_runs()

    link.feeds = 1
    wait_for("admissions to fall", lambda: running(pilots, "io") == limit()["limit"] == 1, 180)
    link.feeds = 7
    wait_for("admissions to rise", lambda: running(pilots, "io") >= 5, 300)

    frontend.terminate()
    assert frontend.wait() == 0
    wait_for("the verdicts to run out", lambda: not pilots.slots(where="time() < PoolgateIOUntil"))
    wait_for("the I/O jobs to end", lambda: not running(pilots, "io"))
    cpu_job_runs()
    pilots.wait_for_negotiation()
    assert running(pilots, "io") == 0
    ended = pilots.bed.host("submit").past_values("true", ["NumJobStarts", "ExitCode"], "QDate < 0")
    assert set(ended) == {("1", "0")}, "a job was killed"


def test_schedds_can_read_when_a_link_was_starved(pilots):
    behind_a_link(pilots)
    pilots.install("schedd", "central-manager")
    spells = [[1000, 2000], [5000, 5060]]
    Memory(links={"thin": LinkState(spells=spells)}).write(pilots.bed.root / "state/frontend")
    pilots.cycle()
    pool = Pool(pilots.bed.host("submit"), pilots.bed.pools["submit"].address)
    assert wait_for("the link's ad", lambda: read_spells(pool)) == {"thin": spells}


def test_a_pilots_token_cannot_publish_a_verdict(pilots):
    behind_a_link(pilots)
    pilots.install("schedd", "central-manager")
    token, run = pilots.steal_token("dave")
    rights = token_claims(token.read_bytes())["scope"].replace("condor:/", "").split()
    assert sorted(rights) == ["ADVERTISE_MASTER", "ADVERTISE_STARTD", "READ"]
    assert "succeeded" in run("condor_ping", "-type", "collector", "UPDATE_STARTD_AD")
    assert "failed" in run("condor_ping", "-type", "collector", "UPDATE_AD_GENERIC")
    forged = pilots.bed.root / "forged.ad"
    forged.write_text('MyType = "PoolgateVerdict"\nName = "x"\nMyAddress = "<127.0.0.1:0>"\n')
    assert "Sent 1" in run("condor_advertise", "UPDATE_STARTD_AD", forged)
    pilots.cycle()
    assert run("condor_status", "-subsystem", "PoolgateVerdict", "-af", 'Name == "x"') == "false\n"


def test_an_untagged_workflow_is_tagged_from_its_history(pilots, link):
    behind_a_link(pilots, min_io_jobs=6)
    rule = {"when": 'Project == "mc"', "tag": "cpu"}
    pilots.policy["tags"] = {"min_runtime": "10s", "min_jobs": 3, "rules": [rule]}
    pilots.job("bob", "hold = true", '+IOIntensive = (PoolgateTag =?= "cpu")')
    early = pilots.job("alice", "hold = true", '+PoolgateTag = "cpu"', "+RequestPoolgateIO = 0")
    pilots.install("schedd", "central-manager")
    assert early.values("PoolgateTag", "RequestPoolgateIO") == ["unknown", "1"]
    worker = (
        'DAEMON_LIST = $(DAEMON_LIST) STARTD\nNUM_CPUS = 9\nSTART = TARGET.DESIRED_Sites == "fast"'
    )
    pilots.configure(worker)
    link.feeds, root = 1, pilots.bed.root
    sleeper = (*RUNS_LONG, "arguments = 12")
    for site in ("fast", "T3_US_TAMU"):
        for workflow in (link.reader(root, 18, AWKWARD, 0.25), sleeper):
            pilots.job("alice", *workflow, "queue 3", site=site)
    pilots.job("alice", *link.reader(root, 18, "only-fast"), "queue 3", site="fast")
    pilots.job("alice", *link.reader(root, 1, "short"), "queue 3", site="fast")
    queued = pilots.job("alice", *link.reader(root, 5, AWKWARD), "hold = true")
    pilots.start_frontend()
    wait_for("the jobs", lambda: not pilots.bed.host("submit").has_job("JobStatus != 5"), 180)

    learnt = json.loads(pilots.poolgate("tags", "learn", "--json").stdout)
    assert (learnt["read"], learnt["used"]) == (18, 15)
    shown = json.loads(pilots.poolgate("tags", "show", "--json").stdout)
    tags = {each["workflow"].split()[1].rpartition("/")[2]: each["tag"] for each in shown}
    assert tags == {AWKWARD: "io", "sleep": "unknown", "only-fast": "unknown"}, shown
    assert "3 job(s) on thin" in pilots.poolgate("tags", "show", "reader").stdout
    assert json.loads(pilots.poolgate("tags", "learn", "--json").stdout)["read"] == 0

    def tag_of(job):
        found = pilots.explain(job, status=1)
        return found["tag"], found["tag_from"].split()[:3]

    def held(*lines, user="alice"):
        return pilots.job(user, *link.reader(root, 5, AWKWARD), "hold = true", *lines)

    assert tag_of(queued) == tag_of(held()) == ("io", ["learnt;", "see", "`poolgate"])
    assert tag_of(held('+Project = "mc"')) == ("cpu", ["rule", "1", "of"])
    assert tag_of(held('+Project = "mc"', IO)) == ("io", ["the", "job", "declares"])
    assert tag_of(held('+PoolgateTag = "cpu"', user="bob")) == (
        "unknown",
        ["the", "default,", "as"],
    )
    assert pilots.bed.run(
        "condor_qedit", queued.id, "PoolgateTag", '"cpu"', user="alice"
    ).returncode


def test_a_cpu_only_entry_refuses_other_jobs(pilots):
    pilots.use_backend("local", cpus=4, accepts="cpu")
    pilots.install("schedd", "central-manager")
    refused = [pilots.job("alice", IO), pilots.job("alice")]
    assert pilots.cycle()["entries"]["tamu"]["pilots"] == 0
    taken = pilots.job("alice", CPU)
    pilots.cycle()
    assert taken.wait_for_output() == "hello from sitepilot"
    pilots.assert_never_started(*refused)


def with_feedback(pilots, **settings):
    feedback = {"settle": "4s", "resources": ["cpus"], **settings}
    pilots.use_backend("local", cpus=2, shared=True, idle_timeout="4s", feedback=feedback)


def test_feedback_corrects_demand_that_is_never_used(pilots):
    with_feedback(pilots)
    pilots.entry["expects"] = {"HasLicence": True}
    pilots.install("schedd", "central-manager")
    pilots.job("alice", "requirements = HasLicence", "queue 6")
    assert pilots.cycle()["entries"]["tamu"]["pilots"] == 3

    def is_held_back():
        entry = pilots.cycle()["entries"]["tamu"]
        return entry["present"] == 1 and entry["limit"] == "feedback" and not entry["pilots"]

    wait_for("the unused pilots to go, and no more to come", is_held_back)
    pilots.bed.run("condor_rm", "alice")
    pilots.cycle()
    pilots.job("alice", *RUNS_LONG, "queue 8")
    afresh = pilots.cycle()
    assert afresh["entries"]["tamu"]["pilots"] > 1
    assert afresh["jobs"]["over_limits"] == 0


def test_a_drained_pilot_lets_any_job_finish(pilots):
    with_feedback(pilots, min_suitability=0.9)
    pilots.install("schedd", "central-manager")
    flag = pilots.bed.root / "flag"
    waits = f"arguments = \"-c 'until test -e {flag}; do sleep 1; done; echo finished'\""
    job = pilots.job("alice", *RUNS_LONG, "executable = /bin/sh", waits, "nice_user = true")
    frontend = pilots.start_frontend()
    wait_for("the drain", lambda: pilots.slots(where="PoolgateDraining"))
    frontend.kill()
    pilots.assert_never_started(pilots.job("alice"))
    flag.touch()
    assert job.wait_for_output() == "finished"
    wait_for("the pilot to leave", lambda: not pilots.slots())


def test_an_entry_runs_on_feedback_alone(pilots):
    with_feedback(pilots, mode="alone")
    pilots.entry["max_pilots"] = 3
    pilots.policy["frontend"]["schedds"] = "out-of-sight@localhost"
    pilots.install("schedd", "central-manager")
    frontend = pilots.start_frontend()
    wait_for("one pilot, with no job in the queue", pilots.slots)
    pilots.job("alice", *RUNS_LONG, "queue 8")
    wait_for("the entry to grow", lambda: len(pilots.slots(where='Activity == "Busy"')) == 6)
    wait_for("their pilots' ads", lambda: not pilots.slots(where="PartitionableSlot && Cpus > 0"))
    usage = pilots.plan()["entries"]["tamu"]["usage"]
    assert list(usage.values()) == [{"occupancy": 1, "suitability": 1}] * 3
    pilots.bed.run("condor_rm", "alice")
    wait_for("the entry to shrink", lambda: len(pilots.slots()) == 1)
    assert "out-of-sight" not in frontend.log.read_text()


@pytest.mark.parametrize("kind", [LinearController, RelativeSupplyController])
def test_cobalds_controllers_steer_an_entry(pilots, monkeypatch, kind):
    with_feedback(pilots, mode="external")
    pilots.entry["max_pilots"] = 2
    pilots.install("schedd", "central-manager")
    pilots.job("alice", *RUNS_LONG, "queue 8")
    assert pilots.cycle()["entries"]["tamu"]["pilots"] == 0
    monkeypatch.setenv("POOLGATE_STATE_DIR", str(pilots.bed.root / "state"))
    pool = EntryPool("tamu", str(pilots.bed.policy))
    controller = kind(pool, **({"low_scale": 0.5} if kind is RelativeSupplyController else {}))
    pool.demand, clock = 2, [time.monotonic()]
    pilots.start_frontend()
    wait_for("the first pilot", lambda: pool.supply == 2)

    def regulated(condition):
        clock.append(time.monotonic())
        controller.regulate(clock[-1] - clock[-2])
        return condition()

    wait_for("growth", lambda: regulated(lambda: len(pilots.slots(where="DynamicSlot")) == 4))
    pilots.bed.run("condor_rm", "alice")
    wait_for("the pilots to be drained", lambda: regulated(lambda: len(pilots.slots()) <= 1))
