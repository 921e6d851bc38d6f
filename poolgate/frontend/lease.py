"""One frontend to an entry: by a lock on this host, and by an ad in the collector across hosts."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poolgate.errors import PoolgateError
from poolgate.files import is_locked, make_folder
from poolgate.frontend.setup import Setup
from poolgate.waiting import wait_for

AD_TYPE = "PoolgateFrontend"


@contextmanager
def only_frontend(folder: Path, seconds: int, name: str = "frontend") -> Iterator[int]:
    """Yields the lock's descriptor. Commands inherit it, so if we are killed, the next frontend
    waits for a submission that is still under way, and then sees its pilots."""
    make_folder(folder)
    descriptor = os.open(folder / "running", os.O_CREAT | os.O_RDWR, 0o600)

    def take() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if pid := running_pid(folder):
                raise PoolgateError(f"another {name} is running here, as process {pid}") from None
            return False
        return True

    try:
        wait_for(f"the last {name}'s commands to end", take, seconds)
        os.pwrite(descriptor, f"{os.getpid():<19}\n".encode(), 0)
        yield descriptor
    finally:
        os.close(descriptor)


def running_pid(folder: Path) -> int | None:
    """Of the process that is inside only_frontend()."""
    holder = is_locked(lock := folder / "running") and lock.read_text().strip()
    return int(holder) if holder and Path("/proc", holder).exists() else None


def claim_entries(setup: Setup) -> None:
    """Say which entries we serve. Others look only after saying the same, so one sees the other."""
    frontend, memory = setup.frontend, setup.memory
    lifetime = 3 * frontend.interval + 5 * frontend.timeout
    ad: dict[str, str | int] = {
        "MyType": AD_TYPE,
        "Name": memory.tag,
        "Since": memory.since,
        "Entries": ",".join(frontend.entries),
        "ClassAdLifetime": lifetime,
    }
    setup.pool.advertise([ad])


def ceded_entries(setup: Setup, has_claimed: bool) -> dict[str, str]:
    """Entries that an older frontend serves, and where it runs."""
    is_live = "time() < LastHeardFrom + ClassAdLifetime"
    memory = setup.memory
    ads = setup.pool.ads(f"-subsystem {AD_TYPE}", is_live, "Name", "Machine", "Since", "Entries")
    if has_claimed and not any(ad["name"] == memory.tag for ad in ads):
        raise PoolgateError(
            "the collector has not taken the frontend's own ad, which keeps two frontends apart; "
            "this host needs the DAEMON permission there"
        )
    return {
        entry: f"served from {ad.get('machine')}"
        for ad in ads
        if (float(ad["since"]), str(ad["name"])) < (memory.since, memory.tag)
        for entry in str(ad["entries"]).split(",")
    }
