"""Files of JSON lines for a log shipper."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from poolgate.text.lines import append_lines

FORMAT_VERSION = 1
MAX_BYTES, OLD_FILES = 20 * 1024**2, 4


def append(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """A full file is renamed, never cut, so that a shipper can finish it."""
    head = {"@timestamp": time.strftime("%FT%TZ", time.gmtime()), "format": FORMAT_VERSION}
    text = "".join(json.dumps({**head, **record}) + "\n" for record in records)
    if not text:
        return
    if path.exists() and path.stat().st_size > MAX_BYTES:
        names = [path, *(Path(f"{path}.{number + 1}") for number in range(OLD_FILES))]
        for number in reversed(range(OLD_FILES)):
            if names[number].exists():
                names[number].replace(names[number + 1])
    # The folder may be one that others can write to.
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    with open(descriptor, "ab+") as file:
        append_lines(file, text.encode())
