"""Wait on a condition, with a deadline."""

import time
from collections.abc import Callable

from poolgate.errors import PoolgateError


def wait_for[T](what: str, condition: Callable[[], T | None], seconds: float = 120) -> T:
    """Return the first true value of `condition`. `what` completes "waiting for ..."."""
    started, pause = time.monotonic(), 0.02
    while not (value := condition()):
        if (waited := time.monotonic() - started) > seconds:
            raise PoolgateError(f"gave up after {seconds:g} s of waiting for {what}")
        time.sleep(max(pause, min(waited / 8, 1.5)))  # most conditions run a tool
        pause = min(pause * 1.5, 0.4)
    return value
