"""Failures of docs/failures.md that need several parts, or hours on the frontend's clock."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from cryptography import x509

from poolgate.frontend.memory import Memory
from poolgate.testbed.layout import SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import NEVER_STARTS

MINUTE, DAY = 60, 86400
LOCAL = {"site": SITE, "allow": "lpc-users", "schedd": "local"}


def test_an_emptied_siteconf_keeps_the_group_raises_an_alarm_and_shows_its_age(pools):
    root = pools.bed.root / "SITECONF"
    shutil.rmtree(root)
    (root / SITE / "GlideinConfig").mkdir(parents=True)
    (root / SITE / "GlideinConfig/local-users.txt").write_text("\ufeffalice\r\n alice \r\nalice")
    pools.policy["local_groups"] = {"siteconf": "SITECONF"}
    pools.install("schedd")
    queued = pools.submit("alice", '+DESIRED_Sites = ""')

    def siteconf():
        return json.loads(pools.poolgate("status", "--json").stdout)["lists"]["siteconf"]

    before = siteconf()
    shutil.rmtree(root / SITE)
    assert "is CVMFS mounted" in pools.poolgate("lists", "refresh", status=1).stderr

    for job in (queued, pools.submit("alice", '+DESIRED_Sites = ""')):
        assert job.values("CMSGroups") == [SITE]
    assert (siteconf()["members"], siteconf()["confirmed"]) == (1, before["confirmed"])
    assert "WARNING: list siteconf: " in pools.poolgate("status", "--check", status=1).stdout
    rows = [line.split() for line in pools.poolgate("status").stdout.splitlines()]
    (row,) = (row for row in rows if row[:2] == ["siteconf", "1"])
    assert row[3] == "ago" and "CVMFS" in row


def test_a_withdrawn_certificate_and_a_suspended_member_are_refused_after_one_refresh(pools):
    first, second, other = (f"CN={name},DC=test" for name in ("Jo", "Jo again", "Al"))

    def serve(*people):
        users = [
            {
                "id": f"id-{number}",
                "userName": f"user{number}",
                "active": is_active,
                "urn:indigo-dc:scim:schemas:IndigoUser": {
                    "certificates": [{"subjectDn": dn} for dn in dns]
                },
            }
            for number, (is_active, *dns) in enumerate(people)
        ]
        pools.serve(json.dumps({"totalResults": len(users), "Resources": users}))

    def are_admitted():
        for dn in (first, second, other):
            pools.give_proxy("alice", x509.Name.from_rfc4514_string(dn))
            answer = pools.ce_account("alice")
            assert answer == "siteusers" or "not on this CE's user list" in answer
            yield answer == "siteusers"

    pools.policy["lists"]["lpc-users"]["format"] = "iam-scim"
    pools.policy["ce"] = {"allow": "lpc-users", "shared_account": "siteusers", "exclusive": True}
    serve((True, first, second), (True, other))
    pools.install("ce")
    assert list(are_admitted()) == [True, True, True]
    serve((True, first), (False, other))
    pools.poolgate("lists", "refresh")
    assert list(are_admitted()) == [True, False, False]


def test_one_broken_route_among_fifteen_is_named_and_the_old_config_stays_live(pools):
    routes = pools.policy["routes"] = {
        f"r{n}": LOCAL | {"site": f"S{n}", "requirements": f"(RequestCpus < {n + 2})"}
        for n in range(15)
    }
    pools.install("schedd")

    def refusals():
        for command in (["check"], ["install", "--role", "schedd"]):
            yield pools.poolgate(*command, status=2).stderr

    del routes["r9"]["schedd"]
    assert all("routes.r9: has no destination; add `ce" in said for said in refusals())
    routes["r9"].update(schedd="local", requirements="(RequestCpus > 11")
    for said in refusals():
        line = pools.bed.policy.read_text().partition("> 11")[0].count("\n") + 1
        assert f"poolgate.yaml:{line}: routes.r9.requirements: has 1 opening" in said
    job = pools.submit("alice", NEVER_STARTS, '+DESIRED_Sites = "S9"')
    assert pools.wait_routed(job, "PoolgateRoute") == ["r9"]


def test_no_match_a_full_route_and_a_throttled_router_are_told_apart(pools):
    pools.policy["routes"] = {"small": LOCAL | {"max_jobs": 1}, "large": LOCAL | {"site": "LARGE"}}
    pools.install("schedd")
    pools.configure("JOB_ROUTER_MAX_JOBS = 1")
    pools.wait_routed(pools.submit("alice", NEVER_STARTS))
    unmatched, full, throttled = (
        pools.submit("alice", f'+DESIRED_Sites = "{site}"') for site in ("NONE", SITE, "LARGE")
    )

    pools.assert_left_alone(unmatched, full, throttled)
    verdicts = [pools.verdict(unmatched), pools.verdict(full), pools.verdict(throttled, 1)]
    assert verdicts == ["site not asked for", "route full", "throttled"]


# A cycle for each line of its input, which says how far ahead its clock is.
AHEAD = """
import json, sys, time
from poolgate.cli import main

now = time.time
for line in sys.stdin:
    time.time = lambda: now() + int(line)
    try:
        main(["frontend", "run", "--once", "--json"])
    except SystemExit as exit:
        print("exit", exit.code, flush=True)
