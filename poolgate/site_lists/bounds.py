"""Bounds on reading a source: neither its size nor a hang may stop a refresh."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from poolgate.site_lists.listing import SourceError


def too_large(max_size: int) -> SourceError:
    return SourceError(f"it is larger than max_size ({max_size} bytes)")


def read_file(path: Path, max_size: int) -> bytes:
    """In pieces, as read(max_size) would take that much memory, and a pipe has no size."""
    with path.open("rb") as file:
        if path.stat().st_size > max_size:
            raise too_large(max_size)
        pieces, size = [], 0
        while piece := file.read(2**20):
            pieces.append(piece)
            if (size := size + len(piece)) > max_size:
                raise too_large(max_size)
    return b"".join(pieces)


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not keep the process alive when it hangs."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within[T](seconds: int, work: Callable[[], T]) -> T:
    """Socket time-outs do not stop a server that trickles, nor a mount that hangs."""
    try:
        return in_background(work).result(seconds)
    except TimeoutError:
        raise SourceError(f"no whole answer within the timeout of {seconds} s") from None
