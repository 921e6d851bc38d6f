import re
import shlex
import subprocess
import sys

import click
import pytest

from poolgate.cli import main
from poolgate.usage import HELP


def commands(command=main, words=()):
    yield words, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*words, name))


COMMANDS = dict(commands())


def parse(words):
    """The subcommand that these words name. Nothing is run."""
    command, context, path = main, None, ()
    while True:
        context = command.make_context("poolgate", list(words), parent=context)
        if not isinstance(command, click.Group):
            return path
        if not (words := command.make_parser(context).parse_args(list(words))[1]):
            assert command.invoke_without_command
            return path
        name, command, words = command.resolve_command(context, words)
        path += (name,)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_help_has_examples_that_parse(workspace, monkeypatch, path):
    monkeypatch.chdir(workspace.folder)
    for name in ("job.sub", "saved.json", "jo.token"):
        workspace.write(name, "")
    text = workspace.run(*path, "--help").stdout
    examples = re.search(r"(?m)^  Examples:\n((?:    .+\n)+)", text)[1].splitlines()
    for example in examples:
        words = shlex.split(example.partition(" >")[0])
        assert parse(words[words.index("poolgate") + 1 :])[: len(path)] == path
    assert max(map(len, text.splitlines())) <= 80
    assert "...\n" not in text.partition("\nCommands:")[2], "a first sentence is cut short"
    assert all(each.help for each in COMMANDS[path].params if isinstance(each, click.Option))


def test_the_plain_help_names_the_real_options():
    options = main.get_params(click.Context(main, **main.context_settings))
    listed = re.findall(r"(?<= )-[\w-]+", HELP.partition("Options:")[2])
    assert sorted(listed) == sorted(name for option in options for name in option.opts)


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, set(re.findall(r"(?m)\| +([\w.]+)$", done.stderr))


def test_the_plain_help_does_not_wait_for_click():
    said, modules = imports_of("-m", "poolgate", "--help")
    assert said == f"{HELP}\n"
    assert "poolgate.usage" in modules and "click" not in modules


def test_no_other_help_imports_anything_heavy():
    load_all = "from poolgate import cli; [cli.main.get_command(None, n) for n in cli.COMMANDS]"
    modules = imports_of("-c", load_all)[1]
    assert "poolgate.cli.names" in modules
    assert not modules & {"pydantic", "requests", "classad2", "yaml", "rich", "flask"}


def test_a_mistyped_command_gets_a_suggestion(workspace):
    assert "did you mean 'lists'?" in workspace.run("lsits", status=2).stderr
