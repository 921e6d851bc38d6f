"""`check` notices config that HTCondor's tools do not take as it was meant."""

import os

import pytest

from poolgate.router import fragments
from poolgate.testbed.installation import find_or_unpack

ROUTE = {"site": "S", "allow": "users", "ce": "127.0.0.1:9619", "set": {"A": 1}}


@pytest.fixture
def checked(workspace, monkeypatch):
    monkeypatch.setenv("PATH", find_or_unpack().tools + os.pathsep + os.environ["PATH"])
    workspace.write("users", "jo\n")
    workspace.policy(
        lists={"users": {"source": "users", "domain": "d"}},
        routes={
            "one": ROUTE,
            "two": ROUTE | {"requirements": "RequestCpus > 64", "enabled": False},
        },
        ce={"allow": "users", "shared_account": "users"},
    )
    return workspace


def test_good_config_passes(checked):
    assert "ran its config for: schedd, ce" in checked.run("check").stdout


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        ("routes", "JobUniverse =?= 5", "(JobUniverse", "routes.one: HTCondor's router does not"),
        ("routes", "REQUIREMENTS .ProcId isnt", "Requirements = .ProcId isnt", "outsider"),
        ("routes", "SET A 1", "SET A (1", "routes.one.set.A"),
        ("routes", "SET GridResource", "SET Grid", "routes.one: the routed job goes to"),
        ("identity", "EVALSET PoolgateSubmitter", "EVALSET Other", "identity: "),
        ("ce", "!$(POOLGATE_CE_GOVERNS)", "true", "ce: the submit requirement"),
    ],
)
def test_broken_config_is_named(checked, monkeypatch, part, old, new, message):
    render = getattr(fragments, f"{part}_config")
    monkeypatch.setattr(fragments, f"{part}_config", lambda *a: render(*a).replace(old, new))
    assert message in checked.run("check", status=1).stderr


def test_without_the_tools_check_says_so(checked, monkeypatch):
    monkeypatch.setenv("PATH", str(checked.folder))
    assert "has not tried the config" in checked.run("check").stderr


def test_accounts_that_cannot_be_used_are_named(checked, monkeypatch):
    monkeypatch.setenv("PATH", str(checked.folder))
    checked.write("mapfile", '"/CN=Eve" condor\n"/CN=Jo" jo\n')
    checked.policy(
        lists={"people": {"source": "mapfile", "format": "grid-mapfile"}},
        ce={"allow": "people", "accounts": "people"},
        frontend={"account": "no-such-account", "entries": {}},
    )
    said = checked.run("check").stderr
    assert "the account condor, so it is ignored" in said and "refuses /CN=Eve," in said
    assert "create no-such-account" in said
