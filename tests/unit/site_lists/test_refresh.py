"""Refreshing lists from files, through the command."""

import json
import shutil
import time

import pytest

from tests.workspace import dns, lines


@pytest.fixture
def local(workspace):
    workspace.policy(lists={"users": {"source": "users.txt"}})
    workspace.write("users.txt", lines(dns(30)))
    workspace.refresh()
    return workspace


def test_a_local_file_applies_as_written_even_if_empty(local):
    local.write("users.txt", "")
    assert local.refresh("--due").output == ""
    assert local.members() == []


def test_a_missing_or_oversized_file_keeps_the_list(local):
    (local.folder / "users.txt").unlink()
    assert "No such file" in local.refresh(status=1).stderr
    with local.write("users.txt", "").open("r+") as file:
        file.truncate(10**10)
    assert "larger than max_size" in local.refresh(status=1).stderr
    assert local.members() == dns(30)


def test_max_size_bounds_an_endless_file_and_reserves_no_memory(local):
    local.policy(lists={"users": {"source": "/dev/zero", "max_size": "1MB"}})
    assert "larger than max_size" in local.refresh(status=1).stderr
    local.policy(lists={"users": {"source": "users.txt", "max_size": "1000GB"}})
    local.refresh()


def test_a_bad_line_is_reported_until_it_is_mended_and_the_rest_applies(local):
    local.write("users.txt", "alice\nbob smith\n alice \n")
    for _ in range(2):
        assert "line 2" in local.refresh(status=1).stderr
    assert local.members() == ["alice"]


def test_each_change_is_logged_and_a_dry_run_changes_nothing(local):
    local.write("users.txt", lines(dns(30, start=1)))
    assert f"- {dns(1)[0]}" in local.refresh("--dry-run").stdout
    assert local.members() == dns(30)
    local.refresh()
    local.refresh()
    _, entry = map(json.loads, (local.folder / "state/changes.log").read_text().splitlines())
    assert (entry["added"], entry["removed"]) == (dns(1, start=30), dns(1))


def test_a_mangled_ban_is_not_lifted(workspace):
    workspace.policy(
        lists={"bans": {"source": "bans", "format": "ban-mapfile"}}, identity={"ban": "bans"}
    )
    workspace.write("bans", '"/CN=a"\n"/CN=b"\n')
    workspace.refresh()
    workspace.write("bans", '"/CN=a\n"/CN=b"\n"/CN=c"\n')
    workspace.refresh(status=1)
    assert workspace.members("bans") == ["/CN=a", "/CN=b", "/CN=c"]
    workspace.write("bans", '"/CN=c"\n')
    workspace.refresh()
    assert workspace.members("bans") == ["/CN=c"]


def test_a_warning_comes_at_half_of_max_age(local, monkeypatch):
    (local.folder / "users.txt").unlink()
    now = time.time()
    for days, words in ((3, None), (4, "stops admitting"), (7, "stopped admitting")):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        said = local.refresh(status=1).stderr
        assert words in said if words else "admitting" not in said


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"format": 1', '"format": 2', "upgrade poolgate"), ("User 0000001", "Intruder", "damaged")],
)
def test_state_that_is_newer_or_damaged_is_not_used(local, old, new, cause):
    path = local.folder / "state/lists/users.json"
    path.write_text(path.read_text().replace(old, new))
    assert cause in local.run("lists", "show", "users", status=1).stderr


def test_a_refresh_replaces_damaged_state(local):
    with (local.folder / "state/lists/users.json").open("a") as file:
        file.write("junk")
    local.refresh("--due")
    assert local.members() == dns(30)


def test_a_link_that_loops_holds_up_no_other_list(local):
    (local.folder / "loop").symlink_to("loop")
    local.policy(lists={name: {"source": name} for name in ("loop", "other")})
    local.write("other", "alice")
    assert "Too many levels" in local.refresh("--due", status=1).stderr
    assert local.members("other") == ["alice"]


@pytest.mark.parametrize(
    ("ban", "later", "still_banned"),
    [
        ("/CN=Jo", "", "jo"),
        ("/CN=Jo", '"/CN=Jo New" jo', "/CN=Jo New"),
        ("jo", "", "/CN=Jo"),
        ("jo", '"/CN=Jo" jo\n"/CN=Jo New" jo', "/CN=Jo New"),
    ],
)
def test_a_ban_outlives_changes_to_who_is_who(workspace, ban, later, still_banned):
    lists = {name: {"source": name} for name in ("users", "banned")}
    lists["users"]["domain"] = "d"
    lists["people"] = {"source": "people", "format": "grid-mapfile"}
    workspace.policy(lists=lists, identity={"accounts": "people", "ban": "banned"})
    workspace.write("users", "jo\n/CN=Jo\n/CN=Jo New\n/CN=Al\n")
    others = '"/CN=Al" all\n"/CN=Kim" all\n'
    for people, bans in ((f'"/CN=Jo" jo,all\n{others}', ""), (others + later, ban)):
        workspace.write("people", people)
        workspace.write("banned", bans)
        workspace.refresh()
    assert "banned" in workspace.run("lists", "contains", "users", still_banned).stdout
    assert "banned" not in workspace.run("lists", "contains", "users", "/CN=Al").stdout

    workspace.write("banned", "")
    workspace.refresh()
    assert "banned" not in workspace.run("lists", "contains", "users", still_banned).stdout


