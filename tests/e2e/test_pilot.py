"""A pilot's life."""

from pathlib import Path

import pytest

from poolgate.testbed.accounts import dn_of
from poolgate.waiting import wait_for
from tests.e2e.pools import RUNS_LONG


def test_it_runs_from_a_tarball_and_takes_only_jobs_that_fit_its_life(pilots):
    del pilots.entry["htcondor_dir"]
    pilots.install("schedd", "central-manager")
    pilots.poolgate("pilot", "tarball", "htcondor.tar.gz")
    site_config = pilots.bed.root / "pilot.conf"
    site_config.write_text("POOLGATE_START = TARGET.Project != 13\nSTART = true\n")
    fits = ("+MaxWallTimeMins = 50", "+Project = 1")
    refused = [
        pilots.job("bob", *fits, line)
        for line in (
            "+MaxWallTimeMins = 60",
            '+MaxWallTimeMins = "5"',
            "+Project = 13",
            "+Project = undefined",
        )
    ]
    job = pilots.job("bob", *fits)
    pilot = pilots.start_pilot(
        "dave", "--tarball", "htcondor.tar.gz", POOLGATE_PILOT_CONFIG=str(site_config)
    )

    assert job.wait_for_output() == "hello from dave"
    (master,) = Path(f"/proc/{pilot.pid}/task/{pilot.pid}/children").read_text().split()
    assert str(pilots.bed.installation.release_dir) not in Path(f"/proc/{master}/maps").read_text()
    pilots.assert_never_started(*refused)


def test_it_drains_on_sigterm(pilots):
    pilots.install("schedd", "central-manager")
    gate = pilots.bed.root / "gate"
    waits = f"arguments = \"-c 'until test -e {gate}; do sleep 0.2; done; echo finished'\""
    running = pilots.job("bob", "executable = /bin/sh", "transfer_executable = false", waits)
    pilot = pilots.start_pilot("dave")
    wait_for("the job to run", lambda: pilots.slots(where='Activity == "Busy"'))

    pilot.terminate()
    wait_for("the drain", lambda: pilots.slots(where='Activity == "Retiring"'))
    late = pilots.job("bob")
    pilots.assert_never_started(late)
    gate.touch()
    assert running.wait_for_output() == "finished"
    assert pilot.wait(60) == 0
    pilots.assert_never_started(late)


def test_it_closes_itself_if_it_eats_jobs_too_fast(pilots):
    pilots.install("schedd", "central-manager")
    jobs = pilots.job("bob", "executable = /bin/false", "transfer_executable = false", "queue 200")
    pilot = pilots.start_pilot("dave", "--cpus", "2")

    assert pilot.wait(120) == 4
    assert "20 short jobs ended within a minute" in pilot.log.read_text()
    assert 160 <= len(pilots.bed.host("submit").values(jobs.constraint, [])) <= 180


def test_it_ends_its_jobs_when_its_time_is_up(pilots):
    pilots.install("schedd", "central-manager")
    job = pilots.job("bob", *RUNS_LONG, "+MaxWallTimeMins = 0")
    pilot = pilots.start_pilot("dave", "--walltime", "25s")

    pilots.wait_at("submit", job, where="JobStatus == 2")
    assert pilot.wait(60) == 0
    pilots.wait_at("submit", job, where="JobStatus == 1")


def test_a_broken_clause_of_the_sites_stops_it_with_the_cause(pilots):
    pilots.install("schedd", "central-manager")
    pilots.append("pilot.conf", "POOLGATE_START = (")
    pilot = pilots.start_pilot("dave", POOLGATE_PILOT_CONFIG=str(pilots.bed.root / "pilot.conf"))
    assert pilot.wait(60) == 1
    assert "ERROR" in pilot.log.read_text()


def test_pilot_run_refuses_root(pilots):
    pilots.install("schedd", "central-manager")
    token = pilots.token("dave")
    assert "as root" in pilots.poolgate("pilot", "run", "--token", token, status=2).stderr


@pytest.mark.parametrize("token_for", [("--shared",), ("--user", "bob")])
def test_a_claim_is_reused_until_its_user_is_banned(one_pool, token_for):
    pools = one_pool
    pools.append("banned.txt", "# nobody")
    pools.policy["lists"]["banned"] = {"source": "banned.txt"}
    pools.policy["identity"]["ban"] = ["banned"]
    pools.install("schedd", "central-manager")
    _, second, third = (pools.gated_job("bob", name) for name in "123")
    pools.start_pilot("dave", "--cpus", "1", token_for=token_for)
    (pools.gates / "1").touch()
    pools.wait_started("2")
    log = pools.bed.pools["submit"].folder / "log/SchedLog"
    assert f"switching to job {second.id}" in log.read_text()

    pools.append("banned.txt", dn_of("bob"))
    pools.poolgate("lists", "refresh")
    (pools.gates / "2").touch()
    second.wait_for_output()
    pools.assert_never_started(third)
