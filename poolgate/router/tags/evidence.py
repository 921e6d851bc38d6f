"""What a workflow's finished jobs say about it."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from poolgate.policy.network import Tag

EFFICIENT = 0.8
# A gap in efficiency counts from this share of the better figure, and from this much.
RELATIVE_GAP, ABSOLUTE_GAP = 0.25, 0.03
NO_GAP = 0.1
STANDARD_ERRORS = 3


@dataclass
class Sums:
    """Over jobs. The last six are over those whose ads have a network counter."""

    jobs: int = 0
    efficiency: float = 0
    efficiency_squared: float = 0
    counted: int = 0
    heavy: int = 0
    x: float = 0  # MB/s a core
    y: float = 0  # efficiency
    xx: float = 0
    yy: float = 0
    xy: float = 0

    @property
    def mean(self) -> float:
        return self.efficiency / self.jobs

    @property
    def variance_of_mean(self) -> float:
        return max(0, self.efficiency_squared / self.jobs - self.mean**2) / max(1, self.jobs - 1)

    @property
    def correlation(self) -> float | None:
        """Of throughput and efficiency."""
        n = self.counted
        spread_x, spread_y = n * self.xx - self.x**2, n * self.yy - self.y**2
        if n < 3 or spread_x <= 1e-9 * n * self.xx or spread_y <= 1e-9 * n * self.yy:
            return None
        return (n * self.xy - self.x * self.y) / math.sqrt(spread_x * spread_y)


def added(sums: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*map(astuple, sums), strict=True)))


@dataclass(frozen=True)
class Condition:
    link: str  # "" where there is no limited link
    is_starved: bool  # the link's I/O jobs were short of data for most of the run

    def __str__(self) -> str:
        return f"{self.link}{' when starved' * self.is_starved}" or "no limited link"

    def may_be_tighter_than(self, other: Condition) -> bool:
        return bool(self.link) and self != other and self.is_starved >= other.is_starved


def judge(by_condition: dict[Condition, Sums], min_jobs: int) -> tuple[Tag, str]:
    """The tag, and why."""
    total = added(by_condition.values())
    if total.jobs < min_jobs:
        return "unknown", f"only {total.jobs} job(s) ran long enough"
    if total.counted >= min_jobs:
        reason = f"{total.heavy} of {total.counted} jobs read much from the network"
        return "io" if 2 * total.heavy > total.counted else "cpu", reason
    known = {each: sums for each, sums in by_condition.items() if sums.jobs >= min_jobs}
    pairs = [(a, b) for a in known for b in known if a.may_be_tighter_than(b)]

    def compared(tight: Condition, loose: Condition) -> str:
        return f"efficiency {known[tight].mean:.2f} on {tight}, {known[loose].mean:.2f} on {loose}"

    for tight, loose in pairs:
        gap, error = _gap(known[tight], known[loose])
        if gap >= max(RELATIVE_GAP * known[loose].mean, ABSOLUTE_GAP, error):
            return "io", compared(tight, loose)
    # Only a link that starved others shows that a workflow does without it.
    for tight, sums in known.items():
        if tight.is_starved and sums.mean >= EFFICIENT:
            return "cpu", f"efficiency {sums.mean:.2f} on {tight}"
    for tight, loose in pairs:
        gap, error = _gap(known[tight], known[loose])
        is_awake = known[loose].mean >= ABSOLUTE_GAP / RELATIVE_GAP
        is_contrast = tight.is_starved and not loose.is_starved
        if is_awake and is_contrast and gap + error <= NO_GAP * known[loose].mean:
            return "cpu", compared(tight, loose)
    if total.mean >= EFFICIENT:
        return "unknown", "efficient, but not yet tried on a starved link"
    return "unknown", "inefficient, but no gap shows that a link is the cause"


def _gap(worse: Sums, better: Sums) -> tuple[float, float]:
    error = math.sqrt(worse.variance_of_mean + better.variance_of_mean)
    return better.mean - worse.mean, STANDARD_ERRORS * error
