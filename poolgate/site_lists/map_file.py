"""HTCondor map files. One file holds several tables, so they always change together."""

import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from poolgate.files import exists, write_whole
from poolgate.text.quoting import map_field, map_fields

_HEADER = "# Written by poolgate at each change of a list. Edits are lost.\n"
_KEYS_AT_ONCE = 500  # so that the passes over them stay in the CPU's cache


class MapFile:
    """userMap("NAME.table", key) finds the line `table "key" "value"`."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._hash = sha256()

    @property
    def version(self) -> str:
        """A hash of the content. The file's table `version` holds it too."""
        return self._hash.hexdigest()[:16]

    def comment(self, text: str) -> None:
        self._append(f"\n# {text}\n")

    def add(self, table: str, keys: Sequence[str], value: str) -> None:
        ending = f" {map_field(value)}\n"
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            fields = map_fields(keys[start : start + _KEYS_AT_ONCE], between=f"{ending}{table} ")
            self._append(f"{table} {fields}{ending}")

    def add_pattern(self, table: str, pattern: str, value: str) -> None:
        self._append(f"{table} {pattern} {map_field(value)}\n")

    def write(self, path: Path) -> None:
        head = f'{_HEADER}version "map" "{self.version}"\n'.encode()
        # Daemons reload a map only if its mtime, in whole seconds, has changed.
        previous = int(path.stat().st_mtime) if exists(path) else 0
        write_whole(path, [head, *self._chunks], mtime=max(int(time.time()), previous + 1))

    def _append(self, text: str) -> None:
        self._chunks.append(chunk := text.encode())
        self._hash.update(chunk)
