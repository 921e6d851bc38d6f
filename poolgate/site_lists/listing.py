"""What a list says, whatever its format.

A member is a string of one of three kinds: a canonical DN ("/DC=org/CN=Jo"), a token's issuer
and subject ("https://iam.example.org/,1f2e"), or a username ("jo", "jo@example.org").
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from poolgate.errors import PoolgateError
from poolgate.text.dn import DN, is_simple, looks_like_dn, parse_dn, spellings

USERNAME = re.compile(r"\w[\w.-]{0,254}(@\w[\w.-]{0,254})?", re.ASCII)
GROUP = re.compile(r"[\w/][\w./:=@+-]{0,254}", re.ASCII)
_TOKEN = re.compile(r"(https://[^\s,]{1,255})(?:\s*,\s*|\s+)([!-~]{1,255})")


class SourceError(PoolgateError):
    """A source gave nothing that can be used."""


@dataclass
class Listing:
    members: list[str] = field(default_factory=list)
    accounts: dict[str, list[str]] = field(default_factory=dict)  # by member
    shared_accounts: list[str] = field(default_factory=list)  # whatever `accounts` suggests
    people: list[list[str]] = field(default_factory=list)  # members who are one person
    former_people: list[list[str]] = field(default_factory=list)  # who once were; only bans use it
    groups: dict[str, list[str]] = field(default_factory=dict)  # by member
    site_groups: dict[str, list[str]] = field(default_factory=dict)  # local-groups.txt, by site
    problems: list[str] = field(default_factory=list)  # what could not be understood, and where
    remarks: list[str] = field(default_factory=list)  # the same, where it is for others to mend


def is_dn(name: str) -> bool:
    return name.startswith("/")


def is_token(name: str) -> bool:
    return name.startswith("https://")


def is_username(name: str) -> bool:
    return not name.startswith(("/", "https://"))


def spelled(names: Iterable[str], with_canonical: bool = False) -> list[str]:
    """The DNs among `names`, in each spelling that HTCondor may meet them in."""
    found = []
    for name in names:
        if is_simple(name):
            found.append(name)
        elif is_dn(name):
            found += dict.fromkeys([*[name] * with_canonical, *spellings(DN(name))])
    return found


def parse_member(text: str) -> str:
    """Raises ValueError with the reason."""
    if looks_like_dn(text):
        return parse_dn(text)
    if is_token(text):
        if re.search(r"\\(\d|\Z)", text):  # as a map's value, it would turn into another name
            raise ValueError("HTCondor's maps cannot hold a backslash at the end or before a digit")
        if token := _TOKEN.fullmatch(text):
            return f"{token[1]},{token[2]}"
        raise ValueError("a token is written https://ISSUER,SUBJECT")
    if USERNAME.fullmatch(text):
        return text
    raise ValueError("this is not one DN, one username or one https://ISSUER,SUBJECT")


def decode(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SourceError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise SourceError("it holds NUL bytes, as UTF-16 does; save the file as UTF-8")
    if re.match(r"\s*<", text):
        raise SourceError("it is an HTML or XML page, not a list")
    return text
