"""The frontend on real pools."""

import itertools
import json
import signal
import sys

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.layout import PILOT_SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import RUNS_LONG

SNOOP = (
    "executable = /bin/sh",
    "transfer_executable = false",
    "x509userproxy =",
    "arguments = \"-c 'echo ran; grep -rls PRIVATE[[:space:]]KEY ../../..'\"",
)


def test_jobs_bring_pilots_through_the_ce_and_pilots_leave(pilots):
    pilots.install()
    jobs = [pilots.job("bob", *SNOOP), pilots.job("carol"), pilots.job("carol")]
    elsewhere = pilots.job("dave", site="T2_CH_CERN")
    frontend = pilots.start_frontend()

    wait_for("two pilots at the site", lambda: len(pilots.pilots()) == 2)
    assert set(pilots.pilots("Owner", "RequestCpus")) == {("sitepilot", "16")}
    wanted = ("GLIDEIN_CMSSite", "GLIDEIN_Entry_Name", "IS_GLIDEIN", "GLIDEIN_CPUS")
    assert wait_for("a slot", lambda: pilots.slots(*wanted))[0] == [
        PILOT_SITE,
        "tamu",
        "true",
        "16",
    ]
    assert "CCBID" in pilots.slots("MyAddress")[0][0]
    assert [job.wait_for_output(300) for job in jobs] == ["ran", *["hello from sitepilot"] * 2]
    for pool in ("site", "submit"):
        wait_for(
            "the pilots to leave", lambda pool=pool: not pilots.pilots(pool=pool, where="true")
        )
    wait_for(
        "their files to go", lambda: not list(pilots.bed.root.glob("state/frontend/batches/*"))
    )

    pilots.assert_never_started(elsewhere)
    said = frontend.log.read_text()
    assert said.count("sent 1 pilot(s)") == 2 and "is now" not in said, said
    frontend.terminate()
    assert frontend.wait() == 0


def test_one_job_that_fits_five_entries_brings_one_pilot(pilots):
    pilots.use_backend("schedd")
    pilots.entries.update({f"other{n}": dict(pilots.entry) for n in range(4)})
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    job = pilots.job("bob")

    granted = [sum(e["pilots"] for e in pilots.cycle()["entries"].values()) for _ in range(4)]
    assert granted == [1, 0, 0, 0]
    assert len(pilots.pilots()) == 1
    pilots.free_site()
    assert job.wait_for_output().startswith("hello from")


def test_with_the_site_full_a_local_user_starts_before_an_earlier_outsider(pilots):
    home = pilots.bed.accounts.home("frontend")
    pilots.entry["priority"]["credential"] = {"token": str(home / "local.token")}
    pilots.install()
    pilots.fill_site()
    outsider = pilots.job("bob", f'+CMSGroups = "{PILOT_SITE}"')
    pilots.cycle()
    wait_for("the outsider's pilot to queue", pilots.pilots)
    local = pilots.job("alice", *RUNS_LONG)

    granted = {name: entry["users"] for name, entry in pilots.cycle()["entries"].items()}
    assert granted == {name: {"alice@submit.test": 1} for name in ("tamu", "tamu+priority")}
    wait_for("three pilots", lambda: len(pilots.pilots()) == 3)
    assert sorted(pilots.pilots("Owner", "AccountingGroup")) == [
        ("sitelocal", "group_local.sitelocal"),
        *[("sitepilot", "undefined")] * 2,
    ]
    pilots.free_site()
    pilots.wait_at("submit", local, where="JobStatus == 2")
    assert pilots.pilots("Owner", where="JobStatus == 2") == [("sitelocal",)]
    pilots.assert_never_started(outsider)


def test_only_the_priority_account_gets_the_priority_group(pilots):
    pilots.append("pilot.txt", dn_of("bob"))
    pilots.install("ce")
    for claim in ('"GROUP_LOCAL.bob"', 'strcat("group_", "local")'):
        job = pilots.submit("bob", *RUNS_LONG, f"+AccountingGroup = {claim}", to_ce=True)
        assert pilots.wait_at("site", job, "AccountingGroup") == ["undefined"]
    job = pilots.submit("bob", *RUNS_LONG, '+AccountingGroup = "group_other.bob"', to_ce=True)
    assert pilots.wait_at("site", job, "AccountingGroup") == ["group_other.bob"]


