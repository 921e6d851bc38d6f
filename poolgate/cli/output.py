"""Printing that several commands share."""

import difflib
import json
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

lazy from poolgate.files import exists

MAX_PRINTED = 20  # of a long list of changes or errors
PATIENCE_SECONDS = 3


@contextmanager
def waits_for(what: str) -> Iterator[None]:
    """Tell someone at a terminal why a command is taking long. cron would mail the line."""
    sign = threading.Timer(PATIENCE_SECONDS, click.echo, [f"Waiting for {what}"], {"err": True})
    if sys.stderr.isatty():
        sign.start()
    try:
        yield
    finally:
        sign.cancel()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def printable(text: str) -> str:
    """A job's attributes are its owner's text, and this may be root's terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


def print_changes(
    changes: Mapping[Path, str | Path | None], dry_run: bool, diff: bool = False
) -> None:
    verbs = ("would write", "would remove") if dry_run else ("wrote", "removed")
    for path, content in changes.items():
        link = f" -> {content}" if isinstance(content, Path) else ""
        click.echo(f"{verbs[content is None]} {path}{link}")
        if diff and isinstance(content, str):
            old = path.read_text("utf-8", "replace") if exists(path) else ""
            lines = difflib.unified_diff(old.splitlines(), content.splitlines(), lineterm="")
            click.echo("\n".join(list(lines)[2:]))
    if not changes:
        click.echo("no file changes")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())
