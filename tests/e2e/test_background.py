"""Life phases, the background slot, and giving machines back."""

import sys

from poolgate.waiting import wait_for
from tests.e2e.cgroups import delegated_cgroup, run_in

BACKGROUND = "+PoolgateBackground = true"
SECOND_SLOT = "PoolgateIsBackground =?= true && PartitionableSlot"
SPIN = "echo >>{0}.started; until test -e {0}; do :; done; exec sleep 900"


def start(pools, mode, **settings):
    """One pilot, which a foreground job keeps there."""
    pools.policy["frontend"]["interval"] = "1s"
    pools.use_backend("local", cpus=2, max_pilots=1, idle_timeout="1m", **settings)
    if mode:
        pools.entry["background"] = {"mode": mode, "settle": "3s"}
    pools.install("schedd", "central-manager")
    keeper = pools.gated_job("bob", "keeper")
    pools.start_frontend()
    pools.wait_started("keeper")
    return keeper


def wait_for_phase(pools, phase):
    wait_for(phase, lambda: {row[0] for row in pools.slots("PoolgatePhase")} == {phase})


def wait_for_room(pools, cpus):
    where = f"{SECOND_SLOT} && PoolgateBackgroundCpus == {cpus}"
    wait_for(f"room for {cpus} background job(s)", lambda: pools.slots(where=where))


def test_the_two_kinds_never_cross_and_each_slot_has_a_switch(one_pool):
    pools = one_pool
    start(pools, "always")
    full = pools.gated_job("bob", "full")
    pools.wait_started("full")
    wait_for_room(pools, 2)
    surplus = pools.job("bob")
    pools.assert_never_started(surplus)  # though the background slot is empty
    report = "sleep 2; echo $_CONDOR_SLOT; chrt -p $$; cat /proc/self/oom_score_adj"
    said = pools.script("bob", report, BACKGROUND).wait_for_output()
    assert said.startswith("slot2_") and "SCHED_IDLE" in said and said.endswith("1000")

    pools.poolgate("frontend", "switch", "tamu", "--background", "off", "--foreground", "off")
    wait_for_room(pools, 0)
    (pools.gates / "full").touch()
    assert full.wait_for_output() == "finished"
    waiting = pools.job("bob", BACKGROUND)
    pools.assert_never_started(waiting, surplus)
    assert pools.plan()["entries"]["tamu"]["state"] == "switched off"

    pools.poolgate("frontend", "switch", "tamu", "--foreground", "on")
    surplus.wait_for_output()
    pools.assert_never_started(waiting)  # though the foreground slot has room
    assert pools.plan()["jobs"]["idle"] == 0  # nor does it bring a pilot
    pools.poolgate("frontend", "switch", "tamu", "--background", "default")
    waiting.wait_for_output()


def test_background_jobs_follow_each_other_on_a_claim_until_the_slot_shuts(one_pool):
    pools = one_pool
    start(pools, "always")
    first, second, third = (
        pools.gated_job("bob", name, BACKGROUND, "request_cpus = 2") for name in "123"
    )
    pools.wait_started("1")
    (pools.gates / "1").touch()
    pools.wait_started("2")
    log = pools.bed.pools["submit"].folder / "log/SchedLog"
    assert f"switching to job {second.id}" in log.read_text()
    pools.poolgate("frontend", "switch", "tamu", "--background", "off")
    wait_for_room(pools, 0)
    (pools.gates / "2").touch()
    assert (first.wait_for_output(), second.wait_for_output()) == ("finished", "finished")
    pools.assert_never_started(third)


def test_a_drain_lets_jobs_finish_and_background_jobs_fill_it(one_pool):
    pools = one_pool
    keeper = start(pools, "drain")
    wait_for_phase(pools, "alive")
    filler = pools.gated_job("bob", "filler", BACKGROUND)
    pools.assert_never_started(filler)

    drain = pools.start(sys.executable, "-m", "poolgate", "frontend", "drain", "tamu", "--wait")
    pools.wait_started("filler")
    wait_for_phase(pools, "draining")
    late = pools.job("bob")
    pools.assert_never_started(late)
    assert drain.poll() is None
    (pools.gates / "keeper").touch()
    assert drain.wait(60) == 0
    assert pools.past(keeper, "NumJobStarts", "ExitCode") == ["1", "0"]
    pools.wait_at("submit", filler, where="JobStatus == 1")
    entry = pools.plan()["entries"]["tamu"]
    assert (entry["state"], entry["granted"]) == ("draining", 0)

    pools.poolgate("frontend", "drain", "tamu", "--end")
    late.wait_for_output()


