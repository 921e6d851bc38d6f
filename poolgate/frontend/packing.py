"""Pack jobs into pilots by cores, memory and GPUs. Pilots with the same room left move as one."""

from collections import defaultdict

from poolgate.frontend.snapshot import Size

Rooms = dict[Size, int]  # room left -> how many pilots have it


def copies_that_fit(job: Size, room: Size) -> int:
    most = min(room[0] // job[0], room[1] // job[1])
    return min(most, room[2] // job[2]) if job[2] else most


class Bins:
    """Pilots or slots with room left, by column: the entry or slot that a job's mask names."""

    def __init__(self) -> None:
        self.rooms: dict[int, Rooms] = defaultdict(dict)
        self._nonempty = 0
        self._too_small: dict[Size, int] = {}  # job size -> columns known to have no room for it

    def add(self, column: int, room: Size, count: int) -> None:
        if count and room[0] and room[1]:
            rooms = self.rooms[column]
            if room not in rooms:
                rooms[room] = 0
                self._nonempty |= 1 << column
                for size, mask in self._too_small.items():
                    if mask >> column & 1 and size[0] <= room[0] and size[1] <= room[1]:
                        self._too_small[size] = mask ^ 1 << column
            rooms[room] += count

    def fill(
        self, column: int, room: Size, available: int, job: Size, count: int
    ) -> tuple[int, int]:
        """Put jobs in up to `available` bins that have `room`; the jobs placed, and bins used."""
        each = copies_that_fit(job, room)
        full = min(available, count // each)
        rest = count - full * each if full < available else 0
        for jobs, bins in ((each, full), (rest, bool(rest))):
            left = room[0] - jobs * job[0], room[1] - jobs * job[1], room[2] - jobs * job[2]
            self.add(column, left, bins)
        return full * each + rest, full + bool(rest)

    def place(self, job: Size, count: int, mask: int) -> list[tuple[int, int]]:
        """Into the room that there is; each column used, and how many jobs it took."""
        placed = []
        mask &= self._nonempty & ~self._too_small.setdefault(job, 0)
        cpus, memory, gpus = job
        while mask and count:
            bit = mask & -mask
            mask ^= bit
            rooms = self.rooms[column := bit.bit_length() - 1]
            before = count
            for room in sorted(
                r for r in rooms if r[0] >= cpus and r[1] >= memory and r[2] >= gpus
            ):
                available = rooms.pop(room)
                jobs, used = self.fill(column, room, available, job, count)
                self.add(column, room, available - used)
                if not (count := count - jobs):
                    break
            else:
                self._too_small[job] |= bit
            if not rooms:
                self._nonempty &= ~bit
            if count < before:
                placed.append((column, before - count))
        return placed