# Dies by SIGKILL before the Nth step that changes anything, or just after starting that command.
DIES_AT_STEP = """
import os, signal, subprocess, sys
from poolgate.cli import main

left = int(sys.argv[1])

def step():
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)

def acts(command):
    return any(tool in str(command[0]) for tool in ("condor_submit", "condor_rm", "token_create"))

def hook(event, arguments):
    starts_command = event == "subprocess.Popen" and acts(arguments[1])
    if starts_command or event in ("os.rename", "shutil.rmtree"):
        step()

communicate = subprocess.Popen.communicate

def mid_command(process, input=None, **options):
    if acts(process.args) and left == 0:
        process.stdin.write(input)
        process.stdin.close()
    if acts(process.args):
        step()
    return communicate(process, input, **options)

subprocess.Popen.communicate = mid_command
sys.addaudithook(hook)
main(["frontend", "run", "--once"])
"""


def test_kill_9_between_any_two_steps_leaves_no_orphan_or_duplicate(pilots):
    pilots.use_backend("schedd", max_pilots=3)
    pilots.install("schedd", "central-manager")
    pilots.fill_site()

    def killed_at(step):
        done = pilots.bed.run(sys.executable, "-c", DIES_AT_STEP, str(step))
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        return done.returncode != 0

    for step in itertools.count():
        pilots.job("bob")
        pilots.job("carol", "request_cpus = 16", "queue 5")
        was_killed = killed_at(step)
        pilots.cycle()
        served = sorted(user.partition("%")[0] for (user,) in pilots.pilots("PoolgateServes"))
        assert served == ["bob", "carol", "carol"], step

        pilots.bed.run("condor_rm", "-all")
        pilots.cycle()
        killed_at(step)
        pilots.cycle()
        assert pilots.pilots() == [], step
        if not was_killed:
            break
    assert step >= 11  # three writes, and two commands for each user, each before and during
    wait_for("the site to forget them", lambda: not pilots.pilots(where="true"))
    pilots.cycle()
    assert not list(pilots.bed.root.glob("state/frontend/batches/*"))


def test_free_slots_and_factories_count_and_a_snapshot_replays(pilots):
    pilots.use_backend("local", cpus=4, memory="3GB", idle_timeout="10m", shared=True)
    pilots.install("schedd", "central-manager")
    first = pilots.job("bob")
    pilots.cycle()
    (ended,) = pilots.past(first, "CompletionDate")
    is_free = f"Cpus == 4 && NumDynamicSlots == 0 && MyCurrentTime > {ended}"
    wait_for("a free slot", lambda: pilots.slots(where=is_free) and len(pilots.slots()) == 1)
    pilots.bed.run("condor_off", "-negotiator")  # so that the jobs stay idle beside the slot
    wait_for(
        "the negotiator to go",
        lambda: not pilots.bed.run("condor_status", "-negotiator").stdout.strip(),
    )
    pilots.bed.run("condor_rm", "-all")
    pilots.entry["memory"] = "16GB"

    fits = pilots.job("carol", "request_memory = 1000", "queue 3")
    assert pilots.plan()["jobs"]["on_free_slots"] == 3
    pilots.bed.run("condor_rm", fits.id[:-2])
    for lines in (["request_memory = 5500"], ["+MaxWallTimeMins = 1200"]):
        pilots.entry["walltime"] = "48h"  # the pilot that is here has one hour
        job = pilots.job("carol", *lines)
        assert pilots.plan()["entries"]["tamu"]["pilots"] == 1
        pilots.bed.run("condor_rm", job.id)

    factory = pilots.job("carol", "request_memory = 4000", "max_idle = 2", "queue 40")
    capped = pilots.job("dave", "request_memory = 4000", "max_materialize = 4", "queue 40")
    wait_for("the factories", lambda: factory.values("ProcId") and capped.values("ProcId"))
    live = pilots.plan()
    assert (live["jobs"]["idle"], live["entries"]["tamu"]["pilots"]) == (44, 11)
    (pilots.bed.root / "saved.json").write_text(pilots.poolgate("frontend", "snapshot").stdout)
    replay = pilots.poolgate("frontend", "plan", "--snapshot", "saved.json", "--json").stdout
    assert json.loads(replay)["entries"]["tamu"].items() <= live["entries"]["tamu"].items()


