"""The schema of a campaign file. docs/campaign-reference.md describes each key."""

import re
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
_OUR_COMMANDS = r"(?i)executable|arguments|initialdir|output|error|universe|queue|.*transfer.*"


def is_url(place: str) -> bool:
    return "://" in place


def _place(text: str) -> str:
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
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


Place = Annotated[str, AfterValidator(_place)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Count = Annotated[int, Field(ge=1, le=10**15)]
Parameter = Annotated[str, values.matching(r"[a-z]\w*", "a name that starts with a small letter")]
SubmitKey = Annotated[str, values.matching(r"\+?[A-Za-z_][\w.]*", "a command of condor_submit")]
SubmitValue = Annotated[str, values.matching(r"[ -~]*[ -\[\]-~]", "one line of ASCII")]


class Split(Section):
    events: Count | None = None
    files: Several[Place] = []
    step: Name | None = None
    per_task: Count = 1

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if sum(map(bool, (self.events, self.files, self.step))) != 1:
            raise ValueError("needs one of `events`, `files` and `step`")
        return self


class Watchdog(Section):
    stall: values.Seconds
    log: Place | None = None
    progress: Pattern | None = None
    merge: str | None = None
    restarts: values.Limit = 3

    @model_validator(mode="after")
    def _can_resume(self) -> Self:
        if bool(self.progress) != bool(self.merge):
            raise ValueError("needs both `progress` and `merge`, or neither")
        if self.progress and re.compile(self.progress).groups != 1:
            raise KeyProblemError("needs one group, as in `next event (\\d+)`", "progress")
        return self


class Step(Section):
    command: str
    outputs: Annotated[Several[Place], Field(min_length=1)]
    parameters: dict[Parameter, str] = {}
    inputs: Several[Place] = []
    needs: Annotated[Several[Name], AfterValidator(lambda names: list(dict.fromkeys(names)))] = []
    split: Split | None = None
    tasks_per_job: Count = 1
    done_by: Literal["reports", "targets"] = "reports"
    setup: Place | None = None
    image: values.RemotePath | None = None
    cpus: Count = 1
    memory: values.Bytes = 2 * 1024**3
    disk: values.Bytes | None = None
    gpus: values.Limit = 0
    time: values.Seconds | None = None
    sites: Several[values.Site] = []
    kind: Literal["cpu", "io"] | None = None
    submit: dict[SubmitKey, SubmitValue] = {}
    retries: Annotated[int, Field(ge=0, le=100)] = 3
    patience: values.Seconds = 1800
    patterns: dict[Literal["succeeded", "failed", "broken"], Pattern] = {}
    watchdog: Watchdog | None = None

    @property
    def follows(self) -> str | None:
        return self.split.step if self.split else None

    @property
    def after(self) -> list[str]:
        return list(dict.fromkeys([*filter(None, [self.follows]), *self.needs]))

    @property
    def templates(self) -> list[str]:
        """Its outputs, with the parameters filled in, and a NUL for the task's name."""
        fill = self.parameters.get
        return [re.sub(r"{(\w+)}", lambda found: fill(found[1], "\0"), t) for t in self.outputs]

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
        for name in re.findall(r"{(.*?)}", " ".join(self.outputs)):
            if name not in known:
                raise KeyProblemError(f"{{{name}}} is not known; {suggest(name, known)}", "outputs")
        return self


class Campaign(Section):
    steps: Annotated[dict[Name, Step], Field(min_length=1)]
    proxy: bool = False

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
    return validated(Campaign, YamlFile(path, "campaign", "see docs/campaigns.md"))
