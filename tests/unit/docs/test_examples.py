"""The docs' examples, as far as they need no daemon. tests/e2e/test_docs.py runs the rest."""

import configparser
import json
import re
import shlex
import tomllib
from itertools import dropwhile, groupby

import click
import pytest
import yaml
from cobald.daemon.core.config import load as load_pipeline

from poolgate.campaigns.schema import load_campaign
from poolgate.cli import main
from poolgate.deploy.render import drop_ins
from poolgate.frontend.cobald_pool import EntryPool
from poolgate.policy.backends import BACKEND_ENTRY_POINTS
from poolgate.policy.yaml_file import YamlFile
from tests.e2e.test_docs import WALKED
from tests.manual import CHECKOUT, NOT_RUN, PAGES, examples, inline_code
from tests.unit.cli.test_help import parse

# An example may take these for granted: lists by these names, and an entry or a CE to add to.
KNOWN_LISTS = ("people", "banned", "voms", "local-pilots")
ENTRY = {"site": "T3_XX_Site", "backend": {"type": "ce", "ce": "ce.example.org:9619"}}
CE = {"allow": "people", "shared_account": "siteusers"}


def each(*kinds):
    return pytest.mark.parametrize("example", examples(*kinds), ids=str)


def test_every_example_is_tested():
    untested = [
        f"{example} ({example.kind or 'no language'})"
        for example in examples()
        if example.needs_a_walk and not any(map(example.is_in, WALKED))
    ]
    assert not untested, "follow these in tests/e2e/test_docs.py, or add them to NOT_RUN"


def test_every_exception_is_still_needed():
    for start in NOT_RUN:
        assert any(each.is_in(start) or each.text.startswith(start) for each in examples()), start


@each("policy")
def test_a_policy_loads_and_renders(workspace, example):
    workspace.write("poolgate.yaml", example.text)
    data = yaml.safe_load(example.text)
    for name in KNOWN_LISTS:
        data.setdefault("lists", {}).setdefault(name, {"source": name, "format": "cric"})
    for entry in data.get("frontend", {}).get("entries", {}).values():
        entry.update(ENTRY if "site" not in entry else {})
    if "ce" in data and "allow" not in data["ce"]:
        data["ce"].update(CE)
    YamlFile(workspace.path, "example", "")  # a repeated key would be lost in `data`
    policy = workspace.policy(**data)
    wanted = {"ce": policy.ce, "gateway": policy.gateway, "central-manager": policy.has_pilots}
    for role in ("schedd", *filter(wanted.get, wanted)):
        assert drop_ins(policy, workspace.path, role)


@each("campaign")
def test_a_campaign_loads(workspace, example):
    campaign = load_campaign(workspace.write("campaign.yaml", example.text))
    assert list(campaign.steps) == list(yaml.safe_load(example.text)["steps"])


@each("cobald")
def test_cobald_builds_the_pipeline(workspace, monkeypatch, example):
    # As they are declared now: an editable install keeps those that it was made with.
    declared = configparser.ConfigParser()
    declared.optionxform = str
    declared.read_dict(
        tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["entry-points"]
    )
    with workspace.write("poolgate-0.dist-info/entry_points.txt", "").open("w") as file:
        declared.write(file)
    monkeypatch.syspath_prepend(workspace.folder)
    entry = {**ENTRY, "shared": True, "feedback": {"mode": "external"}}
    workspace.policy(frontend={"entries": {"hpc": entry}})
    text = example.text.replace("/etc/poolgate/poolgate.yaml", str(workspace.path))
    with load_pipeline(str(workspace.write("cobald.yaml", text))) as loaded:
        [[controller, pool]] = filter(None, loaded.values())
    assert isinstance(pool, EntryPool) and controller.target is pool


@each("json")
def test_a_snapshot_can_be_planned(workspace, example):
    path = workspace.write("snapshot.json", example.text)
    plan = json.loads(workspace.run("frontend", "plan", "--snapshot", path, "--json").stdout)
    assert plan["entries"]["a"]["pilots"] == 12  # 90 jobs, 8 to a pilot


@each("toml")
def test_a_backend_is_declared_where_poolgate_looks(example):
    assert list(tomllib.loads(example.text)["project"]["entry-points"]) == [BACKEND_ENTRY_POINTS]


@each("grid-mapfile")
def test_each_line_of_a_grid_mapfile_is_a_member(workspace, example):
    workspace.write("users", example.text)
    workspace.policy(lists={"users": {"source": "users", "format": "grid-mapfile"}})
    workspace.refresh()
    assert workspace.members() == sorted(re.findall(r'"(.+)"', example.text))


def calls(command):
    """The arguments of each `poolgate` in a line of shell, also of one that another runs."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for _, group in groupby(lexer, lambda word: word.strip(lexer.punctuation_chars) == ""):
        words = list(dropwhile(re.compile("[A-Z_]+=").match, group))
        for index, word in enumerate(words):
            if word.split("/")[-1] == "poolgate" and words[index - 1 : index] in ([], ["--"]):
                yield words[index + 1 :]


def test_commands_are_found_wherever_a_shell_would_run_them():
    line = "A='b c' poolgate x | /opt/poolgate y -- poolgate z && ls poolgate # poolgate w"
    assert list(calls(line)) == [["x"], ["y", "--", "poolgate", "z"], ["z"]]


def test_every_command_parses(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    for name in ("job.sub", "jo.token"):
        workspace.write(name, "")
    for example in examples("command"):
        # What follows `>` is a file.
        for arguments in calls(re.sub(r" >+ *\S+", "", example.text)):
            try:
                parse(arguments)
            except click.UsageError as error:
                pytest.fail(f"{example}: {error.format_message()}")


@pytest.mark.parametrize("page", PAGES)
def test_a_command_in_the_text_has_real_subcommands_and_options(page):
    """Such a command may leave out arguments, or stand for them with `NAME` or `[--option]`."""
    for code in filter(re.compile("poolgate ").match, inline_code(page)):
        command, words = main, re.sub(r"[][]", "", code).partition(" -- ")[0].split()[1:]
        while words and isinstance(command, click.Group) and re.match("[a-z]", words[0]):
            command = command.get_command(None, words.pop(0))
            assert command, code
        options = {"--help", *(name for option in command.params for name in option.opts)}
        assert options.issuperset(word for word in words if word.startswith("-")), code