def test_the_jobs_requirements_and_the_entrys_lists_and_start_decide(pilots):
    pilots.policy["lists"]["few"] = {"source": "few.txt"}
    pilots.policy["lists"]["banned"] = {"source": "banned.txt"}
    pilots.policy["identity"]["ban"] = "banned"
    pilots.append("few.txt", "bob\ncarol\ndave")
    pilots.append("banned.txt", "dave")
    settings = {"allow": "few", "start": "Project =!= 13", "attributes": {"HasBigDisk": True}}
    pilots.use_backend("local", shared=True, **settings)
    pilots.install("schedd", "central-manager")
    refused = [
        pilots.job("mallory"),
        pilots.job("dave"),
        pilots.job("bob", "+Project = 13"),
        pilots.job("bob", "requirements = TARGET.HasTape"),
        pilots.job("bob", "request_gpus = 1"),
    ]
    assert pilots.cycle()["entries"]["tamu"]["wanted"] == 0

    wanted = pilots.job("bob", "requirements = TARGET.HasBigDisk")
    assert pilots.cycle()["entries"]["tamu"]["users"] == {"": 1}
    assert wanted.wait_for_output() == "hello from sitepilot"
    pilots.assert_never_started(*refused)


def test_an_entry_that_leaves_the_policy_leaves_no_pilot_and_sighup_reloads(pilots):
    pilots.use_backend("schedd")
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    pilots.job("bob")
    frontend = pilots.start_frontend()
    wait_for("a pilot", pilots.pilots)

    pilots.bed.policy.write_text("frontend: {entrys: 1}")
    frontend.send_signal(signal.SIGHUP)
    wait_for("the refusal", lambda: "the old policy stays" in frontend.log.read_text())
    pilots.entries["renamed"] = pilots.entries.pop("tamu")
    pilots.save_policy()
    frontend.send_signal(signal.SIGHUP)
    wait_for("the change", lambda: pilots.pilots("PoolgateEntry") == [("renamed",)])


def test_no_two_frontends_act_on_one_entry(pilots):
    pilots.use_backend("schedd")
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    pilots.job("bob")
    first = pilots.start_frontend()
    wait_for("a pilot", pilots.pilots)
    assert (
        f"as process {first.pid}" in pilots.poolgate("frontend", "run", "--once", status=1).stderr
    )

    # As if on another host.
    pilots.bed.run("sh", "-c", "cp -a state state2 && rm -r state2/frontend")
    command = (sys.executable, "-m", "poolgate", "frontend", "run", "--once", "--json")
    done = pilots.bed.run(*command, env={"POOLGATE_STATE_DIR": "state2"})
    assert json.loads(done.stdout)["entries"]["tamu"]["state"] == "other frontend"
    assert len(pilots.pilots()) == 1


def test_a_downtime_moves_demand_and_ends(pilots):
    pilots.use_backend("schedd")
    pilots.entries["spare"] = pilots.entry | {"site": "SPARE"}
    pilots.install("schedd", "central-manager")
    pilots.job("bob", site=f"{PILOT_SITE},SPARE")
    pilots.job("carol")

    pilots.poolgate("frontend", "downtime", PILOT_SITE, "--for", "1h", "--reason", "power")
    pilots.poolgate("frontend", "downtime", "spare", "--from", "2099-01-01")
    entries = pilots.plan()["entries"]
    assert [entries["tamu"][key] for key in ("wanted", "granted", "limit")] == [1, 0, "downtime"]
    assert entries["spare"]["users"] == {"bob@submit.test": 1}
    pilots.poolgate("frontend", "downtime", PILOT_SITE, "--end")
    assert pilots.plan()["entries"]["tamu"]["users"]["carol@submit.test"] == 1
    assert "did you mean" in pilots.poolgate("frontend", "downtime", "tamuu", status=2).stderr


def test_an_umbrella_site_takes_only_the_named_kinds_of_job(pilots):
    pilots.use_backend("schedd", site="T3_US_OSG", cpus=2, max_pilots=1)
    pilots.entries["second"] = dict(pilots.entry)
    pilots.policy["frontend"]["umbrellas"] = {"T3_US_OSG": {"takes": {"CMS_TaskType": ["GEN-SIM"]}}}
    pilots.install("schedd", "central-manager")
    kinds = ('+CMS_TaskType = "DIGI"', "", '+CMS_TaskType = "GEN-SIM"')
    refused = [pilots.job("alice", kind, site="T3_US_OSG") for kind in kinds[:2]]
    assert pilots.plan()["jobs"]["no_entry"] == 2
    pilots.job("alice", kinds[2], "request_cpus = 2", site="T3_US_OSG")
    taken = pilots.job("alice", kinds[2], "request_cpus = 2", site="T3_US_OSG")
    assert [entry["pilots"] for entry in pilots.cycle()["entries"].values()] == [1, 1]
    assert taken.wait_for_output().startswith("hello from")
    pilots.assert_never_started(*refused)
