"""A campaign file. `make docs` turns its docstrings into docs/campaign-reference.md."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from poolgate.policy import values
from poolgate.policy.loading import validated
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Name, Several
from poolgate.policy.yaml_file import YamlFile

VARIABLES = (
    "task", "first", "count", "resume", "input", "inputs", "output", "outputs", "parts",
    "part_folders", "metadata",
)  # fmt: skip
MAX_PLACE = 4096
_OUR_COMMANDS = r"(?i)executable|arguments|initialdir|output|error|universe|queue|.*transfer.*"


def is_url(place: str) -> bool:
    return "://" in place


def _place(text: str) -> str:
    if len(text) > MAX_PLACE:
        raise ValueError(f"a path or a URL has at most {MAX_PLACE} characters")
    if is_url(text) and not re.fullmatch(r"[a-z][a-z0-9+]*://[\w./:~%+{}-]*[\w}]", text, re.ASCII):
        # The message leaves it out, as it may hold a secret.
        raise ValueError("a URL goes into the job's ad, so it must be plain, with no ? or @")
    if text.startswith("~"):
        raise ValueError(f"{text!r} starts with ~; write the path out")
    if not text or not text.isprintable():
        raise ValueError(f"{text!r} is not a path")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


Place = Annotated[str, AfterValidator(_place)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Count = Annotated[int, Field(ge=1, le=10**15)]
Parameter = Annotated[str, values.matching(r"[a-z]\w*", "a name that starts with a small letter")]
SubmitKey = Annotated[str, values.matching(r"\+?[A-Za-z_][\w.]*", "a command of condor_submit")]
SubmitValue = Annotated[str, values.matching(r"[ -~]*[ -\[\]-~]", "one line of ASCII")]


class Split(Section):
    """It takes one of `events`, `files` and `step`. A task of files is named after its first."""

    events: Count | None = None
    """How many there are in all."""
    files: Several[Place] = []
    """Patterns or URLs."""
    step: Name | None = None
    """An earlier step, whose tasks it follows."""
    per_task: Count = 1
    """How many of them make a task."""

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if sum(map(bool, (self.events, self.files, self.step))) != 1:
            raise ValueError("needs one of `events`, `files` and `step`")
        return self


class Watchdog(Section):
    """See [The watchdog](#the-watchdog)."""

    stall: values.Seconds
    """The command is killed when its log has not grown for this long."""
    log: Place | None = None
    """A file to watch in place of its stdout and stderr."""
    progress: Pattern | None = None
    """A regular expression whose group, at its last match, is where to go on."""
    merge: str | None = None
    """The command that joins the parts."""
    restarts: values.Limit = 3
    """Within one attempt."""

    @model_validator(mode="after")
    def _can_resume(self) -> Self:
        if bool(self.progress) != bool(self.merge):
            raise ValueError("needs both `progress` and `merge`, or neither")
        if self.progress and re.compile(self.progress).groups != 1:
            raise KeyProblemError("needs one group, as in `next event (\\d+)`", "progress")
        return self


class Step(Section):
    command: str
    """Bash, under `set -euo pipefail`."""
    outputs: Annotated[Several[Place], Field(min_length=1)]
    """Files or URLs. `{task}` and `{PARAMETER}` are filled in."""
    parameters: dict[Parameter, str] = {}
    """Variables for the command."""
    inputs: Several[Place] = []
    """Files or URLs that every task gets, read-only."""
    needs: Annotated[Several[Name], AfterValidator(lambda names: list(dict.fromkeys(names)))] = []
    """Steps that must be wholly done; every task gets all their outputs."""
    split: Split | None = None
    """Without it there is one task, `all`."""
    tasks_per_job: Count = 1
    """They run one after another."""
    done_by: Literal["reports", "targets"] = "reports"
    """See [What is done](#what-is-done)."""
    setup: Place | None = None
    """A script to source first: yours or, with an absolute path, the worker's. Only its last
    command's status counts."""
    image: values.RemotePath | None = None
    """An image on the worker, to run in by the `apptainer` on the job's PATH."""
    cpus: Count = 1
    """For each job."""
    memory: values.Bytes = 2 * 1024**3
    """For each job."""
    disk: values.Bytes | None = None
    """For each job; by default, HTCondor's guess."""
    gpus: values.Limit = 0
    """For each job."""
    time: values.Seconds | None = None
    """Of one task, for `MaxWallTimeMins`."""
    sites: Several[values.Site] = []
    """Its jobs' `DESIRED_Sites`."""
    kind: Literal["cpu", "io"] | None = None
    """Its jobs' [tag](network.md#tags)."""
    submit: dict[SubmitKey, SubmitValue] = {}
    """Further commands of a submit file, such as `scitokens_file` or `+ProjectName`."""
    retries: Annotated[int, Field(ge=0, le=100)] = 3
    """Further attempts before a task is broken; 100 at most."""
    patience: values.Seconds = 1800
    """How long a retry waits for a site where it has not failed."""
    patterns: dict[Literal["succeeded", "failed", "broken"], Pattern] = {}
    """Regular expressions for the log: `broken`, `failed`, or `succeeded`, which it must have."""
    watchdog: Watchdog | None = None
    """Restarts a command that stalls."""

    @property
    def follows(self) -> str | None:
        return self.split.step if self.split else None

    @property
    def after(self) -> list[str]:
        return list(dict.fromkeys([*filter(None, [self.follows]), *self.needs]))

    @property
    def templates(self) -> Iterator[str]:
        """Its outputs, with the parameters filled in, and a NUL for the task's name."""

        def fill(found: re.Match[str]) -> str:
            return self.parameters.get(found[1], "\0")[: MAX_PLACE + 1]  # enough to be refused

        return (re.sub(r"{(\w+)}", fill, output) for output in self.outputs)

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        for name in self.parameters.keys() & set(VARIABLES):
            raise KeyProblemError("poolgate sets this variable; rename it", "parameters", name)
        for name in (key for key in self.submit if re.fullmatch(_OUR_COMMANDS, key)):
            raise KeyProblemError("poolgate sets this command", "submit", name)
        for template in self.templates:
            try:
                _place(template.replace("\0", "task"))
            except ValueError as reason:
                raise KeyProblemError(f"with its parameters, {reason}", "outputs") from None
        if any(map(is_url, self.templates)) and (
            self.done_by == "targets" or self.tasks_per_job > 1
        ):
            raise KeyProblemError("a URL needs `done_by: reports`, and one task a job", "outputs")
        known = ["task", *self.parameters]
        for name in re.findall(r"{([^{}]*)}", " ".join(self.outputs)):
            if name not in known:
                raise KeyProblemError(f"{{{name}}} is not known; {suggest(name, known)}", "outputs")
        return self


class Campaign(Section):
    steps: Annotated[dict[Name, Step], Field(min_length=1)]
    """What to run."""
    proxy: bool = False
    """Send your X.509 proxy with each job."""

    def in_order(self) -> list[str]:
        graph = {name: step.after for name, step in self.steps.items()}
        return list(TopologicalSorter(graph).static_order())

    @model_validator(mode="after")
    def _steps_form_a_dag(self) -> Self:
        for name, step in self.steps.items():
            for other in (other for other in step.after if other not in self.steps):
                problem = f"there is no step {other!r}; {suggest(other, self.steps)}"
                raise KeyProblemError(
                    problem, "steps", name, "split" if other == step.follows else "needs"
                )
        try:
            self.in_order()
        except CycleError as error:
            cycle = error.args[1]
            problem = f"these steps wait for each other: {' -> '.join(cycle)}"
            raise KeyProblemError(problem, "steps", cycle[0]) from None
        return self


def load_campaign(path: Path) -> Campaign:
    how = "name one with `steps`, as in `poolgate campaign run FILE`"
    return validated(Campaign, YamlFile(path, "campaign", how))
