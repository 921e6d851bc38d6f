"""Pieces of Markdown."""

import re


def code(text: object) -> str:
    return f"`{text}`"


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    lines.insert(1, "|---" * len(heads) + "|")
    return "\n".join(" ".join(line.split()) for line in lines)


def link_to(heading: str, text: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"
