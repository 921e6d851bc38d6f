import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from poolgate.campaigns.control import remember
from poolgate.campaigns.dag import DAG, write_dag
from poolgate.campaigns.plan import Plan
from poolgate.campaigns.progress import decode
from poolgate.campaigns.records import Record, Records
from poolgate.campaigns.runner import assignments, inside
from poolgate.errors import UsageError
from poolgate.files import write_state
from poolgate.policy.schema import Policy


def step(outputs, **settings):
    return {"command": "true", "outputs": outputs, **settings}


def plan_of(folder, **steps):
    (folder / "c.yaml").write_text(yaml.safe_dump({"steps": steps}))
    return Plan(folder / "c.yaml")


def due(plan):
    return [f"{name}/{task.name}" for name, each in plan.steps.items() for task, _ in each.to_run]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"a": step("x", needs="b"), "b": step("y", split={"step": "a"})}, "wait for each other"),
        ({"a": step("x", needs="aa")}, "no step 'aa'; did you mean 'a'"),
        ({"a": step("x", inputs="absent")}, "its input absent: No such file"),
        ({"a": step("x", inputs=".")}, "is not a file"),
        ({"a": step("{task}", split={"files": "*.root"})}, r"no file matches \*.root"),
        ({"a": step("x", split={"events": 2})}, "put {task} in its name"),
        ({"a": step("x"), "b": step("./x")}, "also makes x"),
        ({"a": step("c.yaml", inputs="c.yaml")}, "is an output of a"),
        ({"a": step("x"), "b": step("y", inputs="x")}, "name that step in `needs`"),
        ({"a": step("link/c.yaml", inputs="c.yaml")}, "is an output of a"),
        ({"a": step("{task}.new.yaml", split={"files": "*.yaml"})}, "would match the output"),
        ({"a": step("x", inputs=["https://h/1/data", "https://h/2/data"])}, "has that name"),
        ({"a": step("https://h/{e}", parameters={"e": "$(Cluster)"})}, "with its parameters"),
        ({"a": step("~/x")}, "write the path out"),
        ({"a": step("{tsak}")}, "did you mean 'task'"),
        ({"a": step("{task}", split={"events": 10**7})}, "raise per_task"),
        (
            {n: step(n + "{task}", split={"events": 10**6}) for n in "abcdefghijk"},
            "0 outputs",
        ),
        ({"a": step("{" * 5000)}, "at most 4096 characters"),
        ({"a": step("{p}" * 1000, parameters={"p": "x" * 5000})}, "at most 4096 characters"),
        ({"a": step("x", patterns={"failed": "a{99999999999999999999}"})}, "not a regular"),
        ({"a": step("{task}", split={"files": "*/" * 1500})}, "too many folders"),
        ({"a": step("x", inputs="https://h/d", split={"files": "https://i/d"})}, "has that name"),
        ({"a": step("https://me:secret@example.org/x")}, "must be plain"),
        ({"a": step("x", submit={"rank": "1\nqueue"})}, "one line"),
        ({"a": step("x", parameters={"output": "y"})}, "poolgate sets this variable"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, steps, message):
    (tmp_path / "link").symlink_to(".")
    with pytest.raises(UsageError, match=message) as refusal:
        plan_of(tmp_path, **steps)
    assert "secret" not in str(refusal.value)


