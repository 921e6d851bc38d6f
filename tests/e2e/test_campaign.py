"""Campaigns on real DAGMan."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from poolgate.waiting import wait_for
from tests.e2e.monitor_pools import Page
from tests.e2e.web_server import storage

EXAMPLE = Path(__file__).parents[2] / "examples/campaign"
# At the site: once each, it damages an input after its transfer and an output before its own.
WRAPPER = """#!/bin/sh
grep -qs '"simulate/0"' in/job.json && mkdir {gates}/input 2>/dev/null && echo x >>in/1
"$@"
status=$?
grep -qs '"simulate/3"' in/job.json && mkdir {gates}/output 2>/dev/null && echo x >>$(ls out/*/0)
exit $status
"""
FAULTS = """\
            if event == "300" and once("crash"):
                os.abort()
            if event == "600" and once("hang"):
                time.sleep(9999)
"""
ONCE = """
import os, time
def once(name):
    return not os.path.exists(mark := "{gates}/" + name) and not os.mkdir(mark)
"""


class Campaign:
    def __init__(self, pools, name, steps=None):
        self.pools, self.folder = pools, pools.bed.accounts.home("alice") / name
        shutil.copytree(EXAMPLE, self.folder)
        pools.bed.accounts.give(self.folder, "alice")
        self.file = yaml.safe_load((EXAMPLE / "campaign.yaml").read_text())
        self.steps = self.file["steps"] = steps or self.file["steps"]

    def words(self, *arguments):
        path = self.folder / "campaign.yaml"
        path.write_text(yaml.safe_dump(self.file, sort_keys=False))
        return [sys.executable, "-m", "poolgate", "campaign", *arguments, path]

    def __call__(self, *arguments, status=0):
        return self.pools.poolgate(*self.words(*arguments)[3:], status=status, user="alice")

    def start(self):
        return self.pools.start(*self.words("run"), user="alice")

    def states(self, step):
        states = json.loads(self("status", "--json").stdout)["steps"][step]["states"]
        return {state: count for state, count in states.items() if count}

    def report(self, task):
        return json.loads((self.folder / f"campaign.poolgate/reports/{task}.json").read_text())

    def attempts(self):
        paths = self.folder.glob("campaign.poolgate/reports/*/*.json")
        return {(r := json.loads(path.read_text()))["task"]: r.get("attempt") for path in paths}


@pytest.fixture
def at_home(monitored):
    """With pilots for Alice, whose jobs need name no site."""
    monitored.entry.update(require_site=False, cpus=8, memory="32GB", max_short_jobs=1000)
    strict = monitored.bed.pools["submit"].folder / "config.d/strict.conf"
    strict.write_text("DAGMAN_USE_STRICT = 1\n")  # as HTCondor comes
    monitored.install()
    monitored.start_frontend()
    return monitored


def dagman_pid(campaign):
    for path in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (path / "cwd").readlink() == campaign.folder / "campaign.poolgate/run"
            if is_ours and "dagman" in (path / "exe").readlink().name:
                return int(path.name)
        except OSError:
            continue
    return None


def test_faults_at_the_ce_and_a_killed_dagman_change_no_byte(at_home):
    pools = at_home
    clean, rough = Campaign(pools, "clean"), Campaign(pools, "a rough $one")
    clean_run = clean.start()  # the example as it is
    for name in ("generate", "merge"):
        del rough.steps[name]["sites"]
    rough.steps["simulate"]["watchdog"]["stall"] = "3s"
    script = (rough.folder / "simulate.py").read_text()
    script = script.replace("import sys\n", "import sys" + ONCE.format(gates=pools.gates))
    (rough.folder / "simulate.py").write_text(
        script.replace("            smeared =", FAULTS + "            smeared =")
    )
    wrapper = pools.bed.root / "wrapper"
    mine = WRAPPER.replace("grep -qs", "grep -qs once in/0 && grep -qs")
    wrapper.write_text(mine.format(gates=pools.gates))
    wrapper.chmod(0o755)
    pools.configure(f"USER_JOB_WRAPPER = {wrapper}", pool="site")
    pools.start_server()
    run = rough.start()

    wait_for("the middle step", (pools.gates / "hang").exists)
    os.kill(dagman_pid(rough), signal.SIGKILL)
    page = Page(pools.get("/").text).text
    assert "Campaign campaign, of alice" in page and "after generate" in page
    assert (run.wait(300), clean_run.wait(300)) == (0, 0), run.log.read_text()

    result = (rough.folder / "events.txt").read_bytes()
    assert result == (clean.folder / "events.txt").read_bytes() and result.count(b"\n") == 1000
    assert (
        "RECOVERY" in (rough.folder / "campaign.poolgate/run/campaign.dag.dagman.out").read_text()
    )
    reports = [rough.report(f"simulate/{number}") for number in range(4)]
    assert [report["restarts"] for report in reports] == [0, 1, 1, 0]
    assert "input gen/0.txt was damaged" in reports[0]["failures"][0]["cause"]
    assert "output sim/3.txt was damaged" in reports[3]["failures"][0]["cause"]
    assert (reports[1]["site"], rough.report("merge/all")["site"]) == ("T2_XX_Global", "T3_US_TAMU")
    assert reports[1]["inputs"] == rough.report("generate/1")["outputs"]


def small_steps():
    return {
        "make": {
            "split": {"events": 4},
            "parameters": {"word": "it's $(not) run"},
            "command": 'echo "$word $first" > "$output"; echo "{\\"n\\": $count}" > "$metadata"',
            "outputs": "made/{task}",
            "tasks_per_job": 4,
        },
        "copy": {
            "split": {"step": "make"},
            "parameters": {"suffix": "a"},
            "command": '(cat "$input"; echo "$suffix") > "$output"',
            "outputs": "copied/{task}",
            "tasks_per_job": 2,
        },
        "join": {"needs": "copy", "command": 'cat "${inputs[@]}" > "$output"', "outputs": "all"},
        "apart": {"needs": "make", "command": 'cat "${inputs[@]}" > "$output"', "outputs": "apart"},
    }


def test_a_second_run_does_only_what_is_missing_or_changed(at_home):
    campaign = Campaign(at_home, "small", small_steps())
    campaign("run")
    assert (campaign.folder / "apart").read_text().startswith("it's $(not) run 0\n")
    assert campaign.report("make/2")["metadata"] == {"n": 1}

    def rerun():
        before = campaign.attempts()
        campaign("run")
        return sorted(task for task, now in campaign.attempts().items() if now != before[task])

    history = at_home.bed.run("condor_history", "-af", "ClusterId").stdout
    assert "nothing to run" in campaign("run").stderr
    assert not at_home.bed.host("submit").has_job("true")
    assert at_home.bed.run("condor_history", "-af", "ClusterId").stdout == history

    campaign.steps["copy"]["parameters"]["suffix"] = "b"
    assert rerun() == ["copy/0", "copy/1", "copy/2", "copy/3", "join/all"]
    (campaign.folder / "made/1").write_text("half")
    assert rerun() == ["make/1"]  # it gives the same bytes, so nothing after it has changed


def test_a_task_that_always_fails_ends_broken_and_the_rest_finish(at_home):
    steps, gate = small_steps(), at_home.gates / "mended"
    fails = f'test -e {gate} || test $task != 1 || {{ echo half > "$output"; echo oh; exit 3; }}; '
    hopeless = f"test -e {gate} || test $task != 2 || echo FATAL: no geometry; "
    steps["make"].update(command=fails + hopeless + steps["make"]["command"], retries=1)
    steps["make"]["patterns"] = {"broken": "^FATAL.*"}
    campaign = Campaign(at_home, "broken", steps)

    said = campaign("run", status=1).stdout
    assert "broken: make/1: it exited 3: oh\nbroken: make/2: its log says: FATAL: no geo" in said
    assert [len(campaign.report(f"make/{n}")["failures"]) for n in range(4)] == [0, 2, 1, 0]
    assert sorted(os.listdir(campaign.folder / "copied")) == ["0", "3"]
    assert not (campaign.folder / "made/1").exists()
    assert (campaign.states("copy"), campaign.states("join")) == (
        {"new": 2, "succeeded": 2},
        {"new": 1},
    )
    assert "nothing to run" in campaign("run", status=1).stderr

    gate.touch()
    campaign("retry")
    assert (campaign.folder / "all").read_text().count("\n") == 8


def test_a_failed_task_goes_to_another_site_and_a_campaign_can_be_stopped(at_home):
    gate = at_home.gates / "go"
    command = f"grep -q T3_US_TAMU $_CONDOR_MACHINE_AD || exit 1; touch {gate}.started; "
    command += f'until test -e {gate}; do sleep 0.2; done; id -un > "$output"'
    step = {"command": command, "outputs": "who", "sites": ["T3_US_FNALLPC", "T3_US_TAMU"]}
    at_home.poolgate("frontend", "downtime", "tamu")
    campaign = Campaign(at_home, "sites", {"one": step})
    campaign("run", "--detach")
    host = at_home.bed.host("submit")
    wait_for("the retry", lambda: host.has_job('DESIRED_Sites =?= "T3_US_TAMU"'))
    at_home.poolgate("frontend", "downtime", "tamu", "--end")
    at_home.wait_started("go", times=0)

    assert campaign.states("one") == {"running": 1}
    at_home.bed.run("condor_hold", "-constraint", "JobUniverse == 7")
    assert "DAGMan is held" in campaign("status").stdout
    assert campaign("stop").stdout == "stopped\n"
    wait_for("its jobs to go", lambda: not host.has_job("true"))
    assert campaign.states("one") == {"new": 1}


@pytest.mark.parametrize("sites", [[], ["T3_US_FNALLPC"]])
def test_urls_travel_by_htcondors_plugins(at_home, sites):
    with storage() as (url, files):
        files["/data/raw.txt"] = b"raw\n"
        copies = {"command": 'cat "$input" "$input" > "$output"', "sites": sites, "retries": 0}
        steps = {
            "up": copies
            | {"split": {"files": f"{url}/data/raw.txt"}, "outputs": f"{url}/{{task}}.2"},
            "down": copies | {"split": {"step": "up"}, "outputs": "{task}.4"},
            "fails": copies | {"command": 'echo half > "$output"; false', "outputs": f"{url}/half"},
            "absent": copies
            | {
                "split": {"files": [f"{url}/none", f"{url}/data/raw.txt"]},
                "outputs": "{task}.too",
                "tasks_per_job": 2,
            },
        }
        campaign = Campaign(at_home, "urls", steps)
        broken = json.loads(campaign("run", "--json", status=1).stdout)["broken"]
        assert files == {"/data/raw.txt": b"raw\n", "/raw.2": b"raw\n" * 2}
    assert (campaign.folder / "raw.4").read_text() == "raw\n" * 4
    assert (campaign.folder / "raw.too").exists()  # it shared a job with the absent one
    assert broken.keys() == {"fails/all", "absent/none"}
    assert "exited 1" in broken["fails/all"] and "404" in broken["absent/none"]


def test_a_task_runs_in_its_image_after_its_set_up_script(at_home):
    cluster = at_home.bed.cluster
    cluster.create()
    step = {
        "command": '(echo "$FROM_SETUP"; ls /etc/testbed-image) > "$output"',
        "outputs": "said",
        "setup": "setup.sh",
        "image": str(cluster.image),
        "submit": {"environment": f'"PATH={cluster.tools}:/usr/bin APPTAINER_BIND=/usr"'},
    }
    campaign = Campaign(at_home, "image", {"one": step})
    (campaign.folder / "setup.sh").write_text("FROM_SETUP=yes$UNSET\n")
    campaign("run")
    assert (campaign.folder / "said").read_text() == "yes\n/etc/testbed-image\n"

    step["submit"] = {"request_memory": "("}
    step["parameters"] = {"changed": 1}
    assert "step one: " in campaign("run", status=2).stderr
    assert not at_home.bed.host("submit").has_job("true")
