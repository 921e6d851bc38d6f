"""What a route can do, how the admin steers it, and what `explain` says of it."""

import json

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.layout import SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import IS_COPY, NEVER_STARTS

AWKWARD = 'say "hi" \\ to $(HOME) and $ENV(USER), Jürgen\\'


def test_knobs_switch_a_route_off_and_change_its_limits(pools):
    pools.install()
    pools.configure("POOLGATE_ROUTE_lpc_ENABLED = false")
    first, second = (pools.submit("alice", NEVER_STARTS) for _ in range(2))
    pools.assert_left_alone(first, second)
    assert pools.verdict(first) == "route off"

    pools.configure("POOLGATE_ROUTE_lpc_ENABLED = true # a slip: this is part of the value")
    pools.assert_left_alone(first, second)

    pools.configure("POOLGATE_ROUTE_lpc_ENABLED = True\nPOOLGATE_ROUTE_lpc_MAX_IDLE_JOBS = 1k")
    pools.assert_left_alone(first, second)
    assert pools.verdict(first) == "route off"
    assert "MAX_IDLE_JOBS = 1k cannot be read" in pools.poolgate("check", status=1).stderr

    pools.configure("POOLGATE_ROUTE_lpc_MAX_IDLE_JOBS = 1")
    wait_for("one job to be routed", lambda: pools.copy_of(first) or pools.copy_of(second))
    taken, waiting = (first, second) if pools.copy_of(first) else (second, first)
    pools.assert_left_alone(waiting)
    assert (pools.verdict(taken), pools.verdict(waiting)) == ("routed", "route full")

    pools.configure("POOLGATE_ROUTE_lpc_MAX_IDLE_JOBS = 5\nPOOLGATE_ROUTE_lpc_MAX_JOBS = 1")
    pools.assert_left_alone(waiting)
    assert pools.verdict(waiting) == "route full"

    pools.configure("POOLGATE_ROUTE_lpc_MAX_JOBS =\nJOB_ROUTER_MAX_JOBS = 1")
    pools.assert_left_alone(waiting)
    assert pools.verdict(waiting) == "throttled"

    pools.configure("JOB_ROUTER_MAX_JOBS =")
    pools.wait_routed(waiting)


def test_requirements_and_edits_reach_the_site_as_written(pools):
    pools.policy["routes"]["lpc"] |= {
        "requirements": r'RequestCpus <= 2 && regexp("^a\\.b$", Label ?: "a.b")',
        "set": {"Note": AWKWARD, "MaxWallTimeMins": 1440, "Flag": True},
        "set_expressions": {"Twice": "RequestCpus * 2", "JobPrio": "JobPrio + 5"},
        "delete": ["Secret"],
    }
    pools.policy["ce"]["set"] = {"AtTheCE": "yes"}
    pools.install()
    job = pools.submit("alice", NEVER_STARTS, "request_cpus = 2", "+Secret = 1")
    refused = [pools.submit("alice", "request_cpus = 3"), pools.submit("alice", '+Label = "axb"')]

    found = pools.wait_at(
        "site", job, "Note", "MaxWallTimeMins", "Flag", "Twice", "Secret", "AtTheCE"
    )
    assert found == [AWKWARD, "1440", "true", "4", "undefined", "yes"]
    assert job.values("JobPrio", pool="site") == ["5"]
    assert job.values("Secret", "Note", where=f"!({IS_COPY})") == ["1", "undefined"]
    pools.assert_left_alone(*refused)
    assert {pools.verdict(job) for job in refused} == {"requirements unmet"}


def test_a_job_with_no_credential_for_the_ce_stays(pools):
    pools.install()
    job = pools.submit("alice", "x509userproxy =")
    pools.assert_left_alone(job)
    assert pools.verdict(job) == "no credential"


def test_routes_to_this_schedd_and_to_a_neighbour(pools):
    site = pools.bed.pools["site"]
    pools.policy["routes"] = {
        "here": {"site": "HERE", "allow": "lpc-users", "schedd": "local", "set": {"Lane": "fast"}},
        "next-door": {
            "site": SITE,
            "allow": "lpc-users",
            "schedd": site.schedd,
            "pool": site.address,
        },
    }
    pools.install("schedd")
    here = pools.submit("alice", '+DESIRED_Sites = "HERE"', "x509userproxy =")
    neighbour = pools.submit("alice", "x509userproxy =")
    outsiders = [pools.submit("bob", '+DESIRED_Sites = "HERE"'), pools.submit("bob")]

    assert pools.wait_routed(here, "JobUniverse", "Lane") == ["5", "fast"]
    assert neighbour.wait_for_output() == "hello from alice"
    pools.assert_left_alone(*outsiders)
    pools.list_only("carol")
    pools.wait_recalled(here)


def test_a_job_spills_to_the_next_route_when_one_is_full(pools):
    local = {"site": SITE, "allow": "lpc-users", "schedd": "local"}
    pools.policy["routes"] = {"first": local | {"max_jobs": 1}, "second": dict(local)}
    pools.install("schedd")

    assert pools.wait_routed(pools.submit("alice"), "PoolgateRoute") == ["first"]
    job = pools.submit("alice")
    assert pools.wait_routed(job, "PoolgateRoute") == ["second"]
    assert (pools.verdict(job, 0), pools.verdict(job, 1)) == ("route full", "routed")


