"""What is known of each task: a report for each, and one summary of them all.

The summary has a line for each change, of which a task's last counts. Deciding what to run reads
only that, and a task that is about to start reads only the reports of those that it needs.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from poolgate.campaigns.runner import checksum
from poolgate.errors import PoolgateError
from poolgate.files import STATE_FORMAT, make_folder, read_state, write_state, write_whole
from poolgate.text.lines import append_lines

STATES = ("new", "running", "received", "failed", "succeeded", "broken")
_HEAD = json.dumps({"format": STATE_FORMAT}).encode() + b"\n"


class Record(NamedTuple):
    state: str = "new"
    signature: str = ""  # of what it was last run with
    outputs: Sequence[Sequence[Any]] = ()  # the size, SHA-256 and mtime of each, if it succeeded
    cause: str = ""

    def confirmed(self, signature: str, places: Sequence[str], folder: str) -> Record | None:
        """If its outputs are still there, from these settings. Touched ones are read again."""
        if not self.outputs or self.signature != signature:
            return None
        outputs = []
        try:
            for place, (size, sha, changed) in zip(places, self.outputs, strict=True):
                now = (
                    0
                    if "://" in place
                    else os.stat(path := os.path.join(folder, place)).st_mtime_ns
                )
                if now != changed and checksum(path) != (size, sha):
                    return None
                outputs.append([size, sha, now])
        except OSError:
            return None
        is_same = self.state == "succeeded" and outputs == self.outputs
        return self if is_same else self._replace(state="succeeded", outputs=outputs)


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def signature(own: str, checksums: Iterable[str], needed: str) -> str:
    """Of a task's own settings, and of what the tasks before it made."""
    return digest(own, *checksums, needed)


class Records:
    def __init__(self, state_dir: Path) -> None:
        self.folder, self._summary = state_dir, state_dir / "summary.jsonl"
        self._known: dict[str, Record] = {}
        self._read = 0

    def all(self) -> dict[str, Record]:
        """By STEP/TASK. A second call reads only what is new."""
        try:
            with self._summary.open("rb") as file:
                if file.readline() != _HEAD:
                    raise PoolgateError(f"{self._summary} has another format; upgrade poolgate")
                file.seek(max(self._read, len(_HEAD)))
                *lines, unfinished = file.read().split(b"\n")
                self._read = file.tell() - len(unfinished)
        except FileNotFoundError:
            paths = self.folder.glob("reports/*/*.json")
            return {(key := f"{p.parent.name}/{p.stem}"): self.of(key)[0] for p in paths}
        for line in lines:
            with suppress(ValueError, TypeError):  # a full disk may have cut it short
                key, state, whole, outputs, *_, cause = json.loads(line)  # older ones have a count
                self._known[key] = Record(state, whole, outputs, cause)
        return self._known

    def of(self, key: str) -> tuple[Record, dict[str, Any]]:
        """With the rest of its report."""
        report = read_state(self.report_path(key), dict) or {}
        summary = report.pop("summary", {})
        return Record(**{k: v for k, v in summary.items() if k in Record._fields}), report

    def report_path(self, key: str) -> Path:
        return self.folder / "reports" / f"{key}.json"

    def log_path(self, key: str) -> Path:
        return self.folder / "logs" / f"{key}.log"

    def save(self, key: str, record: Record, report: Mapping[str, Any]) -> None:
        self.write_report(key, record, report)
        self.note(key, record)

    def write_report(self, key: str, record: Record, report: Mapping[str, Any]) -> None:
        write_state(self.report_path(key), {**report, "summary": record._asdict()})

    def note(self, key: str, record: Record) -> None:
        with self._summary.open("ab+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            head = b"" if file.seek(0, os.SEEK_END) else _HEAD
            append_lines(file, head + _line(key, record))

    def rewrite(self, records: Mapping[str, Record]) -> None:
        """Only while no DAG is running."""
        make_folder(self.folder)
        write_whole(self._summary, [_HEAD, *(_line(*each) for each in records.items())])
        self._known, self._read = {}, 0


def _line(key: str, record: Record) -> bytes:
    return json.dumps([key, *record]).encode() + b"\n"
