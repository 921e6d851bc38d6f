"""Read a schedd's history files, from where the last read ended.

Not through condor_history, whose memory grows with every job that it reads.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from poolgate.files import listed

Record = dict[bytes, bytes]  # values as written

_CHUNK_BYTES = 2 * 1024**2
_BANNER = b"\n*** "  # starts the line that ends a job


@dataclass
class Cursor:
    file: str = ""  # a hash of its first job, since rotation renames it
    offset: int = 0


def read_history(path: Path, names: Collection[str], cursor: Cursor) -> Iterator[Record]:
    """Oldest first, with just these attributes. Moves the cursor along."""
    wanted = re.compile(rb"\n(?:(%b) = (.*)|\*\*\* )" % "|".join(names).encode())
    rotated = f"{path.name}.[0-9]*T[0-9]*"
    with ExitStack() as stack:
        # The newest first: if it rotates meanwhile, we meet it twice and not never.
        opened = _open(stack, [path])
        files = _open(stack, listed(path.parent, rotated)) | opened
        order = list(files)
        # Once the cursor's file has rotated out, all that is left is new.
        for mark in order[order.index(cursor.file) if cursor.file in files else 0 :]:
            if mark != cursor.file:
                cursor.file, cursor.offset = mark, 0
            for text in _whole_jobs(files[mark], cursor):
                record: Record = {}
                for name, value in wanted.findall(text):
                    if name:
                        record[name] = value
                    else:
                        yield record
                        record = {}


def text_of(value: bytes) -> str | None:
    """None if it is not a string. In history, a backslash escapes nothing but a quote."""
    is_string = re.fullmatch(rb'"(?:[^"]|(?<=\\)")*"', value) if value.count(b'"') != 2 else True
    if not (is_string and value[:1] == value[-1:] == b'"'):
        return None
    return value[1:-1].replace(b'\\"', b'"').decode(errors="replace")


def _open(stack: ExitStack, paths: list[Path]) -> dict[str, BinaryIO]:
    files: dict[str, BinaryIO] = {}
    for path in paths:
        with suppress(FileNotFoundError):
            file = stack.enter_context(path.open("rb"))
            if text := next(_whole_jobs(file, Cursor()), None):
                files[sha256(text.partition(_BANNER)[0]).hexdigest()] = file
    return files


def _whole_jobs(file: BinaryIO, cursor: Cursor) -> Iterator[bytes]:
    """Each text starts with a line break. The schedd may be half-way through the last job."""
    file.seek(cursor.offset)
    text = b"\n"
    while chunk := file.read(_CHUNK_BYTES):
        text += chunk
        banner = text.rfind(_BANNER, 0, text.rfind(b"\n"))
        if banner >= 0:
            end = text.index(b"\n", banner + 1)
            cursor.offset += end
            yield text[:end]
            text = text[end:]
