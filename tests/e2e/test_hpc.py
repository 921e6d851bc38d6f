"""Pilots through a real Slurm, with jobs in apptainer."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from poolgate.frontend.pool import Pool
from poolgate.testbed.ports import reserve_port
from poolgate.waiting import wait_for


def pilot_folder(pools):
    (config,) = pools.bed.root.glob("tmp/poolgate-pilot-*/condor_config")
    return config.parent


def test_a_job_in_its_own_container_cannot_reach_the_token(hpc):
    cvmfs = hpc.bed.root / "cvmfs"
    (cvmfs / "cms.cern.ch").mkdir(parents=True)
    (cvmfs / "cms.cern.ch/release").write_text("from-cvmfs\n")
    hpc.container.update(cvmfs="cms.cern.ch", cvmfs_dir=str(cvmfs))
    hpc.container["binds"].pop()
    hpc.poolgate("pilot", "tarball", "htcondor.tar.gz")
    del hpc.entry["htcondor_dir"]
    hpc.entry.update(shared=True, tarball="htcondor.tar.gz", cpus=8)
    hpc.install()
    neighbour = hpc.gated_job("alice", "neighbour")
    assert hpc.cycle()["entries"]["tamu"]["pilots"] == 1
    hpc.wait_started("neighbour")

    folder = pilot_folder(hpc)
    token = folder / "tokens/pilot"
    (sent,) = (path for path in hpc.files() if path.name == "pilot.token")
    sandbox = next(folder.glob("execute/dir_*/srv/dir_*/**/.job.ad"))  # HTCondor 25 adds a level
    private = (token, sent, folder / "condor_config", sandbox)
    looks = "".join(f"cat {path} /proc/*/root{path}\n" for path in private)
    direct = hpc.script(
        "bob", f"{looks}cat /cvmfs/cms.cern.ch/release; ls /etc/testbed-image; id -un"
    )
    # These have the starter do the reading.
    link = hpc.script("bob", f"ln -s {token} stolen", "transfer_output_files = stolen")
    named = hpc.job("bob", f"transfer_output_files = {token}")
    copies = ('+PreCmd = "/bin/cp"', f'+PreArguments = "{token} /etc/testbed-image {hpc.gates}"')
    hpc.job("bob", *copies)

    assert direct.wait_for_output().split() == ["from-cvmfs", "/etc/testbed-image", "frontend"]
    for job in (link, named):
        reason = hpc.wait_at("submit", job, "HoldReason", where="JobStatus == 5")
        assert "No such file" in reason[0]
    wait_for("the pre-command", (hpc.gates / "testbed-image").exists)
    assert not (hpc.gates / token.name).exists()
    (hpc.gates / "neighbour").touch()
    assert neighbour.wait_for_output() == "finished"


def test_a_whole_pilot_runs_in_the_image_through_ssh(hpc):
    hpc.use_ssh()
    hpc.container["holds"] = "pilot"
    hpc.entry["idle_timeout"] = "8s"
    hpc.install()
    others = hpc.bed.accounts.home("frontend") / ".poolgate"
    job = hpc.script("bob", f"ls /etc/testbed-image {others}")
    hpc.cycle()

    assert job.wait_for_output() == "/etc/testbed-image"
    hpc.wait_for_slurm("COMPLETED")
    assert hpc.cycle()["entries"]["tamu"]["state"] == "ok"
    assert not hpc.files()


def test_a_cluster_that_cannot_be_reached_leaves_another_alone(hpc):
    hpc.use_ssh()
    hpc.entries["other"] = hpc.entry | {"backend": hpc.backend | {"ssh": "unknown-host"}}
    hpc.install()
    states = {name: entry["state"] for name, entry in hpc.cycle()["entries"].items()}
    assert states == {"tamu": "ok", "other": "unknown"}


def test_pilots_go_as_one_array_and_only_queued_ones_are_withdrawn(hpc):
    hpc.entry.update(cpus=8, max_pilots=1005, max_waiting_pilots=1005)
    hpc.install()
    jobs = hpc.gated_job("bob", "first", "request_cpus = 8", "queue 1010")
    hpc.cycle()
    assert len(set(hpc.queue("%F"))) == 2  # an array holds 1000
    hpc.wait_started("first")
    assert hpc.cycle()["entries"]["tamu"]["pilots"] == 0
    assert len(hpc.queue()) == 1005

    hpc.bed.run("condor_rm", "-constraint", f"{jobs.constraint} && JobStatus == 1")
    wait_for("the withdrawal", lambda: hpc.cycle() and not hpc.queue(states="pending"))
    assert hpc.queue(states="running") == ["RUNNING"]
    assert len([path for path in hpc.files() if path.suffix == ".pilot"]) == 1
    assert hpc.cycle()["entries"]["tamu"]["state"] == "ok"


def test_what_slurm_or_the_container_refuses_is_named(hpc):
    hpc.install()
    broken = {
        "partition": ({"backend": hpc.backend | {"partition": "nope"}}, "nvalid partition"),
        "time": ({"walltime": "3d"}, "will not start it: Partition"),
        "image": ({"container": {"image": "/no/image.sif"}}, "has no /no/image.sif"),
        "cvmfs": ({"container": hpc.container | {"cvmfs": "no.example"}}, "/cvmfs/no.example"),
        "leaky": (
            {
                "container": hpc.container
                | {"binds": ["/usr", f"{hpc.bed.root}/home:/mnt", hpc.container["binds"][2]]}
            },
            "would let jobs read",
        ),
    }
    base = hpc.entries.pop("tamu") | {"cpus": 1}
    for name, (settings, _) in broken.items():
        hpc.entries[name] = base | settings | {"site": name}
        hpc.job("bob", site=name)

    def states():
        found = hpc.cycle()["entries"]
        return all(entry["state"] == "back-off" for entry in found.values()) and found

    for name, entry in wait_for("every entry to back off", states).items():
        assert broken[name][1] in entry["detail"]
    assert not hpc.files()


def test_no_job_is_cut_off_at_the_end_of_the_allocation(hpc):
    """The entry says an hour, and Slurm grants a minute."""
    hpc.backend["options"] = "--time=1"
    hpc.entry.update(cpus=2, default_job_time="1m", max_short_jobs=1000, max_pilots=1)
    hpc.install()
    too_long = hpc.job("bob", "+MaxWallTimeMins = 2")
    hpc.script("bob", "sleep 4", "+MaxWallTimeMins = 0.2", "queue 60")
    hpc.cycle()
    wait_for("the pilot", lambda: hpc.slots(where='PoolgatePhase == "draining"'))
    end = int(hpc.slots("GLIDEIN_ToDie")[0][0])
    wait_for("the pilots to end", lambda: not hpc.queue(states="running,completing"))

    assert hpc.queue() == ["COMPLETED"]
    host = hpc.bed.host("submit")
    assert not host.has_job("NumShadowStarts > 0")
    done = host.past_values("true", ["NumJobStarts", "ExitCode", "CompletionDate"], "ClusterId < 0")
    assert {row[:2] for row in done} == {("1", "0")}
    assert end - 15 < max(int(row[2]) for row in done) <= end  # short jobs filled the tail
    assert too_long.values("JobStatus") == ["1"]


# Its child dies first, as when Slurm signals a job's processes one by one.
HASTY = "trap 'exit 0' TERM; echo >>{gates}/hasty.started; sleep 900 & wait; exit 0"


@pytest.mark.parametrize("contained", [True, False])
def test_cancelling_never_turns_a_killed_job_into_a_success(hpc, contained):
    if not contained:
        del hpc.entry["container"]
        hpc.entry["shared"], hpc.backend["account"] = True, "sitepilot"
    hpc.entry["cpus"] = 8
    hpc.install()
    jobs = hpc.script("bob", HASTY.format(gates=hpc.gates), "queue 8")
    hpc.cycle()
    hpc.wait_started("hasty", times=8)

    hpc.bed.run("scancel", *hpc.queue("%i")).check_returncode()
    host = hpc.bed.host("submit")
    wait_for("the jobs to come back", lambda: not host.has_job("JobStatus != 1"), 60)
    assert len(host.values(jobs.constraint, [])) == 8
    wait_for("the slots to go", lambda: not hpc.slots())


def test_a_job_under_slurm_ends_as_it_would_elsewhere(hpc):
    (hpc.gates / "wrapper").write_text('#!/bin/sh\nWRAPPED=yes exec "$@"\n')
    (hpc.gates / "wrapper").chmod(0o755)
    hpc.append("pilot.conf", f"GATES = {hpc.gates}\nUSER_JOB_WRAPPER = $(GATES)/wrapper")
    hpc.backend["setup"] = f"export POOLGATE_PILOT_CONFIG={hpc.bed.root}/pilot.conf"
    hpc.entry["background"] = {"mode": "always"}
    hpc.install()
    behind = hpc.script("bob", "sleep 3; chrt -p $$", "+PoolgateBackground = true")
    (hpc.gates / "broken").write_text("#!/no/such/interpreter\n")
    broken = hpc.job("bob", f"executable = {hpc.gates}/broken", "error = broken.err")
    status = hpc.script("bob", "exit 143")
    signalled = hpc.script("bob", "kill -USR1 $$")
    settings = hpc.script(
        "bob", "echo $WRAPPED $LD_LIBRARY_PATH", 'environment = "LD_LIBRARY_PATH=/my/libs"'
    )
    hpc.cycle()
    assert hpc.past(status, "ExitBySignal", "ExitCode") == ["false", "143"]
    assert hpc.past(signalled, "ExitBySignal", "ExitSignal") == ["true", str(signal.SIGUSR1.value)]
    assert settings.wait_for_output() == "yes /my/libs"
    assert hpc.past(broken, "ExitCode") in (["126"], ["127"])
    assert "SCHED_IDLE" in behind.wait_for_output()


def test_a_contained_job_outlives_a_restart_of_its_schedd(hpc):
    hpc.install()
    job = hpc.gated_job("bob", "job")
    hpc.cycle()
    hpc.wait_started("job")
    hpc.wait_at("submit", job, where="NumJobStarts == 1")
    hpc.bed.run("condor_restart", "-fast", "-schedd")
    log = hpc.bed.pools["submit"].folder / "log/ShadowLog"
    wait_for("the new shadow", lambda: "Reconnect SUCCESS" in log.read_text())
    (hpc.gates / "job").touch()
    assert hpc.past(job, "NumJobStarts", "ExitCode") == ["1", "0"]
    assert job.wait_for_output() == "finished"


def signal_tree(root, number):
    os.kill(root, number)
    for children in Path(f"/proc/{root}/task").glob("*/children"):
        for child in children.read_text().split():
            with suppress(ProcessLookupError, FileNotFoundError):
                signal_tree(int(child), number)


def keepalive_timers(pid):
    sockets = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {row[5].startswith("02") for row in rows if f"socket:[{row[9]}]" in sockets}


@pytest.mark.parametrize("schedd_restarts", [False, True])
def test_a_frozen_pilot_finishes_its_job_with_one_start(hpc, schedd_restarts):
    """An ordinary pilot is frozen with it, and they thaw when that one has lost its job."""
    hpc.append("pilot.conf", "STARTER_UPDATE_INTERVAL = 2\nSTARTER_UPDATE_INTERVAL_TIMESLICE = 1")
    hpc.append("pilot.conf", "MAX_TIME_SKIP = $(MAX_TIME_SKIP:2)")  # as a default
    hpc.backend["setup"] = f"export POOLGATE_PILOT_CONFIG={hpc.bed.root}/pilot.conf"
    hpc.entries["plain"] = hpc.entry | {"site": "Plain"}
    hpc.entry["suspendable"] = "24h"
    hpc.configure("SHADOW_QUEUE_UPDATE_INTERVAL = 1")
    hpc.configure("JOB_DEFAULT_LEASE_DURATION = 20\nRECONNECT_BACKOFF_CEILING = 2")
    assert "this schedd gives jobs no long lease" in hpc.poolgate("check").stderr
    hpc.install()
    assert "suspendable" not in hpc.poolgate("check").stderr
    job = hpc.gated_job("bob", "patient")
    control = hpc.gated_job("bob", "control", '+DESIRED_Sites = "Plain"')
    assert job.values("JobLeaseDuration") == ["20"]
    hpc.cycle()
    for each in (job, control):
        hpc.wait_at("submit", each, where="StatsLifetimeStarter > 1")  # an update has come
    assert job.values("JobLeaseDuration") == ["87600"]
    ours = 'PoolgateEntry == "tamu" && PartitionableSlot'
    (end,) = wait_for("its slot", lambda: hpc.slots("GLIDEIN_ToDie", where=ours))[0]

    tasks = hpc.bed.run("scontrol", "listpids").stdout.splitlines()[1:]
    pilots = [int(line.split()[0]) for line in tasks if line.split()[3] == "0"]
    assert len(pilots) == 2
    for pid in pilots:
        signal_tree(pid, signal.SIGSTOP)
    log = hpc.bed.pools["submit"].folder / "log/ShadowLog"
    # A frozen process still answers TCP's probes, but a frozen VM would not.
    assert keepalive_timers(re.search(rf"\({job.id}\) \((\d+)", log.read_text())[1]) == {False}
    if schedd_restarts:
        hpc.bed.run("condor_restart", "-fast", "-schedd")
    lost = rf"\({control.id}\).*Reconnect FAILED"
    wait_for("the ordinary pilot to lose its job", lambda: re.search(lost, log.read_text()))
    for pid in pilots:
        signal_tree(pid, signal.SIGCONT)

    longer = f"{ours} && GLIDEIN_ToDie > {int(end) + 10}"
    wait_for("its life to be made up for", lambda: hpc.slots(where=longer))
    (hpc.gates / "patient").touch()
    assert hpc.past(job, "NumJobStarts", "ExitCode") == ["1", "0"]
    assert job.wait_for_output() == "finished"
    assert (hpc.gates / "patient.started").read_text() == "\n"
    hpc.job("bob").wait_for_output()  # and the pilot goes on


BACKUP = """
DAEMON_LIST = $(DAEMON_LIST) BACKUP_COLLECTOR BACKUP_NEGOTIATOR
DC_DAEMON_LIST = + BACKUP_COLLECTOR BACKUP_NEGOTIATOR
COLLECTOR_HOST = $(COLLECTOR_HOST), 127.0.0.1:{port}
BACKUP_COLLECTOR = $(COLLECTOR)
BACKUP_COLLECTOR_ARGS = -local-name BACKUP_COLLECTOR -p {port}
BACKUP_COLLECTOR.COLLECTOR_NAME = backup
BACKUP_COLLECTOR.USE_SHARED_PORT = false
BACKUP_COLLECTOR.COLLECTOR_LOG = $(LOG)/BackupCollectorLog
BACKUP_COLLECTOR.COLLECTOR_ADDRESS_FILE = $(LOG)/.backup_collector_address
BACKUP_NEGOTIATOR = $(NEGOTIATOR)
BACKUP_NEGOTIATOR_ARGS = -local-name BACKUP_NEGOTIATOR
BACKUP_NEGOTIATOR.NEGOTIATOR_LOG = $(LOG)/BackupNegotiatorLog
BACKUP_NEGOTIATOR.NEGOTIATOR_NAME = backup
BACKUP_NEGOTIATOR.SPOOL = $(LOG)
"""


def test_jobs_still_start_with_the_primary_manager_down(hpc):
    hpc.install()
    primary, backup = hpc.bed.pools["submit"].address, f"127.0.0.1:{reserve_port()}"
    hpc.configure(BACKUP.format(port=backup.partition(":")[2]))
    hpc.policy["frontend"]["collector"] = [primary, backup]

    def knows(collector, *query):
        return hpc.bed.run("condor_status", "-pool", collector, *query, "-af", "Name").stdout

    wait_for("the backup", lambda: knows(backup, "-schedd"))
    running = hpc.gated_job("alice", "running")
    frontend = hpc.start_frontend()
    hpc.wait_started("running")
    wait_for("the pilot to tell both", lambda: knows(primary) and knows(backup))

    for daemon in ("-negotiator", "-collector"):
        hpc.bed.run("condor_off", "-fast", daemon).check_returncode()
    wait_for("the primary to go", lambda: not knows(primary, "-any"))
    on_the_old_pilot, on_a_new_one = hpc.job("alice"), hpc.job("bob")
    for job in (on_the_old_pilot, on_a_new_one):
        assert job.wait_for_output() == "hello from frontend"
    assert len(hpc.queue()) == 2
    (hpc.gates / "running").touch()
    assert hpc.past(running, "NumJobStarts") == ["1"]
    hpc.bed.run("condor_on", "-collector")
    wait_for("the primary to come back", lambda: knows(primary, "-collector"))
    assert Pool(hpc.bed.host("submit"), f"{primary},{backup}").collectors() == [backup, primary]
    hpc.poolgate("frontend", "drain", "tamu", "--wait")
    assert frontend.poll() is None