def test_explain_judges_a_submit_file_without_submitting_it(pools):
    pools.install("schedd")
    home = pools.bed.accounts.home("alice")
    forged = home / "forged.sub"
    forged.write_text(
        '+PoolgateSubmitter = "alice@submit.test"\n' + (home / "hello.sub").read_text()
    )

    def explain(file, user, status):
        arguments = ("explain", "--submit-file", file, "--user", user, "--json")
        return json.loads(pools.poolgate(*arguments, status=status).stdout)

    assert explain(home / "hello.sub", "alice", 0)["routes"][0]["verdict"] == "will be routed"
    said = explain(forged, "bob", 1)
    assert (said["submitter"], said["routes"][0]["verdict"]) == ("bob@submit.test", "not listed")
    assert [c["name"] for c in said["routes"][0]["checks"] if not c["passed"]] == ["listed"]
    assert not pools.bed.host("submit").values("true", [])
    assert "not in the queue" in pools.poolgate("explain", "99.0", status=1).stderr
    assert "not a job id" in pools.poolgate("explain", "alice", status=2).stderr


def test_explain_says_when_the_schedd_runs_another_policy(pools):
    pools.install("schedd")
    job = pools.submit("bob")
    assert not pools.explain(job, status=1)["notes"]
    pools.policy["routes"]["lpc"]["max_jobs"] = 5
    assert "not running this policy" in pools.explain(job, status=1)["notes"][0]


def test_explain_knows_a_job_that_the_router_has_claimed_but_not_yet_copied(pools):
    pools.configure("JOB_ROUTER = /bin/false")
    pools.install("schedd")
    for manager, verdict in (("jobrouter", "will be routed"), ("other", "already taken")):
        job = pools.submit("alice", '+Managed = "External"', f'+ManagedManager = "{manager}"')
        assert pools.verdict(job) == verdict


def test_taking_routes_out_of_the_policy_strands_no_job(pools):
    local = {"allow": "lpc-users", "schedd": "local"}
    pools.policy["routes"] = {name: local | {"site": name} for name in "AB"}
    pools.install("schedd")
    jobs = {name: pools.submit("alice", f'+DESIRED_Sites = "{name}"') for name in "AB"}
    for name, job in jobs.items():
        pools.wait_routed(job)
        del pools.policy["routes"][name]
        pools.install("schedd")
        pools.wait_recalled(job)


def test_an_outsiders_job_cannot_pass_for_a_copy_and_fill_a_route(pools):
    local = {"allow": "lpc-users", "schedd": "local", "max_jobs": 1}
    pools.policy["lists"]["others"] = {"source": "others.txt"}
    pools.append("others.txt", dn_of("bob"))
    pools.policy["routes"] = {
        "in-house": local | {"site": SITE},
        "bobs": local | {"site": "ELSEWHERE", "allow": "others"},
    }
    pools.configure(
        "JOB_ROUTER_ROUTE_NAMES = Own\n"
        "JOB_ROUTER_ROUTE_Own @=end\nREQUIREMENTS WantsOwn =?= true\nUNIVERSE vanilla\n@end"
    )
    pools.install("schedd")
    own = pools.submit("bob")
    source = f'+RoutedFromJobId = "{own.id}"'
    by_router, named = '+RoutedBy = "jobrouter"', '+RouteName = "Poolgate_in_house"'
    copy = (by_router, named, '+PoolgateRoute = "in-house"')
    for claims in (
        (by_router, named),
        (by_router, '+RouteName = "Nowhere"'),
        ("+RoutedBy = Later", named),
        (by_router, "+RouteName = Later", '+Later = "Own"'),
        ('+RoutedBy = "other"', '+PoolgateRoute = "in-house"'),
        ('+PoolgateRoutedFor = "bob@submit.test"',),
        (*copy, '+PoolgateRoutedFor = "bob@submit.test"'),
        (*copy, '+PoolgateRoutedFor = "alice@submit.test"'),
        (by_router, named, '+PoolgateRoute = "bobs"', '+PoolgateRoutedFor = "bob@submit.test"'),
    ):
        said = pools.submit("bob", source, *claims).submission.stderr
        assert "only the job router sets" in said, claims
    factory = pools.submit(
        "bob", source, named, '+RoutedBy = "$(by)"', "max_idle = 2", "queue by in (x, jobrouter)"
    )
    log, second = pools.bed.pools["submit"].folder / "log/SchedLog", f"{factory.id[:-1]}1"
    wait_for("the factory to try", lambda: f"job_transforms for {second}" in log.read_text())
    for attribute, value in (("RoutedBy", '"jobrouter"'), ("RouteName", '"Poolgate_in_house"')):
        pools.bed.run("condor_qedit", own.id, attribute, value, user="bob")
    assert own.values("RoutedBy", "RouteName") == ["undefined"] * 2

    assert pools.wait_routed(pools.submit("alice"), "PoolgateRoute") == ["in-house"]
    assert pools.wait_routed(pools.submit("bob", "+WantsOwn = true"), "RouteName") == ["Own"]
    assert not factory.values("ProcId", where='RoutedBy == "jobrouter"')
