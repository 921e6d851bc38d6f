"""Read YAML into plain data, and remember the line of each key.

Scalars stay text for the schema to convert, so `NO` is never false and `010` is never 8.
"""

from pathlib import Path

import yaml

from poolgate.errors import UsageError
from poolgate.policy.values import Unquoted

Key = tuple[str | int, ...]
MAX_BYTES = 1024**2
MAX_DEPTH = 20
MAX_VALUES = 200_000  # aliases can multiply a small file


class _Loader(yaml.SafeLoader):
    def fetch_tag(self) -> None:
        # Otherwise `requirements: ! Bad` would silently lose its negation.
        problem = "a leading ! makes a tag, so put the value in quotes"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())


class YamlFile:
    def __init__(self, path: Path, kind: str, how_to_start: str) -> None:
        self.path, self._kind, self._how_to_start = path, kind, how_to_start
        self._lines: dict[Key, int] = {(): 1}
        self._values = 0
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
            root: yaml.Node | None = yaml.compose(content, _Loader)
        except OSError as error:
            raise UsageError(
                f"cannot read the {self._kind} {self.path}: {error.strerror}; {self._how_to_start}"
            ) from None
        except yaml.MarkedYAMLError as error:
            raise UsageError(self._describe_syntax(error)) from None
        except yaml.YAMLError:
            raise UsageError(f"{self.path}: this is not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise UsageError(f"{self.path}: nested deeper than {MAX_DEPTH} levels") from None
        return root

    def _describe_syntax(self, error: yaml.MarkedYAMLError) -> str:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"{self.path}:{line}: not valid YAML: {error.problem}"
        if "'\\t'" in message:
            return f"{message}; use spaces, not tabs"
        marks = filter(None, (error.problem_mark, error.context_mark))
        if any("\u00a0" in (mark.get_snippet() or "") for mark in marks):
            return f"{message}; the line has a no-break space, so retype it"
        if error.context_mark:
            message += f" ({error.context}, from line {error.context_mark.line + 1})"
        return f"{message}; check the indentation, brackets and quotes"

    def _convert(self, node: yaml.Node, key: Key) -> object:
        self._values += 1
        if len(key) > MAX_DEPTH or self._values > MAX_VALUES:
            raise UsageError(f"{self.path}: over {MAX_DEPTH} levels or {MAX_VALUES} values")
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
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise UsageError(self.describe((*key, "<<"), "can merge only mappings"))
            mapping = other | mapping
        # A section whose lines are all commented out is empty; any other bare key is a slip.
        return {name: value for name, value in mapping.items() if key or value is not None}
