"""The geometry of the page's flow diagram and plots. The template draws them."""

import math
from collections import Counter
from dataclasses import dataclass, field

from poolgate.campaigns.progress import Progress
from poolgate.frontend.lanes import PRIORITY_SUFFIX
from poolgate.monitor.history import Point
from poolgate.monitor.report import PHASES, Report

ROW, MAX_PATHS = 56, 12


@dataclass
class Node:
    name: str
    text: str
    is_bad: bool = False


@dataclass
class Edge:
    start: float  # in pixels from the top
    end: float
    width: float  # 0 if nothing flows


@dataclass
class Flow:
    columns: list[list[Node]]  # schedds, routes and entries, sites
    edges: list[list[Edge]]
    height: int
    left_out: int


@dataclass
class _Path:
    node: Node
    site: str
    running: dict[str, int] | None  # by schedd


def flow(report: Report) -> Flow | None:
    paths = sorted(
        _paths(report), key=lambda p: (not p.node.is_bad, -sum((p.running or {}).values()))
    )
    if not paths:
        return None
    at_sites: Counter[str] = Counter()
    for path in paths:
        at_sites[path.site] += sum((path.running or {}).values())
    unknown = {path.site for path in paths if path.running is None}
    shown = sorted(paths[:MAX_PATHS], key=lambda path: (path.site, path.node.name))
    sites = list(dict.fromkeys(path.site for path in shown))
    senders = [schedd for path in shown for schedd in path.running or ()]
    schedds = list(dict.fromkeys([*report.schedds, *senders]))[:MAX_PATHS]
    height = ROW * max(len(shown), len(schedds))
    most = max(1, *at_sites.values())

    def edge(start: int, starts: int, end: int, ends: int, jobs: int) -> Edge:
        width = jobs and 2 + 18 * jobs / most
        return Edge((start + 0.5) * height / starts, (end + 0.5) * height / ends, width)

    into = [
        edge(schedds.index(schedd), len(schedds), row, len(shown), jobs)
        for row, path in enumerate(shown)
        for schedd, jobs in (path.running or dict.fromkeys(schedds[:1], 0)).items()
        if schedd in schedds
    ]
    onward = [
        edge(row, len(shown), sites.index(p.site), len(sites), sum((p.running or {}).values()))
        for row, p in enumerate(shown)
    ]
    columns = [
        [_schedd(report, name) for name in schedds],
        [path.node for path in shown],
        [Node(s, "unknown" if s in unknown else f"{at_sites[s]} running") for s in sites],
    ]
    return Flow(columns, [into, onward], height, len(paths) - len(shown))


def _schedd(report: Report, name: str) -> Node:
    if jobs := report.schedds.get(name):
        return Node(name, f"{jobs.total} jobs")
    return Node(name, "unknown" * (name in report.schedds), name in report.schedds)


def _paths(report: Report) -> list[_Path]:
    bad = {problem.subject for problem in report.problems}
    paths = []
    for name, route in report.routes.items():
        text = f"{route.jobs.idle} idle" if route.jobs else "unknown"
        running = {s: jobs.running for s, jobs in route.by_schedd.items()} if route.jobs else None
        paths.append(
            _Path(Node(name, f"route, {text}", f"route {name}" in bad), route.site, running)
        )
    for name, entry in report.entries.items():
        if not name.endswith(PRIORITY_SUFFIX):
            pilots = (report.pilots or {}).get(name)
            text = f"{sum(pilots.phases.values())} pilot(s)" if pilots else "pilots unknown"
            node = Node(name, text, bool({f"entry {name}", f"entry {name}{PRIORITY_SUFFIX}"} & bad))
            paths.append(_Path(node, entry.site, pilots.jobs_by_schedd if pilots else None))
    return paths


def step_columns(steps: Progress) -> list[list[str]]:
    """Each step stands to the right of all that it comes after."""
    depths: dict[str, int] = {}
    for name, step in steps.items():
        depths[name] = max((depths.get(other, -1) + 1 for other in step["after"]), default=0)
    return [[n for n in steps if depths[n] == depth] for depth in sorted(set(depths.values()))]


@dataclass
class Line:
    name: str
    last: float | None
    runs: list[str]  # SVG points in a box of 100 by 100. A gap is where it was unknown.


@dataclass
class Plot:
    title: str
    top: float
    unit: str = ""
    lines: list[Line] = field(default_factory=list)


def plots(report: Report, points: list[Point], gap: float) -> list[Plot]:
    """Points that are further than `gap` apart are not joined."""
    wanted = {
        "Pilots": {phase: phase for phase in PHASES},
        "CPU efficiency": {"of claimed cores": "efficiency"},
        "Routed jobs": {kind: f"routed {kind}" for kind in ("running", "idle")},
    }
    for link in report.links:
        wanted[f"Link {link}"] = {"I/O jobs": f"link {link} running", "limit": f"link {link} limit"}
    found = []
    for title, keys in wanted.items():
        if values := [known[key] for _, known in points for key in keys.values() if key in known]:
            is_share = title == "CPU efficiency"
            plot = Plot(title, 100 if is_share else _round_up(max(values)), "%" * is_share)
            plot.lines = [_line(name, key, points, plot.top, gap) for name, key in keys.items()]
            found.append(plot)
    return found


def _round_up(value: float) -> float:
    scale = 10 ** math.floor(math.log10(max(value, 1)))
    return float(next(step * scale for step in (1, 2, 4, 6, 8, 10) if step * scale >= value))


def _line(name: str, key: str, points: list[Point], top: float, gap: float) -> Line:
    first, length = points[0][0], max(points[-1][0] - points[0][0], 1)
    runs: list[list[str]] = []
    last = -math.inf
    for moment, known in points:
        if key in known:
            point = f"{100 * (moment - first) / length:.2f},{100 - 100 * known[key] / top:.1f}"
            if moment - last > gap:
                runs.append([point])  # twice, so that a lone one shows as a dot
            runs[-1].append(point)
        last = moment if key in known else -math.inf
    return Line(name, points[-1][1].get(key), [" ".join(run) for run in runs])
