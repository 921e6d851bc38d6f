"""Share a link's limit among users, and each user's share among their pilots."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from zlib import crc32

Owner = str | None  # a user; None for the jobs of shared pilots


@dataclass(frozen=True)
class OnLink:
    name: str
    owner: Owner
    io_jobs: int
    room: int  # how many of the idle I/O jobs it could start now
    is_open: bool = True  # whether any of them could ever run on it


@dataclass
class Shares:
    passes: dict[Owner, int] = field(default_factory=dict)  # idle jobs that may start
    allowed: dict[str, int] = field(default_factory=dict)  # by pilot, with those that it runs
    reserved: int = 0  # passes that no pilot has room for, while another owner could use them


def share(limit: int, pilots: Sequence[OnLink], idle: Mapping[Owner, int], turn: int) -> Shares:
    """The order holds for one `turn`, so that a grant stays long enough to be used."""

    def lot(name: Owner) -> int:
        return crc32(f"{name} {turn}".encode()) * (2 * turn + 1) % 65521

    running: Counter[Owner] = Counter()
    by_owner: dict[Owner, list[OnLink]] = defaultdict(list)
    for pilot in pilots:
        running[pilot.owner] += pilot.io_jobs
        by_owner[pilot.owner] += [pilot] * pilot.is_open
    spare, shares = limit - running.total(), Shares()
    wanted = running + Counter(idle)
    fair = _fair_shares(limit, {owner: wanted[owner] for owner in sorted(wanted, key=lot)})
    unplaced = 0
    for owner, due in fair.items() if spare >= 0 else ():
        if running[owner] > due:  # closed, so that the jobs that end make room for others
            continue
        left = shares.passes[owner] = min(due - running[owner], spare)
        spare -= left
        theirs = sorted(by_owner[owner], key=lambda pilot: lot(pilot.name))
        for pilot in theirs:
            left -= (extra := min(left, pilot.room))
            shares.allowed[pilot.name] = pilot.io_jobs + extra
        unplaced += left
        # A core that CPU jobs hold is free for a moment only, so the grant must be there first.
        for pilot in theirs[:left]:
            shares.allowed[pilot.name] += 1
    if any(running[owner] and idle.get(owner) and not shares.passes.get(owner) for owner in fair):
        shares.reserved = unplaced
    return shares


def _fair_shares(limit: int, wanted: Mapping[Owner, int]) -> dict[Owner, int]:
    """Even, but nobody gets more than they want. What does not divide goes to the last."""
    fair = {}
    for done, owner in enumerate(sorted(wanted, key=lambda each: min(wanted[each], limit))):
        fair[owner] = min(wanted[owner], limit // (len(wanted) - done))
        limit -= fair[owner]
    return fair
