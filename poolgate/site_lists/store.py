"""The last good copy of each list: STATE/lists/NAME.json.

A file has two lines of JSON, the status and the listing, so the status is quick to read and
both change in one rename.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

from poolgate.errors import PoolgateError
from poolgate.files import exists, write_whole
from poolgate.policy.lists import ListSpec
from poolgate.site_lists.guard import Change
from poolgate.site_lists.listing import Listing
from poolgate.site_lists.sources import Reading
from poolgate.text.lines import append_lines

FORMAT_VERSION = 1
_EXPIRY_STEPS = 20


@dataclass
class Status:
    attempted: float = 0
    confirmed: float | None = None  # when a source last vouched for the listing
    changed: float | None = None
    error: str | None = None  # of the last attempt
    problems: list[str] = field(default_factory=list)
    count: int = 0
    digest: str = ""  # of the listing; "" if the list has never been read
    reading: Reading = field(default_factory=Reading)

    def expires(self, spec: ListSpec) -> int:
        """When the list stops admitting, as a Unix time.

        It is rounded down to a twentieth of max_age, so that confirming an unchanged list
        seldom changes the maps.
        """
        if self.confirmed is None:
            return 0
        if spec.max_age is None:
            return 2**40
        step = max(1, spec.max_age // _EXPIRY_STEPS)
        return int(self.confirmed + spec.max_age) // step * step

    def staleness(self, spec: ListSpec) -> str | None:
        """A warning, from half of max_age on."""
        if self.confirmed is None or spec.max_age is None:
            return None
        if time.time() < self.confirmed + spec.max_age / 2:
            return None
        verb = "stops" if time.time() < self.expires(spec) else "stopped"
        return (
            f"last confirmed {format_time(self.confirmed)}, so it {verb} admitting new jobs at "
            f"{format_time(self.expires(spec))}; is `poolgate lists refresh --due` running?"
        )


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


class Store:
    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self._listings: dict[str, Listing] = {}  # by digest
        self._checked: set[tuple[str, str]] = set()

    def status(self, name: str) -> Status:
        return self._read(name, whole=False)[0]

    def listing(self, name: str) -> Listing:
        """Empty if the list has never been read."""
        if (known := self._listings.get(self.status(name).digest)) is not None:
            return known
        status, body = self._read(name, whole=True)
        self._listings[status.digest] = listing = Listing(**json.loads(body or b"{}"))
        return listing

    def save(self, name: str, status: Status, listing: Listing | None) -> None:
        """With no listing, the stored one stays. Callers hold the lock."""
        if listing is None:
            body = self._read(name, whole=True)[1]
        else:
            content = {key: value for key, value in vars(listing).items() if key != "problems"}
            body = json.dumps(content).encode()
            if (digest := _digest(body)) != status.digest:
                status.changed = status.attempted
            status.count, status.digest = len(listing.members), digest
            self._listings[digest] = listing
            self._checked.add((name, digest))
        head = json.dumps({"format": FORMAT_VERSION, **asdict(status)})
        write_whole(self._path(name), [f"{head}\n".encode(), body])

    @contextmanager
    def logged(self, name: str, change: Change) -> Iterator[None]:
        """The entry comes first, so that a crash loses none, and goes if the change fails."""
        if change == Change():
            yield
            return
        entry = {"format": FORMAT_VERSION, "time": format_time(time.time()), "list": name}
        line = json.dumps(entry | vars(change), ensure_ascii=False)
        path = self.state_dir / "changes.log"
        size = path.stat().st_size if exists(path) else 0
        try:
            with path.open("ab+") as log:
                append_lines(log, line.encode() + b"\n")
            yield
        except OSError as error:
            with suppress(OSError):
                os.truncate(path, size)
            raise OSError(error.errno, error.strerror, error.filename or str(path)) from None

    def _path(self, name: str) -> Path:
        return self.state_dir / "lists" / f"{name}.json"

    def _read(self, name: str, whole: bool) -> tuple[Status, bytes]:
        """A damaged file counts as never read, so the next refresh replaces it."""
        path = self._path(name)
        try:
            with path.open("rb") as file:
                head = json.loads(file.readline())
                if (version := head.pop("format")) != FORMAT_VERSION:
                    raise PoolgateError(f"{path} has format {version}; upgrade poolgate")
                status = Status(**head | {"reading": Reading(**head["reading"])})
                is_checked = (name, status.digest) in self._checked
                body = file.read() if whole or not is_checked else b""
            if status.digest and not is_checked and _digest(body) != status.digest:
                raise ValueError("wrong checksum")
        except FileNotFoundError:
            return Status(), b""
        except ValueError, KeyError, TypeError, AttributeError:
            return Status(error=f"{path} is damaged"), b""
        self._checked.add((name, status.digest))
        return status, body


def _digest(body: bytes) -> str:
    return sha256(body).hexdigest()
