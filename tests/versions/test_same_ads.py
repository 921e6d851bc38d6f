"""The rendered config gives the same ads under each HTCondor's tools as under the testbed's."""

import pytest

from poolgate.condor.expressions import Job
from poolgate.deploy.exercise import alone, exercise, route_jobs, transform_jobs
from poolgate.policy.schema import Policy
from poolgate.router.ce import build_ce_map
from poolgate.router.schedd_map import build_schedd_map
from poolgate.site_lists.line_formats import read_grid_mapfile, read_plain
from poolgate.site_lists.listing import Listing
from poolgate.testbed.installation import find_or_unpack
from tests.versions.builds import host_with

EDITS = {
    "set": {"Note": 'a "b" \\ $(C) ü\\', "Minutes": "1440"},
    "set_expressions": {"Twice": "RequestCpus * 2"},
    "delete": "Secret",
}
POLICY = Policy.model_validate(
    {
        "lists": {
            "people": {"source": "-", "format": "grid-mapfile"},
            "users": {"source": "-"},
            "banned": {"source": "-"},
        },
        "identity": {
            "accounts": "people",
            "ban": "banned",
            "trusted_services": [{"user": "crab@trial"}],
        },
        "local_groups": {"siteconf": "-", "token_issuers": "https://iam.test/"},
        "routes": {
            "off": {"site": "A", "allow": "users", "schedd": "local", "enabled": "false"},
            "ce": {"site": "A", "allow": "users", "ce": "127.0.0.1:9619", **EDITS},
            "local": {
                "site": "B",
                "allow": "users",
                "schedd": "local",
                "requirements": r'regexp("^a\\.b$", Label)',
            },
        },
        "tags": {"rules": [{"when": 'Label == "a.b"', "tag": "cpu"}]},
        "flocking": {"caf": {"pool": "caf.test:9618", "allow": "users", "schedds": "a@b"}},
        "gateway": {"institutions": {"nd": {"allow": "users"}}},
        "ce": {"allow": "users", "accounts": "people", "batch": "slurm", **EDITS},
    },
    context={"folder": "/"},
)
LISTINGS = {
    "people": read_grid_mapfile('"/CN=Jö, \\"J\\"" jo\n"/CN=Al" al\n"/CN=Kim" kim\n'),
    "users": read_plain('/CN=Jö, "J"\n/CN=Kim\nhttps://iam.test/,1f\n'),
    "banned": read_plain("kim"),
    "siteconf": Listing(["jo"], groups={"jo": ["A"]}),
}
EXPIRY = dict.fromkeys(LISTINGS, 2**40)
TOKEN = 'AuthTokenIssuer = "https://iam.test/"\nAuthTokenSubject = "1f"\nAuthTokenGroups = "/g"'
# Owner, the rest of the ad, and the route that must take it.
JOBS = [
    ("jo", 'DESIRED_Sites = "X, A"', "ce"),
    ("jo", 'DESIRED_Sites = "A2"', None),
    ("jo", 'DESIRED_Sites = "B"\nLabel = "a.b"', "local"),
    ("jo", 'DESIRED_Sites = "B"\nLabel = "axb"', None),
    ("al", 'DESIRED_Sites = "A"\nPoolgateSubmitter = "jo@trial"', None),
    ("kim", 'DESIRED_Sites = "A"', None),
    ("al", f'DESIRED_Sites = "A"\n{TOKEN}', "ce"),
    ("crab", 'DESIRED_Sites = "A"\nCRAB_UserDN = "/CN=J\\xC3\\xB6, \\"J\\""', "ce"),
    ("crab", 'DESIRED_Sites = "A"\nCRAB_UserDN = "/CN=Kim"', None),
]


def ads(host, role):
    jobs = [
        Job(
            f'ClusterId = {number}\nProcId = 0\nJobUniverse = 5\nJobStatus = 1\nOwner = "{owner}"\n'
            f'User = "{owner}@trial"\nx509userproxy = "/p"\nRequestCpus = 1\nRequestMemory = 9\n'
            f"Secret = 1\nNumber = {number}\n{rest}"
        )
        for number, (owner, rest, _) in enumerate(JOBS, 1)
    ]
    with alone(POLICY, role, host) as (tools, policy, folder):
        if role == "schedd":
            file = build_schedd_map(policy, LISTINGS, EXPIRY, "trial")
        else:
            file, _ = build_ce_map(policy, LISTINGS, EXPIRY)
        file.write(policy.map_path(role))
        if role == "schedd":
            jobs = transform_jobs(tools, ["Poolgate"], jobs, folder)
        routed, complaints = route_jobs(tools, jobs, folder)
    assert not complaints
    return {job.literal("Number"): job for job in routed}


@pytest.mark.parametrize("role", ["schedd", "ce"])
def test_routed_ads_are_the_same(other, role):
    reference, routed = ads(host_with(find_or_unpack().tools), role), ads(other, role)

    def lines(jobs):
        return {number: sorted(job.long_form().splitlines()) for number, job in jobs.items()}

    assert lines(routed) == lines(reference)
    assert routed[1].literal("Note") == EDITS["set"]["Note"]
    if role == "schedd":
        expected = {number: route for number, (_, _, route) in enumerate(JOBS, 1) if route}
        assert {n: job.literal("PoolgateRoute") for n, job in routed.items()} == expected
        assert [routed[n].literal("CMSGroups") for n in (1, 7, 8)] == ["A", "/g", "A"]
    else:
        assert sorted(routed) == [1, 2, 3, 4, 5, 6, 7]  # crab's is not one of the CE's accounts


@pytest.mark.parametrize("role", ["schedd", "ce", "gateway"])
def test_check_passes(other, role):
    assert exercise(POLICY, role, other) == []