def test_targets_count_until_they_or_what_they_came_from_change(tmp_path):
    for name in ("a.in", "b.in", "a.out", "b.out", "sum"):
        (tmp_path / name).write_text(name)
    steps = {
        "each": step("{task}.out", split={"files": "*.in"}, done_by="targets"),
        "sum": step("sum", needs="each", done_by="targets"),
    }
    assert due(plan_of(tmp_path, each=steps["each"] | {"done_by": "reports"})) == [
        "each/a",
        "each/b",
    ]
    remember(plan := plan_of(tmp_path, **steps))
    assert due(plan) == []

    (tmp_path / "a.in").touch()
    assert due(plan_of(tmp_path, **steps)) == []
    (tmp_path / "a.out").write_text("by hand")
    assert due(plan_of(tmp_path, **steps)) == ["sum/all"]
    (tmp_path / "a.out").write_text("a.out")
    (tmp_path / "0.in").touch()  # the others keep their names
    assert due(plan_of(tmp_path, **steps)) == ["each/0", "sum/all"]
    (tmp_path / "0.in").unlink()
    (tmp_path / "b.in").write_text("B.IN")
    assert due(plan_of(tmp_path, **steps)) == ["each/b", "sum/all"]


def test_a_report_vouches_for_an_outputs_bytes_and_is_written_again_if_it_is_lost(tmp_path):
    (output := tmp_path / "x").write_text("one")
    remember(plan_of(tmp_path, a=step("x", done_by="targets")))
    os.utime(output, (1, 1))
    (report := tmp_path / "c.poolgate/reports/a/all.json").unlink()
    remember(plan := plan_of(tmp_path, a=step("x"), b=step("y", needs=["a", "a"])))
    assert due(plan) == ["b/all"] and report.exists()
    output.write_text("two")
    assert due(plan_of(tmp_path, a=step("x"))) == ["a/all"]


def test_a_torn_summary_loses_one_line_and_a_lost_one_nothing(tmp_path):
    store = Records(tmp_path)
    store.save("s/0", Record("broken"), {})
    with (tmp_path / "summary.jsonl").open("a") as file:
        file.write('["s/0", "succ')
    store.save("s/1", Record("failed"), {})
    states = {"s/0": "broken", "s/1": "failed"}
    assert {key: record.state for key, record in Records(tmp_path).all().items()} == states
    (tmp_path / "summary.jsonl").unlink()
    assert {key: record.state for key, record in Records(tmp_path).all().items()} == states


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@settings(max_examples=60)
@given(TEXT, st.lists(TEXT, max_size=3))
def test_values_reach_the_command_as_text(value, items):
    script = assignments({"a": value, "b": items}) + 'printf "%s\\0" "$a" "${b[@]}"'
    said = subprocess.check_output(["bash", "-c", script]).decode()
    assert said.split("\0")[:-1] == [value, *items]


@given(st.text("./a-:", min_size=1))
def test_no_path_leaves_the_tasks_folder(place):
    assert ".." not in Path(inside(place)).parts and not inside(place).startswith(("/", "-"))


@pytest.mark.parametrize("text", ["", "!", "W10=", "WzEsMl0=", "WyJhIix7ImIiOnt9fV0="])
def test_a_made_up_progress_attribute_is_ignored(text):
    assert decode(text) is None


def test_records_that_count_attempts_still_open(tmp_path):
    fields = {"state": "broken", "signature": "s", "outputs": [], "attempts": 4, "cause": "why"}
    store, expected = Records(tmp_path), Record("broken", "s", [], "why")
    write_state(store.report_path("s/0"), {"task": "s/0", "summary": fields})
    line = json.dumps(["s/0", *fields.values()])
    (tmp_path / "summary.jsonl").write_text(f'{{"format": 1}}\n{line}\n')
    assert store.all() == {"s/0": expected}
    assert store.of("s/0")[0] == expected


def test_dagmans_script_finds_a_python_with_a_space_in_its_path(tmp_path, monkeypatch):
    (python := tmp_path / "my python").symlink_to(shutil.which("echo"))
    monkeypatch.setattr("sys.executable", str(python))
    run = write_dag(plan_of(tmp_path, a=step("x")), Policy(), None)
    script, *words = re.findall(r"SCRIPT PRE \S+ (.*)", (run / DAG).read_text())[0].split()
    said = subprocess.check_output([run / script, *words], text=True)
    assert said == "-m poolgate.campaigns.node pre 0\n"
