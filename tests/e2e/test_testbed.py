"""The testbed leaves the host as it found it."""

import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from poolgate.waiting import wait_for

POOLGATE = [sys.executable, "-m", "poolgate"]


def processes_of(folder):
    """Daemons and jobs have the folder in their environment, the supervisor in its arguments."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            text = (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
            if str(folder).encode() in text:
                found.append((process / "comm").read_text().strip())
    return found


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="pg") as name:  # pytest's own are long and private
        Path(name).chmod(0o755)
        yield Path(name)


def test_up_run_down(root, folder):
    def testbed(verb, *arguments):
        command = [*POOLGATE, "testbed", verb, "--dir", folder / "bed", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    accounts = Path("/etc/passwd").read_text()
    assert "poolgate testbed up" in testbed("run", "true").stderr
    try:
        assert testbed("up").returncode == 0
        assert "testbed down" in testbed("up").stderr
        assert testbed("run", "--user", "bob", "id", "-un").stdout == "bob\n"
        assert testbed("run", "--", "sh", "-c", "exit 7").returncode == 7
        job = folder / "job.sub"
        job.write_text("executable = /bin/sleep\narguments = 900\nqueue\n")
        submitted = testbed("run", "--pool", "site", "--user", "bob", "condor_submit", job)
        assert submitted.returncode == 0
        wait_for("the job to start", lambda: "condor_starter" in processes_of(folder))
    finally:
        assert testbed("down").returncode == 0
    assert processes_of(folder) == []
    assert not (folder / "bed").exists()
    assert Path("/etc/passwd").read_text() == accounts


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_no_process(folder, monkeypatch, how):
    monkeypatch.setenv("TMPDIR", str(folder))
    with subprocess.Popen(
        [*POOLGATE, "demo"],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as demo:
        try:
            wait_for("the job to be routed", lambda: "condor_gridmana" in processes_of(folder))
        finally:
            demo.send_signal(how)
    monkeypatch.undo()
    wait_for("every process to end", lambda: not processes_of(folder), 20)
    if how == signal.SIGINT:
        assert not list(folder.glob("poolgate-*"))
