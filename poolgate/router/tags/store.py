"""The evidence, STATE/tags/evidence.sqlite, and the tags learnt from it, STATE/tags/learnt.json.

There may be a workflow for every job, so the evidence is never all in memory.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from itertools import groupby
from pathlib import Path

from poolgate.condor.history import Cursor
from poolgate.errors import PoolgateError
from poolgate.files import STATE_FORMAT, exists, make_folder, read_state, write_state
from poolgate.router.tags.evidence import Condition, Sums

Key = tuple[str, int, str, bool]  # workflow, day, link, and whether it was starved
_SUMS = [each.name for each in fields(Sums)]
_KEY = "workflow, day, link, starved"
_SCHEMA = f"""
CREATE TABLE runs ({_KEY}, {", ".join(_SUMS)}, PRIMARY KEY ({_KEY})) WITHOUT ROWID;
CREATE TABLE cursor (file, offset);
INSERT INTO cursor VALUES ('', 0);
PRAGMA user_version = {STATE_FORMAT};
"""


def read_learnt(state_dir: Path) -> dict[str, str]:
    """By workflow; those that are unknown are left out."""
    return read_state(state_dir / "tags/learnt.json", lambda stored: dict(stored["tags"])) or {}


def write_learnt(state_dir: Path, tags: Mapping[str, str]) -> None:
    write_state(state_dir / "tags/learnt.json", {"tags": tags})


class Evidence:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @property
    def cursor(self) -> Cursor:
        return Cursor(*self._database.execute("SELECT file, offset FROM cursor").fetchone())

    def commit(self, cursor: Cursor) -> None:
        """With all that was added, so that no job counts twice."""
        self._database.execute("UPDATE cursor SET file = :file, offset = :offset", vars(cursor))
        self._database.commit()

    def add(self, sums: Mapping[Key, Sums]) -> None:
        self._database.executemany(
            f"INSERT INTO runs VALUES ({', '.join('?' * (4 + len(_SUMS)))}) ON CONFLICT ({_KEY}) "
            f"DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in _SUMS)}",
            ((*key, *vars(sums[key]).values()) for key in sorted(sums)),
        )

    def forget_before(self, day: int) -> None:
        self._database.execute("DELETE FROM runs WHERE day < ?", [day])

    def workflows(
        self, min_jobs: int, containing: str = ""
    ) -> Iterator[tuple[str, dict[Condition, Sums]]]:
        rows = self._database.execute(
            f"SELECT workflow, link, starved, {', '.join(f'sum({name})' for name in _SUMS)} "
            "FROM runs WHERE workflow IN (SELECT workflow FROM runs WHERE instr(workflow, ?) "
            "GROUP BY workflow HAVING sum(jobs) >= ?) GROUP BY workflow, link, starved "
            "ORDER BY workflow",
            [containing, min_jobs],
        )
        for workflow, group in groupby(rows, key=lambda row: row[0]):
            yield workflow, {Condition(row[1], bool(row[2])): Sums(*row[3:]) for row in group}


@contextmanager
def open_evidence(state_dir: Path, create: bool) -> Iterator[Evidence]:
    """What is not committed is dropped."""
    path = state_dir / "tags/evidence.sqlite"
    if create and not path.exists():
        make_folder(path.parent)
        path.touch()
        path.chmod(0o644)
    try:
        with closing(sqlite3.connect(path if exists(path) else ":memory:", timeout=60)) as database:
            if not (version := database.execute("PRAGMA user_version").fetchone()[0]):
                database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            elif version != STATE_FORMAT:
                raise PoolgateError(f"{path} has format {version}; upgrade poolgate")
            yield Evidence(database)
    except sqlite3.Error as error:
        raise PoolgateError(f"{path}: {error}. If it is damaged, delete it") from None
