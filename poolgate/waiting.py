"""Wait on a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from poolgate.errors import PoolgateError

T = TypeVar("T")


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = 120) -> T:
    """Return the first true value of `condition`. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise PoolgateError(f"gave up after {seconds:g} s of waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)
    return value
