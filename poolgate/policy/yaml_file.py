"""Read YAML into plain data, and remember the line of each key.

Scalars stay text for the schema to convert, so `NO` is never false and `010` is never 8.
"""

import re
from pathlib import Path

import yaml

from poolgate.errors import UsageError
from poolgate.policy.values import Unquoted

Key = tuple[str | int, ...]
MAX_BYTES = 1024**2
MAX_DEPTH = 20
# Aliases can multiply a small file.
MAX_VALUES = 200_000
MAX_CHARACTERS = 4 * MAX_BYTES
_TAG = "a leading ! makes a tag, so put the value in quotes"
_HINTS = {
    r"(^|[:,[-]\s*)!": _TAG,
    r"\t": "use spaces, not tabs",
    r"^```": "take out the ``` lines",
}


class YamlFile:
    def __init__(self, path: Path, kind: str, how_to_start: str) -> None:
        self.path, self._kind, self._how_to_start = path, kind, how_to_start
        self._lines: dict[Key, int] = {(): 1}
        self._values = self._characters = 0
        if not (root := self._compose()):  # taken at its word, it would drop every route and ban
            raise UsageError(self.describe((), f"is empty; {how_to_start}"))
        self.data = self._convert(root, ())

    def describe(self, key: Key, problem: str) -> str:
        known = next(key[:n] for n in range(len(key), -1, -1) if key[:n] in self._lines)
        name = ".".join(part for part in key if isinstance(part, str))
        return f"{self.path}:{self._lines[known]}: {name}{': ' if name else ''}{problem}"

    def _compose(self) -> yaml.Node | None:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise UsageError(f"{self.path}: a {self._kind} is at most 1 MB")
            self._screen(content)
            root: yaml.Node | None = yaml.compose(content, yaml.CSafeLoader)
        except OSError as error:
            raise UsageError(
                f"cannot read the {self._kind} {self.path}: {error.strerror}; {self._how_to_start}"
            ) from None
        except yaml.MarkedYAMLError as error:
            raise UsageError(self._describe_syntax(error, content)) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            is_control = "control" in error.reason
            problem = (
                "a control character; delete it" if is_control else "not UTF-8; save it as UTF-8"
            )
            raise UsageError(f"{self.path}:{line}: this is {problem}") from None
        return root

    def _screen(self, content: bytes) -> None:
        """libyaml composes by recursion, with no limit of its own."""
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UsageError(f"{self.path}: nested deeper than {MAX_DEPTH} levels")
            if getattr(event, "tag", None):  # or `requirements: ! Bad` would lose its negation
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise UsageError(f"{self.path}:{line}: not valid YAML: {_TAG}")

    def _describe_syntax(self, error: yaml.MarkedYAMLError, content: bytes) -> str:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        start = f"{self.path}:{marks[0] + 1}: not valid YAML"
        lines = content.decode(errors="replace").splitlines()
        # Such a key is taken for text, so the parser stumbles only later.
        for number, line in enumerate(lines[: marks[0] + 1], 1):
            if re.match(r"[^#'\"]*[:-]\u00a0| *\u00a0", line):
                return f"{self.path}:{number}: the line has a no-break space, so retype it"
        for pattern, hint in _HINTS.items():
            if any(re.search(pattern, lines[number]) for number in marks if number < len(lines)):
                return f"{start}: {hint} ({error.problem})"
        context = f" ({error.context}, from line {marks[1] + 1})" if marks[1:] else ""
        return f"{start}: {error.problem}{context}; check the indentation, brackets and quotes"

    def _count(self, node: yaml.Node, key: Key) -> None:
        self._values += 1
        self._characters += len(node.value) + (len(str(key[-1])) if key else 0)
        if len(key) > MAX_DEPTH or self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise UsageError(
                f"{self.path}: with its aliases written out, it is over {MAX_DEPTH} levels, "
                f"{MAX_VALUES} values or 4 MB"
            )

    def _convert(self, node: yaml.Node, key: Key) -> object:
        self._count(node, key)
        self._lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*key, n)) for n, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        return node.value if getattr(node, "style", None) else Unquoted(node.value)

    def _convert_mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for name_node, value in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise UsageError(self.describe(key, "a key must be a plain name"))
            below = (*key, name_node.value)
            first = self._lines.get(below)
            self._lines[below] = name_node.start_mark.line + 1
            if name_node.value in mapping:
                raise UsageError(self.describe(below, f"repeats line {first}; keep one of them"))
            mapping[name_node.value] = self._convert(value, below)
        merged = mapping.pop("<<", [])
        inherited: dict[str, object] = {}
        for other in reversed(merged) if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise UsageError(self.describe((*key, "<<"), "can merge only mappings"))
            inherited |= other
        mapping = inherited | mapping
        # A section whose lines are all commented out is empty; any other bare key is a slip.
        return {name: value for name, value in mapping.items() if key or value is not None}