"""


@contextmanager
def cycles(pilots):
    """A function that runs a cycle so many seconds from now, and gives the entry's figures."""

    def cycle(ahead=0):
        print(ahead, file=process.stdin, flush=True)
        said = ""
        while (line := process.stdout.readline()) and not line.startswith("exit"):
            said += line
        assert line == "exit 0\n"
        return json.loads(said)["entries"]["tamu"]

    pilots.save_policy()
    with subprocess.Popen(
        [*pilots.bed.accounts.command_prefix(None), sys.executable, "-c", AHEAD],
        env=pilots.bed.environment("submit"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield cycle


def test_two_groups_never_get_a_third_pilot_in_a_hundred_cycles(pilots):
    pilots.use_backend("schedd", cpus=1, max_pilots=2)
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    for user in ("bob", "carol"):
        pilots.job(user, f"accounting_group = group_{user}", "queue 5")

    seen, served = Counter(), set()
    with cycles(pilots) as cycle:
        for number in range(100):
            entry = cycle()
            present = pilots.pilots("ClusterId", "ProcId", "PoolgateServes")
            seen[len(present)] += 1
            served |= {user.partition("%")[0] for *_, user in present}
            assert entry["wanted"] > entry["granted"] and entry["limit"] == "max_pilots"
            if number % 5 == 4:  # one place falls free, or both
                for cluster, proc, _ in present[: 1 + number % 2]:
                    pilots.bed.host("site").run("condor_rm", f"{cluster}.{proc}")
    assert (seen, served) == ({2: 100}, {"bob", "carol"})


def test_ninety_jobs_get_ninety_pilots_at_once_which_are_kept_for_eight_days(pilots):
    pilots.use_backend("schedd", cpus=1, max_pilots=1000)
    pilots.install("schedd", "central-manager")
    pilots.fill_site()
    pilots.job("bob", "queue 90")

    with cycles(pilots) as cycle:
        assert cycle()["granted"] == 90
        wait_for("their files to be spooled", lambda: not pilots.pilots(where="JobStatus != 1"))
        sent = pilots.pilots("PoolgatePilot")
        assert [cycle(8 * DAY + n * MINUTE)["granted"] for n in range(3)] == [0] * 3
    assert len(sent) == 90 and pilots.pilots("PoolgatePilot") == sent


def test_check_warns_of_a_token_that_lasts_a_day(workspace):
    entries = {"a": {"site": "S", "backend": {"type": "schedd"}, "walltime": "12h"}}
    for settings, warns in (({}, False), ({"token_lifetime": "24h"}, True)):
        workspace.policy(frontend={"entries": entries, **settings})
        assert ("entries.a: a pilot's token may expire" in workspace.run("check").stderr) == warns


def test_a_collector_that_fails_and_then_forgets_costs_no_pilot_until_the_grace_is_over(one_pool):
    pilots = one_pool
    pilots.use_backend("local", cpus=1, idle_timeout="30m")
    pilots.install("schedd", "central-manager")
    pilots.configure("START_VANILLA_UNIVERSE = false")  # the jobs stay idle beside their slots
    pilots.job("bob", "queue 2")
    frontend = pilots.start_frontend()
    lanes = lambda: Memory.read(pilots.bed.root / "state/frontend").lanes  # noqa: E731
    wait_for("it to see two pilots join", lambda: [len(lane.joined) for lane in lanes()] == [2])

    def running():
        folders = pilots.bed.root.glob("state/frontend/backends/*/*/status")
        return {path.parent.name for path in folders if not path.read_text()}

    def skipped():
        return frontend.log.read_text().count("skipped: condor_status failed")

    before = running()
    pilots.bed.run("condor_off", "-fast", "-collector").check_returncode()
    wait_for("a skipped cycle", skipped)
    pilots.append("submit/config.d/60-deaf.conf", "COLLECTOR.DENY_ADVERTISE_STARTD = *")
    frontend.terminate()
    assert frontend.wait() == 0
    pilots.bed.run("condor_on", "-collector").check_returncode()
    for kind in ("-schedd", "-collector"):
        wait_for(kind, lambda k=kind: pilots.bed.run("condor_status", k, "-af", "Name").stdout)

    with cycles(pilots) as cycle:
        for minutes in range(0, 31, 3):
            entry = cycle(minutes * MINUTE)
            assert (entry["state"], entry["present"], entry["granted"]) == ("ok", 2, 0)
        assert (pilots.slots(), running(), len(before)) == ([], before, 2)
        entry = cycle(61 * MINUTE)
        assert "ran without a slot" in entry["detail"] and entry["wanted"] == 2
    wait_for("the pilots to be reaped", lambda: not running())


def test_a_pilot_that_ate_jobs_stays_shut_while_its_long_job_finishes(one_pool):
    pilots = one_pool
    pilots.use_backend("local", idle_timeout="10m")
    pilots.install("schedd", "central-manager")
    long = pilots.gated_job("bob", "long")
    pilot = pilots.start_pilot("dave", "--cpus", "3")
    pilots.wait_started("long")
    short = pilots.job("bob", "executable = /bin/false", "transfer_executable = false", "queue 200")

    wait_for("it to shut", lambda: "20 short jobs ended within a minute" in pilot.log.read_text())
    wait_for("its slots to say so", lambda: not pilots.slots(where="Requirements =!= false"))
    has_run = f"{short.constraint} && JobStatus != 1"
    wait_for("the last short job", lambda: not pilots.bed.host("submit").has_job(has_run))
    late = pilots.job("bob", "priority = 10")
    pilots.assert_never_started(late)
    assert pilot.poll() is None
    (pilots.gates / "long").touch()
    assert (long.wait_for_output(), pilot.wait(120)) == ("finished", 4)
    assert late.values("NumJobStarts") == ["0"]