def test_a_drain_with_a_deadline_hands_jobs_back(one_pool):
    keeper = start(one_pool, None)
    one_pool.poolgate("frontend", "drain", "T3_US_TAMU", "--within", "2s", "--wait")
    one_pool.wait_at("submit", keeper, where="JobStatus == 1")


def test_the_adaptive_slot_is_open_while_cores_are_idle(one_pool):
    pools = one_pool
    start(pools, "adaptive")
    wait_for_room(pools, 2)
    spin = SPIN.format(pools.gates / "busy")
    pools.script("bob", "for each in 1 2 3 4 5 6; do (" + spin + ") & done; wait")
    pools.wait_started("busy")
    shut = f"{SECOND_SLOT} && PoolgateBackgroundCpus < 2"
    wait_for("the slot to narrow", lambda: pools.slots(where=shut))
    wide = pools.job("bob", BACKGROUND, "request_cpus = 2")
    pools.assert_never_started(wide)
    (pools.gates / "busy").touch()
    wide.wait_for_output()


def test_background_jobs_yield_memory(one_pool):
    pools = one_pool
    start(pools, "always", memory="600MB")
    hog = 'python3 -c \'x = b"x" * 300 * 2**20; print(flush=True); __import__("time").sleep(900)\''
    hog += " >>{}.started"
    small = ("request_memory = 128", "environment = PATH=/usr/bin")
    background = pools.script("bob", hog.format(pools.gates / "behind"), BACKGROUND, *small)
    pools.wait_started("behind")
    pools.assert_never_started(pools.job("bob", BACKGROUND, "request_memory = 400"))

    foreground = pools.script("bob", hog.format(pools.gates / "front"), *small)
    pools.wait_at("submit", background, where="JobStatus == 1")
    wait_for_room(pools, 0)
    assert foreground.values("JobStatus", "NumShadowStarts") == ["2", "1"]


def test_cpu_idle_is_used_where_the_pilot_may_make_a_cgroup(one_pool):
    pools = one_pool
    pools.use_backend("local", background={"mode": "always"})
    pools.install("schedd", "central-manager")
    with delegated_cgroup(pools.bed.accounts["sitepilot"].uid) as cgroup:
        assert cgroup, "this test needs Linux 5.15, and the right to make a cpu cgroup"
        job = pools.script("bob", "sleep 2; cat /proc/self/cgroup", BACKGROUND)
        keeper = pools.script("bob", "cat /proc/self/cgroup")
        pools.save_policy()
        pools.bed.run(*run_in(cgroup), "poolgate", "frontend", "run", "--once")
        assert f"{cgroup.name}/poolgate-" in job.wait_for_output()
        assert f"{cgroup.name}/poolgate-" not in keeper.wait_for_output()
        assert [path.read_text() for path in cgroup.glob("*/cpu.idle")] == ["1\n"]
        pools.poolgate("frontend", "drain", "tamu", "--wait")
        assert not list(cgroup.glob("*/cpu.idle"))


def test_the_slot_stays_shut_where_yielding_does_not_work(one_pool):
    pools = one_pool
    pools.entry.update(background={"mode": "always"})
    pools.install("schedd", "central-manager")
    # As in a sandbox that takes the calls and ignores them.
    site = pools.bed.root / "ignoring"
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        "import os, pathlib\n"
        "os.sched_setscheduler = lambda *_: None\n"
        "write = pathlib.Path.write_text\n"
        "pathlib.Path.write_text = lambda p, *a: p.name == 'autogroup' or write(p, *a)\n"
    )
    refused, job = pools.job("bob", BACKGROUND), pools.job("bob")
    pilot = pools.start_pilot("dave", PYTHONPATH=str(site))
    job.wait_for_output()
    assert "the background slot stays shut" in pilot.log.read_text()
    pools.assert_never_started(refused)


def test_phases_follow_the_pilots_life(one_pool):
    pools = one_pool
    pools.use_backend("local", default_job_time="1m")
    pools.install("schedd", "central-manager")
    pools.append("pilot.conf", "UPDATE_INTERVAL = 1")
    overrunning = pools.gated_job("bob", "job", "+MaxWallTimeMins = 0")
    pilot = pools.start_pilot("dave", POOLGATE_PILOT_CONFIG=str(pools.bed.root / "pilot.conf"))
    wait_for_phase(pools, "alive")
    pools.wait_started("job")
    pilot.terminate()
    wait_for_phase(pools, "draining")
    (pools.gates / "job").touch()
    assert pilot.wait(60) == 0
    overrunning.wait_for_output()

    pools.gated_job("bob", "late", "+MaxWallTimeMins = 0")
    pools.start_pilot("dave", "--walltime", "15s")
    wait_for_phase(pools, "dead")
