"""Our files beside the kinds of config that CEs have, as HTCondor's tools read them."""

import os
import sys

import pytest

from poolgate.condor.expressions import Job
from poolgate.condor.host import Host
from poolgate.deploy.conflicts import conflicts
from poolgate.deploy.exercise import alone, route_jobs
from poolgate.deploy.host_config import folders
from poolgate.deploy.render import role_files, write_files
from poolgate.policy.schema import Policy
from poolgate.site_lists.map_file import MapFile
from poolgate.testbed.installation import find_or_unpack

OLD_STYLE = "JOB_ROUTER_USE_DEPRECATED_ROUTER_ENTRIES = true\n"
OLD_SLURM = (
    'JOB_ROUTER_ENTRIES = [name = "Farm"; GridResource = "batch slurm"; Requirements = true]\n'
)
NAMED = "JOB_ROUTER_ROUTE_NAMES = Farm\n"
PRIORITY = {"allow": "users", "account": "bin", "accounting_group": "group_local"}


def farm(resource):
    route = f'REQUIREMENTS true\nGridResource = "{resource}"'
    return f"{NAMED}JOB_ROUTER_ROUTE_Farm @=end\n{route}\n@end\n"


@pytest.fixture
def site(tmp_path):
    """Gives the policy, the host and our files, for a role and the admin's own config."""
    (tmp_path / "config.d").mkdir()
    (tmp_path / "mapfile").write_text(f"@include {tmp_path}/config.d\n")
    (tmp_path / "root").write_text(
        f"LOCAL_DIR = {tmp_path}\nLOCAL_CONFIG_DIR = {tmp_path}/config.d\n"
        f"CERTIFICATE_MAPFILE = {tmp_path}/mapfile\nCERTIFICATE_MAPFILE_ASSUME_HASH_KEYS = true\n"
    )
    path = find_or_unpack().tools + os.pathsep + os.environ["PATH"]
    host = Host({"PATH": path, "CONDOR_CONFIG": str(tmp_path / "root")})

    def lay_out(config, role="ce", **ce):
        (tmp_path / "config.d/50-own.conf").write_text(config)
        policy = Policy.model_validate(
            {
                "lists": {"users": {"source": "users", "domain": "d"}},
                "routes": {"here": {"site": "S", "allow": "users", "schedd": "local"}},
                "ce": {"allow": "users", "shared_account": "daemon", **ce},
                "gateway": {"institutions": {"one": {"allow": "users"}}},
            },
            context={"folder": tmp_path},
        )
        return policy, host, role_files(policy, tmp_path / "policy", role, *folders(role, host))

    return lay_out


def routed_copy(site, lines, **ce):
    policy, host, _ = site("", **ce)
    job = Job(f'ClusterId = 1\nProcId = 0\nJobUniverse = 5\nJobStatus = 1\nOwner = "jo"\n{lines}')
    with alone(policy, "ce", host) as (tools, staged, folder):
        file = MapFile()
        file.add("until", ["jo"], "1")
        file.write(staged.map_path("ce"))
        [copy], _ = route_jobs(tools, [job], folder)
    return copy


@pytest.mark.parametrize(
    ("config", "role", "ce", "cause"),
    [
        (OLD_STYLE + OLD_SLURM, "schedd", {}, "JOB_ROUTER_ROUTE_NAMES = Farm"),
        (OLD_STYLE + OLD_SLURM, "ce", {}, "JOB_ROUTER_ROUTE_NAMES = Farm"),
        (OLD_STYLE.replace("true", "false") + OLD_SLURM, "ce", {}, None),
        (OLD_STYLE + OLD_SLURM + NAMED, "ce", {}, "routes lead to slurm; set it"),
        (OLD_STYLE + OLD_SLURM + NAMED, "ce", {"batch": "slurm"}, None),
        (OLD_STYLE + OLD_SLURM + NAMED, "ce", {"batch": "slurm", "priority": PRIORITY}, "to Farm"),
        (farm("batch slurm"), "ce", {"batch": "slurm", "priority": PRIORITY}, None),
        (farm("batch slurm us@localhost"), "ce", {"batch": "slurm"}, "cannot go over SSH"),
        ("JOB_ROUTER_ROUND_ROBIN_SELECTION = true", "ce", {}, "unset it in 50-own.conf"),
        (
            "USE_VOMS_ATTRIBUTES = true\nAUTH_SSL_USE_VOMS_IDENTITY = false",
            "ce",
            {"priority": PRIORITY | {"fqan": "/cms/local"}},
            "23.5 or newer",
        ),
    ],
)
def test_conflicts_are_named(site, config, role, ce, cause):
    policy, host, files = site(config, role, **ce)
    if OLD_SLURM in config and host.run("condor_version").split()[1] >= "25":
        cause = None  # it has no old-style routes to lose
    found = conflicts(policy, role, host, files)
    assert [cause in each for each in found] == ([True] if cause else []), found


@pytest.mark.parametrize(
    ("edits", "asked", "sizes"),
    [
        ({}, "RequestMemory = 3000\nRequestCpus = 4", (3000, 4)),
        ({}, "RequestMemory = 3000\nRequestCpus = 4\nmaxMemory = 500\nxcount = 8", (500, 8)),
        ({}, "RequestMemory = 128\nRequestCpus = 1", (None, None)),
        ({}, "JobUniverse = 1\nRequestMemory = 3000", (3000, None)),
        ({"RequestMemory": 128, "requestcpus": 1}, "maxMemory = 90000\nxcount = 64", (128, 1)),
        ({"RequestMemory": 1000, "maxMemory": 2000}, "maxMemory = 90000", (2000, None)),
    ],
)
def test_a_job_is_sized_by_the_attributes_that_htcondor_ce_reads(site, edits, asked, sizes):
    copy = routed_copy(site, asked, set=edits)
    assert (copy.evaluate("maxMemory"), copy.evaluate("xcount")) == sizes


def test_the_copy_of_a_factorys_job_is_no_factory(site):
    copy = routed_copy(site, 'JobMaterializeDigestFile = "/digest"\nProject = "mc"')
    assert "Project" in copy and "JobMaterializeDigestFile" not in copy


def test_the_master_is_given_a_python_whose_path_has_a_dash(site, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/poolgate-1.2+x/bin/python")
    _, host, files = site("", "gateway")
    write_files(files)
    assert f"'{sys.executable}' -I" in host.knob("POOLGATE_ADMIT_ARGS", "MASTER")
