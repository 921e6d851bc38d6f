"""Names that differ, but that a person might take for the same."""

import re
import unicodedata
from collections.abc import Iterable

_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())


def near_misses(names: list[str], members: Iterable[str]) -> list[tuple[str, str, str]]:
    """Each name, a member that is nearly it, and how they differ."""
    # There may be a million members, and only those with the same letters or start can be near.
    sums, starts = set(map(_letter_sum, names)), tuple(names)
    cut = {name[:end] for name in names for end in range(len(name))}
    close = [m for m in members if _letter_sum(m) in sums or m.startswith(starts) or m in cut]
    return [(name, m, how) for name in names for m in close if (how := _difference(name, m))]


def _letter_sum(text: str) -> int:
    if not text.isascii():
        return sum(_skeleton(text).encode())
    return sum(text.encode().lower().translate(None, _NOT_LETTERS))


def _difference(wanted: str, member: str) -> str | None:
    if wanted.startswith(member + "/CN=") or member.startswith(wanted + "/CN="):
        return "one has a further CN at the end; list the certificate's subject, not a proxy's"
    if wanted.casefold() == member.casefold():
        return "they differ in upper and lower case"
    if _skeleton(wanted) == _skeleton(member):
        return "they differ in spaces, accents or punctuation"
    if len(wanted) == len(member) and sorted(wanted.split("/")) == sorted(member.split("/")):
        return "their parts are in another order"
    if wanted.startswith(member) and "/CN=" in member and "/" not in wanted[len(member) :]:
        return "the listed one ends earlier"
    if member.startswith(wanted) and "/CN=" in wanted and "/" not in member[len(wanted) :]:
        return "the listed one goes on"
    return None


def _skeleton(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())
