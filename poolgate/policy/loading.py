"""Find and load the policy."""

import os
import re
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from poolgate.condor.host import Host
from poolgate.errors import UsageError
from poolgate.policy.schema import Policy
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.yaml_file import Key, YamlFile

DEFAULT_PATH = Path("/etc/poolgate/poolgate.yaml")
MAX_PROBLEMS = 20
_PLAIN_WORDS = {
    "missing": "is required; add it",
    "model_type": "must be a section of `key: value` lines; check the indentation",
    "dict_type": "must be a section of `key: value` lines; check the indentation",
    "list_type": "must be a list, such as [a, b]",
    "too_short": "is empty; name at least one",
    "string_type": "must be one piece of text; put it in quotes",
    "bool_parsing": "must be true or false",
    "int_parsing": "must be a whole number, such as 1000",
}


def find_policy(named: Path | None) -> Path:
    if path := named or os.environ.get("POOLGATE_CONFIG"):
        return Path(path).absolute()
    hosts = (Host(), Host().compute_element())
    known = (host.knob_if_installed("POOLGATE_POLICY") for host in hosts)
    return Path(next(filter(None, known), DEFAULT_PATH))


def load_policy(path: Path) -> Policy:
    file = YamlFile(path, "policy", "name it with -c, or start one with `poolgate init`")
    data = file.data
    if isinstance(data, dict) and (state_dir := os.environ.get("POOLGATE_STATE_DIR")):
        data["state_dir"] = state_dir
    policy = validated(Policy, file)
    for key, written in (((), path.absolute()), (("state_dir",), policy.state_dir)):
        if re.search(r"[$\\\x00-\x1f]|\s$", str(written)):
            problem = f"HTCondor's config cannot hold the path {str(written)!r}; avoid $ and \\"
            raise UsageError(file.describe(key, problem))
    return policy


def validated[S: Section](kind: type[S], file: YamlFile) -> S:
    try:
        return kind.model_validate(file.data, context={"folder": file.path.absolute().parent})
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
        problems = [file.describe(*_explain(error)) for error in errors[:MAX_PROBLEMS]]
        if len(errors) > MAX_PROBLEMS:
            problems.append(f"{file.path}: {len(errors)} problems in all")
        raise UsageError("\n".join(problems)) from None


def from_options[S: Section](kind: type[S], options: dict[str, object]) -> S:
    """A section from a command's options, which are named as its keys are."""
    try:
        return kind.model_validate(options, context={"folder": Path.cwd()})
    except ValidationError as invalid:
        key, problem = _explain(invalid.errors()[0])
        raise UsageError(f"--{str(key[0]).replace('_', '-')}: {problem}") from None


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    key = tuple(part for part in error["loc"] if part != "[key]")
    context = error.get("ctx", {})
    if error["input"] is None:
        return key, "has no value; give it one, or remove it"
    if cause := context.get("error"):
        return key + (cause.key if isinstance(cause, KeyProblemError) else ()), str(cause)
    if error["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", context["expected"])
        return key, f"{error['input']!r} is not known; {suggest(str(error['input']), choices)}"
    return key, _PLAIN_WORDS.get(error["type"], error["msg"].replace("Input should", "must"))
