"""Quote outside text, so that it stays text in a ClassAd, a config file or a map file."""

from __future__ import annotations

import re
from collections.abc import Sequence

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_CONTROL_BYTES = bytes([*range(0x20), 0x7F])
# Old ClassAds read this literal as \\x and new ones as \x: both start with one backslash.
_BACKSLASH = r'substr("\\x", 0, 1)'


def _refuse_control_characters(text: str) -> None:
    if CONTROL_CHARACTER.search(text):
        raise ValueError(f"{text!r} holds a control character")


def classad_string(text: str) -> str:
    """An expression that gives `text`, wherever in HTCondor's config it is put.

    HTCondor reads a route in both ClassAd dialects, which disagree on backslashes, and expands
    $(X) in some of its lines but not others. So both are built by strcat() rather than escaped.
    """
    _refuse_control_characters(text)
    pieces = [
        _BACKSLASH if piece == "\\" else '"' + piece.replace('"', '\\"') + '"'
        for piece in re.findall(r"\\|[^\\$]*\$|[^\\$]+", text) or [""]
    ]
    return pieces[0] if len(pieces) == 1 else f"strcat({', '.join(pieces)})"


def old_classad_literal(text: str) -> str:
    """A whole attribute value, as condor_qedit reads it: only a quote is escaped."""
    _refuse_control_characters(text)
    return '"' + text.replace('"', '\\"') + '"'


def map_field(text: str) -> str:
    """A literal key or value in a map file. Unquoted, a DN would be a regular expression."""
    return map_fields([text], between="")


def map_fields(texts: Sequence[str], between: str) -> str:
    """Many fields in a few passes over one string: there may be a million."""
    joined = "\n".join(texts)
    data = joined.encode()
    if len(data) - len(data.translate(None, _CONTROL_BYTES)) != len(texts) - 1:
        for text in texts:
            _refuse_control_characters(text)
    escaped = joined.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + escaped.replace("\n", f'"{between}"') + '"'


def map_prefix_pattern(text: str, then: str = "") -> str:
    """A map file's regular expression for everything that starts with `text`, then `then`."""
    return "/^" + re.sub(r"[^A-Za-z0-9=]", _hex_escape, text) + then.replace("/", "\\/") + "/"


def _hex_escape(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode())


def classad_value(value: str | float | bool) -> str:
    return classad_string(value) if isinstance(value, str) else str(value).lower()
