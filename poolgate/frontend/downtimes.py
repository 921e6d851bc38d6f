"""Times when an entry or a site gets no pilots: STATE/frontend/downtimes.json."""

import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass

from poolgate.errors import UsageError
from poolgate.files import locked, read_state, write_state
from poolgate.frontend.lanes import Lane
from poolgate.policy.schema import Policy
from poolgate.policy.section import suggest

_FILE = "frontend/downtimes.json"


@dataclass
class Downtime:
    name: str  # of an entry or a site
    start: float
    end: float | None
    reason: str
    drain_by: int = 0  # if its pilots must leave: when they hand back the jobs that are left

    @property
    def described(self) -> str:
        return f"(drain) {self.reason}" if self.drain_by else self.reason

    def covers(self, lane: Lane) -> bool:
        return self.start <= time.time() and self.name in (lane.entry_name, lane.entry.site)


def read_downtimes(policy: Policy) -> list[Downtime]:
    """Those that are on, or to come."""
    path = policy.state_dir / _FILE
    found = read_state(path, lambda data: [Downtime(**each) for each in data["downtimes"]]) or []
    return [each for each in found if each.end is None or each.end > time.time()]


def change_downtimes(
    policy: Policy, name: str, new: Downtime | None, dry_run: bool, only_drains: bool = False
) -> list[Downtime]:
    """Add one or, with None, end all of that name's."""
    with nullcontext() if dry_run else locked(policy.state_dir):
        found = read_downtimes(policy)
        names = {
            *policy.entries,
            *(e.site for e in policy.entries.values()),
            *(d.name for d in found),
        }
        if name not in names:
            raise UsageError(f"no entry or site {name!r}; {suggest(name, sorted(names))}")
        kept = [each for each in found if each.name != name or (only_drains and not each.drain_by)]
        found = [*found, new] if new else kept
        if not dry_run:
            write_state(policy.state_dir / _FILE, {"downtimes": list(map(asdict, found))})
    return found
