"""`install` and `render` beside a host's own config."""

import shutil

import pytest

from poolgate.testbed.accounts import dn_of


def drop_ins(pools, pool="submit"):
    folder = pools.bed.pools[pool].folder
    return {path.name: path.read_text() for path in folder.glob("config.d/*poolgate*")}


def test_a_bad_policy_or_a_conflict_leaves_the_old_config_live(pools):
    pools.install("schedd")
    before = drop_ins(pools)
    admin = pools.bed.pools["submit"].folder / "config.d/99-zz.conf"

    pools.policy["routes"]["lpc"]["requirements"] = "(RequestCpus > 1"
    said = pools.poolgate("install", "--role", "schedd", status=2).stderr
    assert "routes.lpc.requirements" in said and "brackets" in said

    pools.policy["routes"]["lpc"]["requirements"] = "RequestCpus > 0"
    old_style = "JOB_ROUTER_USE_DEPRECATED_ROUTER_ENTRIES = true\nJOB_ROUTER_ENTRIES"
    for line, cause in {
        "JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Late": "must run last, but 99-zz.conf",
        "PROTECTED_JOB_ATTRS = Other": "99-zz.conf, line 1 replaces PROTECTED_JOB_ATTRS",
        "DAEMON_LIST = MASTER SCHEDD": "drops JOB_ROUTER",
        "JOB_ROUTER_SCHEDD2_NAME = other": "another schedd",
        f"{old_style} = [ name = 1 ]": "would switch off JOB_ROUTER_ENTRIES",
        "JOB_ROUTER_SOURCE_JOB_CONSTRAINT = && A": "the router would exit",
        "QUEUE_ALL_USERS_TRUSTED = true": "anyone can submit as anyone",
        "SEC_CLIENT_AUTHENTICATION_METHODS = FS": "no method for a proxy",
    }.items():
        admin.write_text(line + "\n")
        assert cause in pools.poolgate("install", "--role", "schedd", status=1).stderr
    admin.unlink()
    assert drop_ins(pools) == before
    pools.wait_routed(pools.submit("alice"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS = false", "each DN is a pattern"),
        ("CERTIFICATE_MAPFILE = /dev/null", "includes no folder"),
        ('JOB_ROUTER_ROUTE_Condor_Pool = GridResource = "batch slurm"', "routes lead to slurm"),
    ],
)
def test_a_ce_that_could_not_enforce_the_list_is_refused(pools, line, cause):
    pools.configure(line, pool="ce")
    assert cause in pools.poolgate("install", "--role", "ce", status=1).stderr
    assert cause in pools.poolgate("check").stderr
    assert not drop_ins(pools, "ce")


def test_no_route_opens_if_the_queue_cannot_be_restamped(pools):
    pools.submit("mallory", '+PoolgateSubmitter = "alice@submit.test"')
    pools.configure("IMMUTABLE_JOB_ATTRS = PoolgateSubmitter")
    assert "PoolgateSubmitter" in pools.poolgate("install", "--role", "schedd", status=1).stderr
    assert not drop_ins(pools)
    assert not (pools.bed.pools["submit"].folder / "log/JobRouterLog").exists()


def test_nothing_is_installed_without_its_lists_or_on_a_dry_run(pools):
    said = pools.poolgate("install", "--role", "schedd", "--dry-run").stdout
    assert "+JOB_ROUTER_ROUTE_Poolgate_lpc" in said
    assert not (pools.bed.root / "state").exists()

    (pools.bed.www / "users.txt").unlink()
    assert "HTTP 404" in pools.poolgate("install", "--role", "schedd", status=1).stderr
    assert not drop_ins(pools)


def test_rendered_files_are_the_installed_ones_and_work_when_copied(pools):
    forged = pools.submit("mallory", '+PoolgateSubmitter = "alice@submit.test"')
    honest = pools.submit("alice")
    for role, pool in (("schedd", "submit"), ("ce", "ce")):
        pools.poolgate("render", "--role", role, "-o", f"rendered/{role}")
        folder = pools.bed.pools[pool].folder
        shutil.copytree(pools.bed.root / "rendered" / role, folder, True, dirs_exist_ok=True)
    pools.poolgate("lists", "refresh")

    assert honest.wait_for_output() == "hello from sitealice"
    assert forged.values("PoolgateDN") == [dn_of("mallory")]
    pools.assert_left_alone(forged)
    for role in ("schedd", "ce"):
        assert "no file changes" in pools.poolgate("install", "--role", role).stdout


def test_the_low_latency_profile_is_off_by_default_and_yields_to_later_files(pools):
    host = pools.bed.host("submit")
    pools.configure("JOB_ROUTER_POLLING_PERIOD = 7")
    pools.install("schedd")
    assert host.live_knob("JOB_ROUTER_POLLING_PERIOD") == "7"

    pools.policy["low_latency"] = True
    pools.install("schedd")
    assert host.live_knob("JOB_ROUTER_POLLING_PERIOD") == "1"
    pools.configure("JOB_ROUTER_POLLING_PERIOD = 3", name="99-local.conf")
    assert host.live_knob("JOB_ROUTER_POLLING_PERIOD") == "3"

    pools.policy["low_latency"] = False
    pools.install("schedd")
    assert "90-poolgate-low-latency.conf" not in drop_ins(pools)
