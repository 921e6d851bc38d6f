"""Input files' checksums, each worked out once for each size and time of change."""

import logging
import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from poolgate.campaigns.runner import checksum
from poolgate.errors import UsageError
from poolgate.files import read_state, write_state

log = logging.getLogger(__name__)


class Checksums:
    def __init__(self, folder: Path, state_dir: Path) -> None:
        self._folder, self._path = str(folder), state_dir / "checksums.json"
        self._stored = read_state(self._path, lambda data: dict(data["files"])) or {}
        self._has_news = False

    def of(self, places: Iterable[str], step: str) -> dict[str, str]:
        """A URL has none."""
        places = list(places)
        marks = {place: self._mark(place, step) for place in places if "://" not in place}
        new = [place for place, mark in marks.items() if self._stored.get(place, [])[:-1] != mark]
        if (size := sum(marks[place][0] for place in new)) > 10**9:
            log.info("Reading %.0f GB of new inputs, for their checksums", size / 10**9)
        with ThreadPoolExecutor(4) as threads:
            found = threads.map(checksum, (os.path.join(self._folder, place) for place in new))
            for place, (_, value) in zip(new, found, strict=True):
                self._stored[place], self._has_news = [*marks[place], value], True
        return {place: self._stored[place][-1] if place in marks else "" for place in places}

    def save(self) -> None:
        if self._has_news:
            write_state(self._path, {"files": self._stored})

    def _mark(self, place: str, step: str) -> list[int]:
        try:
            found = os.stat(os.path.join(self._folder, place))
        except OSError as error:
            raise UsageError(f"step {step}: its input {place}: {error.strerror}") from None
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"step {step}: its input {place} is not a file; pack a folder by tar")
        return [found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns]
