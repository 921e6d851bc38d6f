"""Formats with one member a line: plain lists, ban files, token pairs and grid-mapfiles."""

import re
from collections.abc import Iterator
from itertools import chain

from poolgate.site_lists.listing import USERNAME, Listing, SourceError, is_token, parse_member
from poolgate.text.dn import MAX_LENGTH, is_simple, looks_like_dn

MAX_PROBLEMS = 1000
MAX_LINE = 100_000
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*+)"|'([^']*)'""")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_FQAN = re.compile(r"/[^=/]+(/|$)")
_INVISIBLE = re.compile("[\u00a0\u00ad\u200b-\u200f\u202a-\u202f\u2060\ufeff\ufffd]")
_SECOND_DN = re.compile(r"/(?:DC|C|O)=(?<=[ ,;]/DC=)|/[CO]=(?<=[ ,;]/.=)")


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number."""
    if "\r" in text:  # not splitlines(), which also breaks at characters that a DN may hold
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    for number, raw in enumerate(chain.from_iterable(_blocks(text)), 1):
        # Files joined with cat have byte order marks in the middle.
        line = raw.lstrip("\ufeff").strip()
        if line and line[0] != "#":
            if len(line) > MAX_LINE:
                raise SourceError(f"line {number} has over {MAX_LINE} characters; is this a list?")
            yield number, line


def _blocks(text: str) -> Iterator[list[str]]:
    """Split at once, a file of short lines would take twenty times its size."""
    start = 0
    while (end := text.find("\n", start + 2**16)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:].split("\n")


def without_comment(text: str) -> str:
    return _COMMENT.sub("", text).strip()


def report(listing: Listing, number: int, line: str, reason: object) -> None:
    listing.problems.append(f"line {number}: {reason}: {line[:120]!r}")
    if len(listing.problems) > MAX_PROBLEMS:
        raise SourceError(f"over {MAX_PROBLEMS} lines make no sense, first {listing.problems[0]}")


def read_plain(text: str, tokens_only: bool = False) -> Listing:
    listing = Listing()
    for number, line in lines_of(text):
        try:
            is_clean = len(line) <= MAX_LENGTH and is_simple(line)
            member = line if is_clean else _member(_plain_field(line))
            if tokens_only and not is_token(member):
                raise ValueError("expected https://ISSUER,SUBJECT")
            listing.members.append(member)
        except ValueError as reason:
            report(listing, number, line, reason)
    return listing


def read_grid_mapfile(text: str, is_ban: bool = False) -> Listing:
    listing = Listing()
    for number, line in lines_of(text):
        try:
            key, rest = _quoted(line) if line[0] in "\"'" else [*line.split(None, 1), ""][:2]
            accounts = _accounts(without_comment(rest))
            if _FQAN.match(key) and not is_ban:  # a whole VO's account, and no member
                listing.shared_accounts += accounts
                continue
            if not (looks_like_dn(key) or is_token(key)):
                raise ValueError("expected a DN in double quotes, then its accounts")
            member = _member(key)
            listing.members.append(member)
            listing.accounts.setdefault(member, []).extend(accounts)
        except ValueError as reason:
            # Someone unknown may use the line's accounts, so they prove nobody.
            after_dn = without_comment(line.rpartition('"')[2])
            listing.shared_accounts += re.findall(r"[^\s,]+", after_dn)
            report(listing, number, line, reason)
    return listing


def _accounts(text: str) -> list[str]:
    names = [name.strip() for name in text.rstrip(",").split(",")]
    if not all(USERNAME.fullmatch(name.removeprefix(".")) for name in names):
        raise ValueError("expected a DN in double quotes, then accounts separated by commas")
    return names


def _plain_field(line: str) -> str:
    if line[0] in "\"'":
        field, rest = _quoted(line)
        if without_comment(rest):
            raise ValueError(
                'text follows the closing quote; write a quote inside a DN as \\", '
                "and read a list with accounts as `format: grid-mapfile`"
            )
        return field
    if "#" in line and (comment := _COMMENT.search(line)):
        if looks_like_dn(line) and not re.fullmatch(r"\s#+(\s+[^\d\s][^=]*)?", comment[0]):
            raise ValueError("this # may start a comment or belong to the DN; quote the DN")
        line = line[: comment.start()].rstrip()
    if (line[-1] in ',;"' and line.count('"') != 2) or _SECOND_DN.search(line):
        raise ValueError("expected one member a line; quote a DN that is really written so")
    if is_token(line) and line.count(",") > 1:
        raise ValueError("a third column follows the subject; quote a subject that has a comma")
    return line


def _quoted(line: str) -> tuple[str, str]:
    """A line's quoted first field, and the rest."""
    if not (match := _QUOTED.match(line)):
        raise ValueError("the quote is not closed")
    field = (match[2] if match[1] is None else match[1]).strip()
    if match[1] and field.startswith("/") and "\\" in field:
        field = re.sub(r"\\(x[0-9a-fA-F]{2}|.)", _unescape, field)
    return field, line[match.end() :]


def _unescape(match: re.Match[str]) -> str:
    if match[1] in ("/", "+") or len(match[1]) == 3:
        return match[0]  # the DN's own escapes
    if match[1].isalnum():  # Globus would drop this backslash, and OpenSSL means it
        raise ValueError("inside quotes, write a backslash as \\\\")
    return "\\x5C" if match[1] == "\\" else match[1]


def _member(text: str) -> str:
    if not text.isascii() and (found := _INVISIBLE.search(text)):
        raise ValueError(f"holds the invisible character U+{ord(found[0]):04X}; retype it")
    if text.endswith("*") or "=*/" in text:
        raise ValueError("patterns match nobody here; list each person")
    if not _FQAN.match(text) and re.search(r"/Role=|,/[^=/]+(/|$)", text):
        raise ValueError("an FQAN follows the DN; list the DN alone")
    try:
        return parse_member(text)
    except ValueError:
        if _FQAN.match(text):
            raise ValueError(
                "this is an FQAN, which a proxy does not prove; take a group's members from "
                "VOMS Admin or IAM"
            ) from None
        raise
