import io
import os
import subprocess
import sys

import pytest

from poolgate.cli import output
from poolgate.waiting import wait_for

ENTRY = {"site": "A", "backend": {"type": "local"}, "cpus": 1, "memory": "1GB", "walltime": "1h"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frontend downtime a --for 999999999999w", "over 100 years"),
        ("frontend downtime a --from 0001-01-01", "check the date"),
        ("render --role schedd --entry a", "--entry goes with --role startd"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_stored(workspace, line, cause):
    workspace.policy(frontend={"entries": {"a": ENTRY}})
    assert cause in workspace.run(*line.split(), status=2).stderr
    assert not (workspace.folder / "state").exists()


def test_bytes_that_are_no_text_are_neither_stored_nor_looked_up(workspace):
    workspace.policy(frontend={"entries": {"a": ENTRY}}, tags={})
    assert (
        "x??[2J" in workspace.run("frontend", "downtime", "a", "--reason", "x\udcff\x1b[2J").stdout
    )
    assert "no workflow" in workspace.run("tags", "show", "\udcff").stderr


def test_a_state_dir_that_is_not_ours_gives_one_error_and_no_result(workspace, monkeypatch):
    workspace.policy(lists={"users": {"source": "users.txt"}})
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write anywhere
    said = workspace.refresh(status=1).output
    assert said == f"error: cannot write to {workspace.folder}/state; run this as root\n"


def test_output_to_a_full_disk_is_an_error_with_no_traceback(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "poolgate", "--help"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr == "error: cannot write the output: No space left on device\n"


def test_a_long_wait_is_announced_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    with output.waits_for("cron"):
        screen.isatty = lambda: True
        with output.waits_for("the schedd"):
            assert wait_for("the sign", screen.getvalue) == "Waiting for the schedd\n"
