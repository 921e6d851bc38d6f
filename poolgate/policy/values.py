"""The kinds of value in a policy. Each is checked here, so none can break out of config text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

from poolgate.condor.expressions import one_line
from poolgate.text.quoting import CONTROL_CHARACTER

T = TypeVar("T")

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1} | {
    f"{prefix}{suffix}": 1024**power
    for power, prefix in enumerate("kmg", 1)
    for suffix in ("b", "ib")
}
_NUMBER = r"\d{1,12}(?:\.\d+)?"


class Unquoted(str):
    """A YAML scalar written without quotes: it may be a number or a boolean."""


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{value!r} is not {expected}")
        return value

    return AfterValidator(check)


def _with_unit(units: dict[str, int], examples: str) -> Callable[[object], int]:
    def convert(value: object) -> int:
        match = re.fullmatch(rf"({_NUMBER}) ?([a-z]+)", str(value).lower())
        # "1M" might be a month.
        if not match or match[2] not in units or str(value).endswith("M"):
            raise ValueError(f"{value!r} needs a number and a unit, such as {examples}")
        if (amount := round(float(match[1]) * units[match[2]])) < 1:
            raise ValueError(f"{value!r} is too small")
        return amount

    return convert


parse_duration = _with_unit(_SECONDS, "30s, 15m, 12h or 7d")


def beside_policy(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value or CONTROL_CHARACTER.search(value):
        raise ValueError("must be a path")
    assert info.context is not None
    return Path(info.context["folder"], value)


def _attribute_value(value: object) -> str | int | float | bool:
    if isinstance(value, int | float):  # from stored settings; the policy's are all text
        return value
    if not isinstance(value, str):
        raise ValueError("must be text, a number, true or false; expressions go in set_expressions")
    if isinstance(value, Unquoted):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(rf"-?(?!0\d){_NUMBER}", value, re.ASCII):
            return float(value) if "." in value else int(value)
    if CONTROL_CHARACTER.search(value) or "$$(" in value:
        raise ValueError("cannot hold a line break or $$(, which the schedd would expand")
    return str(value)


def _address(value: str) -> str:
    match = re.fullmatch(r"(?:[A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:]+\]):(\d{1,5})", value, re.ASCII)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError(f"{value!r} is not a host and port, such as ce.example.org:9619")
    return value


def _addresses(value: object) -> str:
    """A primary and its backups, as in COLLECTOR_HOST."""
    items = value if isinstance(value, list) and value else str(value).split(",")
    return ",".join(_address(str(item).strip()) for item in items)


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Several = Annotated[list[T], BeforeValidator(_one_or_more)]
Name = Annotated[str, matching(r"[A-Za-z0-9][\w-]{0,63}", "a name of letters, digits, - and _")]
ListNames = Annotated[Several[Name], Field(min_length=1)]
Site = Annotated[str, matching(r"\w([\w.-]{0,126}\w)?", "one site name, such as T3_US_FNALLPC")]
Attribute = Annotated[str, matching(r"[A-Za-z_]\w*", "an attribute name, such as DESIRED_Sites")]
Account = Annotated[str, matching(r"\w[\w.-]*", "an account name")]
Domain = Annotated[str, matching(r"\w[\w.-]*", "a domain, such as example.org")]
User = Annotated[str, matching(r"\w[\w.-]*@\w[\w.-]*", "account@domain, as in a job's User")]
ScheddName = Annotated[str, matching(r"\w[\w.@-]*", "a schedd's name")]
Issuer = Annotated[str, matching(r"https://[\w.:/~%-]+", "a token issuer's https:// URL")]
Group = Annotated[str, matching(r"[\w/][\w./:=@+-]*", "a group, such as /cms/uscms")]
RemotePath = Annotated[str, matching(r"/[\w./+-]*", "a plain, absolute path")]
Address = Annotated[str, AfterValidator(_address)]
Collectors = Annotated[str, BeforeValidator(_addresses)]
Expression = Annotated[str, AfterValidator(one_line)]
AttributeValue = Annotated[str | int | float | bool, PlainValidator(_attribute_value)]
Attributes = dict[Attribute, AttributeValue]
Limit = Annotated[int, Field(ge=0, le=10_000_000)]
Positive = Annotated[Limit, Field(ge=1)]
File = Annotated[Path, BeforeValidator(beside_policy)]
Seconds = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(lambda n: f"{n}s")]
SecondsOrNever = Annotated[
    int | None, BeforeValidator(lambda value: None if value == "never" else parse_duration(value))
]
Bytes = Annotated[
    int, BeforeValidator(_with_unit(_BYTES, "500kB or 200MB")), PlainSerializer(lambda n: f"{n}B")
]
