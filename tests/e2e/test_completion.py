"""Completion, by pressing Tab in a real bash."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

PROMPT = "ready> "
ENTRY = {"site": "T3_Near", "backend": {"type": "local"}, "cpus": 1, "memory": "1GB"}


@pytest.fixture
def complete(workspace):
    """Types a line and Tab, and gives what the line has become."""
    workspace.write(".bashrc", f"PS1='{PROMPT}'\n{workspace.run('completion', 'bash').stdout}")
    environment = os.environ | {
        "HOME": str(workspace.folder),
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "POOLGATE_CONFIG": str(workspace.path),
        "TERM": "dumb",
    }
    ours, theirs = pty.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    bash = subprocess.Popen(
        ["bash", "-i"], env=environment, cwd=workspace.folder, start_new_session=True, **ends
    )

    def read_until(ending):
        screen = ""
        while not screen.endswith(ending):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096).decode()
        return screen

    def press_tab(line):
        os.write(ours, f"{line}\t\x01echo LINE \n".encode())  # Ctrl-A goes to the line's start
        screen = read_until(f"\n{PROMPT}")
        assert "Traceback" not in screen and "error" not in screen
        return screen.rpartition("\nLINE ")[2].splitlines()[0]

    read_until(PROMPT)
    yield press_tab
    bash.kill()
    bash.wait()
    os.close(ours)
    os.close(theirs)


def test_bash_completes_commands_options_and_the_policys_names(workspace, complete):
    workspace.policy(
        lists={"users": {"source": "users.txt"}},
        frontend={"entries": {"tamu": ENTRY | {"walltime": "1h"}}},
    )
    workspace.write("other.yaml", "lists: {ushers: {source: a.txt}}")
    workspace.write("broken.yaml", "lists: [")
    for typed, added in {
        "poolgate fro": "ntend",
        "poolgate lists refresh --acc": "ept-shrink",
        "poolgate install --role ce": "",  # or central-manager
        "poolgate install --role cen": "tral-manager",
        "poolgate lists show us": "ers",
        "poolgate -c other.yaml lists show us": "hers",
        "poolgate lists show -c other.yaml us": "hers",
        "poolgate -c broken.yaml lists show us": "",
        "poolgate frontend drain T3": "_Near",
        "poolgate pilot bundle out --entry t": "amu",
        "poolgate check -c oth": "er.yaml",
    }.items():
        assert complete(typed) == typed + added


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(workspace, shell):
    assert f"_POOLGATE_COMPLETE={shell}_complete" in workspace.run("completion", shell).stdout
