"""ClassAd expressions, through the bindings. This is the only module that imports them."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

lazy import classad2

from poolgate.condor.syntax import STRING
from poolgate.text.quoting import classad_string

MAX_LENGTH = 20_000
MAX_NESTING = 100
_STRING = re.compile(STRING)


def one_line(expression: str) -> str:
    """An admin's expression, in a form that keeps its meaning in config. Raises ValueError."""
    code = _STRING.sub("", expression)
    if len(expression) > MAX_LENGTH or _nesting(code) > MAX_NESTING:
        raise ValueError(f"is over {MAX_LENGTH} characters long or {MAX_NESTING} brackets deep")
    if "'" in code:  # to ClassAds, 'CERN' is an attribute
        raise ValueError("takes text in double quotes, not single ones")
    if "$" in code:
        raise ValueError("cannot use $(KNOB): HTCondor expands no knobs in a route's requirements")
    if code.count("(") != code.count(")"):
        raise ValueError(f"has {code.count('(')} opening and {code.count(')')} closing brackets")
    if not parses(expression):
        raise ValueError("is not a ClassAd expression")
    return _STRING.sub(_requote, repr(classad2.ExprTree(f"{expression}\n")))


def mentions(expression: str, name: str) -> bool:
    """Whether the name occurs in the expression, outside its strings."""
    return bool(re.search(rf"(?i)\b{name}\b", _STRING.sub("", expression)))


def parses(expression: str) -> bool:
    try:
        # Inside a list, the parser has to read to the end; alone, it may stop at a prefix.
        classad2.ExprTree(f"{{{expression}\n}}")
        classad2.ExprTree(f"{expression}\n")
    except classad2.ClassAdException, SyntaxError, ValueError:
        return False
    return True


def _nesting(code: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[][(){}]", code):
        depth += 1 if bracket in "([{" else -1
        deepest = max(deepest, depth)
    return deepest


def _requote(match: re.Match[str]) -> str:
    return classad_string(classad2.ExprTree(match[0]).eval())


def load_maps(maps: Mapping[str, Path]) -> None:
    """Give userMap() these files, as a daemon would have them."""
    # The bindings read config only through the environment. They talk to no daemon here.
    config = {f"_CONDOR_CLASSAD_USER_MAPFILE_{name}": str(path) for name, path in maps.items()}
    config |= {"_CONDOR_TOOL_CLASSAD_USER_MAP_NAMES": " ".join(maps), "CONDOR_CONFIG": "ONLY_ENV"}
    before = dict(os.environ)
    os.environ.update(config)
    try:
        import htcondor2  # which reads its config at once

        htcondor2.reload_config()
    finally:
        os.environ.clear()
        os.environ.update(before)


class Expr(str):
    """An attribute's value that is an expression, not a string."""

    __slots__ = ()


Value = str | int | float | bool
Attrs = dict[str, Value]  # by lower-case name


def from_json(ad: Mapping[str, Any]) -> Attrs:
    """HTCondor's JSON writes an expression as "/Expr(...)/", and undefined as null."""
    return {
        name.lower(): value
        if type(value) is int or (type(value) is str and value[:1] != "/")
        else _from_json(value)
        for name, value in ad.items()
    }


def _from_json(value: Any, depth: int = 0) -> Value:
    if depth > MAX_NESTING:
        return Expr("error")
    if isinstance(value, str):
        return Expr(value[6:-2]) if value[:6] == "/Expr(" and value[-2:] == ")/" else value
    if isinstance(value, list):
        return Expr(f"{{{', '.join(source_of(_from_json(each, depth + 1)) for each in value)}}}")
    if isinstance(value, dict):
        members = (f"{k} = {source_of(_from_json(v, depth + 1))}" for k, v in value.items())
        return Expr(f"[{'; '.join(members)}]")
    return Expr("undefined") if value is None else value


def to_json(attrs: Attrs) -> dict[str, Value]:
    return {k: f"/Expr({v})/" if isinstance(v, Expr) else v for k, v in attrs.items()}


def source_of(value: Value) -> str:
    return value if isinstance(value, Expr) else json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=4096)
def tree_of(expression: str) -> Any:
    """What does not parse evaluates to an error."""
    _load_functions()
    try:
        return classad2.ExprTree(expression)
    except classad2.ClassAdException, SyntaxError, ValueError:
        return classad2.ExprTree("error")


def ad_of(attrs: Iterable[tuple[str, Value]]) -> Any:
    """For value_of()."""
    return classad2.ClassAd({k: tree_of(v) if isinstance(v, Expr) else v for k, v in attrs})


def value_of(tree: Any, *my_and_target: Any) -> Any:
    try:
        return tree.eval(*my_and_target)
    # The bindings raise where they cannot return a value, as for half a UTF-8 character.
    except classad2.ClassAdException, UnicodeDecodeError:
        return classad2.Value.Error


def known(value: Any) -> Any:
    """None for undefined and error."""
    return None if isinstance(value, classad2.Value) else value


@cache
def _load_functions() -> None:
    """With classad2 alone, stringListMember() and others quietly give errors."""
    if "htcondor2" not in sys.modules:
        load_maps({})


class Job:
    """A job ad that expressions can be evaluated in."""

    def __init__(self, long_form: str) -> None:
        """`long_form` is what `condor_q -long` prints."""
        self._ad = classad2.parseOne(long_form, classad2.ParserType.Old)

    def evaluate(self, expression: str) -> Any:
        """The value; None if it is undefined or an error, or the expression is no expression."""
        if not parses(expression):
            return None
        return known(value_of(classad2.ExprTree(expression), self._ad))

    def literal(self, attribute: str) -> Any:
        """The attribute as it is stored: an expression is not its value."""
        value = self._ad.get(attribute)
        return value if isinstance(value, str | int | float) else None

    def __contains__(self, attribute: str) -> bool:
        return attribute in self._ad

    def __setitem__(self, attribute: str, value: object) -> None:
        self._ad[attribute] = value

    def long_form(self) -> str:
        return str(self._ad.printOld())


def parse_jobs(long_form: str) -> list[Job]:
    return [Job(text) for text in re.split(r"\n\s*\n", long_form) if text.strip()]