def test_a_new_account_for_a_member_is_logged(workspace):
    workspace.policy(lists={"people": {"source": "people", "format": "grid-mapfile"}})
    for account in ("jo", "mallory"):
        workspace.write("people", f'"/CN=Jo" {account}')
        workspace.refresh()
    entry = json.loads((workspace.folder / "state/changes.log").read_text().splitlines()[-1])
    assert entry["changed"] == {"/CN=Jo": {"accounts": ["mallory"]}}


def test_cric(workspace):
    rows = [["jo", "/CN=Jo/1"], ["jo", "/CN=Jo 2"], ["al", None]]
    workspace.write("p", json.dumps({"desc": {"columns": ["username", "dn"]}, "result": rows}))
    group = workspace.write("g", json.dumps({"HIG": {"users": [{"login": "jo"}, {"login": "al"}]}}))
    lists = {name: {"source": name, "format": "cric"} for name in "pg"}
    workspace.policy(lists=lists, identity={"accounts": "p"})
    workspace.refresh()
    assert workspace.members("p") == ["/CN=Jo/1", "/CN=Jo 2"]
    assert workspace.members("g") == ["jo", "al"]
    assert "yes, as jo" in workspace.run("lists", "contains", "g", "CN=Jo 2").stdout

    group.write_text(json.dumps({"HIG": {"users": []}}))
    assert "it is empty" in workspace.refresh(status=1).stderr


@pytest.fixture
def siteconf(workspace):
    for site, users in {"T2_A": "jo\r\nal # note\n", "T2_B": "jo\n", "local": "nobody\n"}.items():
        workspace.write(f"SITECONF/{site}/GlideinConfig/local-users.txt", users)
    workspace.write("SITECONF/T2_A/GlideinConfig/local-groups.txt", "/cms/uscms\nHIG\n")
    workspace.write("SITECONF/T2_C/JobConfig/other", "")
    lists = {"b": {"source": "SITECONF", "format": "siteconf", "group": "T2_B"}}
    workspace.policy(local_groups={"siteconf": "SITECONF"}, lists=lists)
    workspace.refresh()
    return workspace


def test_siteconf_gives_every_sites_users_and_groups(siteconf):
    listing = siteconf.store.listing("siteconf")
    assert listing.groups == {"jo": ["T2_A", "T2_B"], "al": ["T2_A"]}
    assert listing.site_groups == {"T2_A": ["/cms/uscms", "HIG"]}
    assert siteconf.members("b") == ["jo"]


def test_a_vanished_siteconf_keeps_the_last_good_list(siteconf):
    shutil.rmtree(siteconf.folder / "SITECONF")
    assert "No such file" in siteconf.refresh(status=1).stderr
    (siteconf.folder / "SITECONF").mkdir()
    assert "is CVMFS mounted" in siteconf.refresh(status=1).stderr
    assert siteconf.members("siteconf") == ["jo", "al"]


def test_a_site_that_vanishes_keeps_its_users_until_that_is_accepted(siteconf):
    shutil.rmtree(siteconf.folder / "SITECONF/T2_A")
    assert "T2_A keeps" in siteconf.refresh(status=1).stderr
    assert siteconf.members("siteconf") == ["jo", "al"]
    siteconf.refresh("siteconf", "--accept-shrink")
    assert siteconf.members("siteconf") == ["jo"]


def test_another_sites_bad_line_is_reported_once(siteconf):
    siteconf.write("SITECONF/T2_C/GlideinConfig/local-users.txt", b"# J\xf6rg\n*\nkim\n")
    assert "T2_C/GlideinConfig/local-users.txt line 2" in siteconf.refresh().stderr
    assert siteconf.refresh().stderr == ""
    assert "kim" in siteconf.members("siteconf")


def test_one_unreadable_site_keeps_its_users_and_holds_up_no_other(siteconf):
    siteconf.write("SITECONF/T2_A/GlideinConfig/local-users.txt", b"\xff\xfe")
    siteconf.write("SITECONF/T2_B/GlideinConfig/local-users.txt", "kim\n*\n")
    said = siteconf.refresh("siteconf", status=1).stderr
    assert "T2_A keeps" in said and "T2_B/GlideinConfig/local-users.txt line 2" in said
    groups = siteconf.store.listing("siteconf").groups
    assert groups == {"jo": ["T2_A"], "al": ["T2_A"], "kim": ["T2_B"]}


def test_contains_takes_any_spelling_and_points_out_near_misses(local):
    local.run("lists", "contains", "users", "CN=User 0000003,OU=People,DC=test")
    said = local.run("lists", "contains", "users", "/DC=test/OU=People/CN=user 0000003", status=1)
    assert "near miss: /DC=test/OU=People/CN=User 0000003 is listed" in said.stdout
    assert "did you mean 'users'" in local.run("lists", "contains", "user", "jo", status=2).stderr
