"""A table for each section of a schema, from its fields' types, defaults and docstrings.

The docstrings are read from the source here. pydantic could do it, but at each command's start.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from docs.generator.markdown import code, link_to, table
from poolgate.policy import backends, lists, values
from poolgate.policy.section import Section

_ALIASES = [
    (values.Seconds, "duration"),
    (values.SecondsOrNever, "duration or `never`"),
    (values.Bytes, "size"),
    (values.File, "path"),
    (values.RemotePath, "absolute path"),
    (values.Address, "`HOST:PORT`"),
    (values.Collectors, "`HOST:PORT`, or several"),
    (values.Expression, "expression"),
    (values.AttributeValue, "value"),
    (lists.Source, "path or URL"),
]
_PLAIN = {bool: "boolean", int: "integer", float: "number", str: "text"}
_UNITS = {
    "duration": {"d": 86400, "h": 3600, "m": 60, "s": 1},
    "size": {"GB": 1024**3, "MB": 1024**2},
}


def describe(root: type[Section]) -> str:
    return "\n\n".join(_Walk().section(root, ""))


class _Walk:
    def __init__(self) -> None:
        self._headings: dict[type, str] = {}

    def section(self, model: type[Section], path: str) -> list[str]:
        """Its text, then that of each section that is first met below it."""
        hints, meanings = get_type_hints(model, include_extras=True), _docstrings(model)
        rows, below = [], []
        for key, field in sorted(model.model_fields.items(), key=lambda f: not f[1].is_required()):
            if key in backends.BackendSettings.model_fields:  # `type` is in the heading
                continue
            if key not in meanings:
                raise ValueError(f"put a docstring under {model.__name__}.{key}")
            takes = self._takes(hints[key], f"{path}.{key}".lstrip("."), below)
            rows.append([code(key), takes, _default(field, takes), meanings[key]])
        heading = [f"{'###' if '.' in path.removesuffix('.NAME') else '##'} {_title(path)}"]
        introduction = filter(None, [" ".join((model.__doc__ or "").split())])
        head = [*heading, *introduction] if path else []
        return [*head, table(["Key", "Takes", "Default", "Meaning"], rows), *below]

    def _takes(self, hint: object, path: str, below: list[str]) -> str:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            named = (word for alias, word in _ALIASES if get_args(alias)[1] in arguments)
            return next(named, None) or self._takes(arguments[0], path, below)
        if origin is Literal:
            return ", ".join(map(code, arguments))
        if origin is list:
            return f"list of {self._takes(arguments[0], path, below)}"
        if origin is dict:
            return f"by name: {self._takes(arguments[1], f'{path}.NAME', below)}"
        if origin:  # a union
            return " or ".join(self._takes(a, path, below) for a in arguments if a is not NoneType)
        if hint is backends.BackendSettings:
            kinds = backends.BUILT_IN.items()
            return ", ".join(self._link(m, f"{path}: {k}", code(k), below) for k, m in kinds)
        return _PLAIN.get(hint) or self._link(hint, path, "section", below)

    def _link(self, model: type[Section], path: str, text: str, below: list[str]) -> str:
        if model not in self._headings:
            self._headings[model] = _title(path)
            below += self.section(model, path)
        return link_to(self._headings[model], text)


def _title(path: str) -> str:
    return path.removesuffix(".NAME")


def _default(field: FieldInfo, takes: str) -> str:
    value = field.default
    if field.is_required():
        return "required"
    if value in (None, [], {}) or isinstance(value, Section):
        return ""
    for unit, amount in _UNITS.get(takes.split()[0], {}).items():
        if value and value % amount == 0:
            return code(f"{value // amount}{unit}")
    if isinstance(value, list):
        return code(f"[{', '.join(value)}]")
    return code(str(value).lower() if isinstance(value, bool) else value)


def _docstrings(model: type[Section]) -> dict[str, str]:
    return {
        field.target.id: text.value.value
        for base in reversed(model.__mro__)
        if issubclass(base, Section)
        for field, text in pairwise(_classes(inspect.getfile(base))[base.__name__].body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


@cache
def _classes(file: str) -> dict[str, ast.ClassDef]:
    module = ast.parse(Path(file).read_text())
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
