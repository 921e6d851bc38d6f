"""Files that grow by lines."""

import os
from typing import BinaryIO


def append_lines(file: BinaryIO, lines: bytes) -> None:
    """To a file opened as "ab+", whose last line a crash or a full disk may have cut short."""
    size = os.fstat(file.fileno()).st_size
    is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
    file.write(b"\n" + lines if is_torn else lines)
