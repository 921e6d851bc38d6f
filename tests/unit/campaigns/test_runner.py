import json
import subprocess
import sys

import pytest

from poolgate.campaigns import runner

LONG = "head -c 11000000 /dev/zero | tr '\\0' '\\n'"


def run(folder, command, shared=(), **settings):
    (folder / "in").mkdir()
    for number, text in enumerate(dict(shared).values()):
        (folder / f"in/{number}").write_text(text)
    files = {place: [f"in/{number}", ""] for number, place in enumerate(dict(shared))}
    step = dict.fromkeys(("setup", "image", "watchdog")) | {"parameters": {}, "patterns": {}}
    step |= {"command": command, "shared": files, **settings}
    task = {"task": "s/0", "attempt": "a", "inputs": {}, "outputs": {"o": None}, "events": [0, 4]}
    job = {"step": step, "files": files, "needed": [], "tasks": {"s/0": task}}
    (folder / "in/job.json").write_text(json.dumps(job))
    return json.loads(subprocess.check_output([sys.executable, runner.__file__], cwd=folder))


@pytest.mark.parametrize(
    ("command", "patterns", "result"),
    [
        (f"echo FATAL; {LONG}", {"broken": "^FATAL"}, "broken"),
        ("echo no file", {"failed": "no file"}, "failed"),
        ("echo nearly", {"succeeded": "^done$"}, "failed"),
        ("echo done", {"succeeded": "^done$", "failed": "error"}, "succeeded"),
    ],
)
def test_patterns_decide(tmp_path, command, patterns, result):
    assert run(tmp_path, f"{command}; touch o", patterns=patterns)["result"] == result


def test_the_command_starts_in_its_folder_with_its_inputs(tmp_path):
    shared = {"setup.sh": "cd /", "data": "bytes"}
    run(tmp_path, 'cat "${inputs[@]}" > "$output"', shared, setup="setup.sh")
    assert (tmp_path / "out/a/0").read_text() == "bytes"


def test_two_files_never_share_a_path(tmp_path):
    assert "two of its files" in run(tmp_path, "true", {"/o": ""})["cause"]


def test_the_watchdog_follows_a_log_of_the_payloads_own(tmp_path):
    command = "echo $first $count >o; echo at $((first + 3)) >own.log; test $first = 3"
    watchdog = {"log": "own.log", "stall": 9, "restarts": 1, "progress": r"at (\d+)"}
    result = run(tmp_path, command, watchdog=watchdog | {"merge": 'cat "${parts[@]}" >o'})
    assert (result["restarts"], (tmp_path / "out/a/0").read_text()) == (1, "0 4\n3 1\n")


@pytest.mark.parametrize(("levels", "result"), [(100, "succeeded"), (101, "broken")])
def test_metadata_may_nest_only_so_deep(tmp_path, levels, result):
    command = f"touch o; echo '{'[' * levels}{']' * levels}' >\"$metadata\""
    assert run(tmp_path, command)["result"] == result
