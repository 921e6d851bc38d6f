"""Telling a part of the demo. Each claim is checked against the daemons."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from poolgate.errors import PoolgateError
from poolgate.testbed.testbed import Testbed


@dataclass
class Story:
    step: Callable[[str], AbstractContextManager[None]]
    say: Callable[[str], None]

    def poolgate(
        self, bed: Testbed, *arguments: str,
        status: int = 0, pool: str = "submit", user: str | None = None,
    ) -> str:  # fmt: skip
        done = bed.run(sys.executable, "-m", "poolgate", *arguments, pool=pool, user=user)
        self.say(f"$ poolgate {' '.join(arguments)}\n{done.stdout}")
        require(done.returncode == status and bool(done.stdout), done.stderr)
        return done.stdout


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise PoolgateError(f"the demo failed: {otherwise}")
