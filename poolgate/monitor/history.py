"""A day of figures for the page's plots: STATE/monitor/history.json."""

from dataclasses import dataclass, field
from pathlib import Path

from poolgate.files import read_state, write_state
from poolgate.monitor.report import PHASES, Report

KEEP_SECONDS, MAX_POINTS = 86400, 720
Point = tuple[int, dict[str, float]]  # a time, and what was known then


@dataclass
class History:
    path: Path
    points: list[Point] = field(default_factory=list)

    def load(self) -> None:
        self.points = read_state(self.path, lambda d: [(t, dict(v)) for t, v in d["points"]]) or []

    def add(self, report: Report) -> None:
        points = [p for p in self.points if p[0] > report.time - KEEP_SECONDS]
        if len(points) >= MAX_POINTS:  # the closest pair loses one, so the spacing evens out
            del points[
                min(range(1, len(points) - 1), key=lambda i: points[i + 1][0] - points[i - 1][0])
            ]
        self.points = [*points, (int(report.time), _figures(report))]

    def save(self) -> None:
        write_state(self.path, {"points": self.points})


def _figures(report: Report) -> dict[str, float]:
    found: dict[str, float | None] = {}
    if report.pilots is not None:
        every = report.pilots.values()
        found = {phase: sum(each.phases[phase] for each in every) for phase in PHASES}
        if claimed := sum(each.claimed_cores for each in every):
            found["efficiency"] = round(100 * sum(each.used_cores for each in every) / claimed, 1)
    if report.routes and (jobs := [r.jobs for r in report.routes.values() if r.jobs]):
        found |= {f"routed {k}": sum(getattr(j, k) for j in jobs) for k in ("running", "idle")}
    for name, link in report.links.items():
        found |= {f"link {name} limit": link.limit, f"link {name} running": link.running}
    return {name: value for name, value in found.items() if value is not None}
