"""HTCondor map files. One file holds several tables, so they always change together."""

import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from poolgate.files import write_whole
from poolgate.text.quoting import map_field

_HEADER = "# Written by poolgate at each change of a list. Edits are lost.\n"


class MapFile:
    """userMap("NAME.table", key) finds the line `table "key" "value"`."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def comment(self, text: str) -> None:
        self._lines.append(f"\n# {text}\n")

    def add(self, table: str, keys: Iterable[str], value: str) -> None:
        ending = f" {map_field(value)}\n"
        self._lines += [f"{table} {map_field(key)}{ending}" for key in keys]

    def add_pattern(self, table: str, pattern: str, value: str) -> None:
        self._lines.append(f"{table} {pattern} {map_field(value)}\n")

    def finish(self) -> tuple[str, str]:
        """The file's text, and its version, which the table `version` also holds."""
        body = "".join(self._lines)
        version = sha256(body.encode()).hexdigest()[:16]
        return f'{_HEADER}version "map" "{version}"\n{body}', version


def write_map(path: Path, text: str) -> None:
    # Daemons reload a map only if its mtime, in whole seconds, has changed.
    previous = int(path.stat().st_mtime) if path.exists() else 0
    write_whole(path, text, mtime=max(int(time.time()), previous + 1))
