"""What another controller asks of an entry: STATE/frontend/demand/ENTRY.json."""

import time
from pathlib import Path

from poolgate.files import read_state, write_state

LIFETIME = 3600  # so that pilots stop coming if that controller has died


def read_demand(frontend_folder: Path, entry: str) -> float:
    """In cores."""
    stored = read_state(
        frontend_folder / "demand" / f"{entry}.json",
        lambda stored: (float(stored["cores"]), float(stored["at"])),
    )
    return stored[0] if stored and time.time() < stored[1] + LIFETIME else 0


def write_demand(frontend_folder: Path, entry: str, cores: float) -> None:
    write_state(frontend_folder / "demand" / f"{entry}.json", {"cores": cores, "at": time.time()})
