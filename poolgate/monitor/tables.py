"""A report as tables of text, for the terminal and for the page."""

from collections.abc import Iterator
from dataclasses import dataclass

from poolgate.monitor.report import PHASES, Jobs, Report

UNKNOWN = "unknown"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def tables(report: Report) -> list[Table]:
    return [
        Table(title, header, [[UNKNOWN if c is None else str(c) for c in row] for row in rows])
        for title, header, rows in _tables(report)
        if rows
    ]


def _tables(report: Report) -> Iterator[tuple[str, list[str], list[list[object]]]]:
    def when(moment: float | None) -> str:
        if moment is None:
            return "never"
        ago = report.time - moment
        return f"{span(ago)} ago" if ago > -1 else f"in {span(-ago)}"

    counts = ["idle", "running", "held"]
    yield "Schedds", ["schedd", *counts], [[n, *_jobs(each)] for n, each in report.schedds.items()]
    yield (
        "Lists",
        ["list", "members", "confirmed", "changed", "last error"],
        [
            [name, each.members, when(each.confirmed), when(each.changed), each.error or ""]
            for name, each in report.lists.items()
        ],
    )
    rows: list[list[object]] = []
    for name, route in report.routes.items():
        states = {"unreachable": route.is_reachable is False, "off": route.is_on is False}
        states |= {f"at {limit}": True for limit in route.at_limit or ()}
        state = ", ".join(filter(states.get, states)) or ("ok" if route.jobs else None)
        rows.append([name, route.site, *_jobs(route.jobs), state])
    yield "Routes", ["route", "site", *counts, "state"], rows
    yield (
        "Entries",
        ["entry", "pilots", "waiting", "wanted", "granted", "limit", "state"],
        [
            [
                *(name, e.present, e.waiting, e.wanted, e.granted, e.limit or ""),
                ": ".join(filter(None, [e.state, e.detail])),
            ]
            for name, e in report.entries.items()
        ],
    )
    header = ["pilots of", *PHASES, "cores", "claimed", "efficiency", "background"]
    if report.pilots is None and report.daemons.get("collector") is False:
        yield "Pilots", header, [["any entry", *[None] * 7]]
    pilots = (report.pilots or {}).items()
    yield (
        "Pilots",
        header,
        [
            [
                n,
                *p.phases.values(),
                p.cores,
                p.claimed_cores,
                _share(p.efficiency),
                p.background_cores,
            ]
            for n, p in pilots
        ],
    )
    yield (
        "CPU speed",
        ["speed of", "pilots", "mean", "spread", "range", "cost of a unit"],
        [
            [
                *(name, s.pilots, f"{s.mean:.5g}", f"{s.deviation / s.mean:.0%}"),
                *(f"{s.lowest:.5g}-{s.highest:.5g}", f"{s.cost:.3g} an hour" if s.cost else ""),
            ]
            for name, each in pilots
            if (s := each.speed)
        ],
    )
    yield (
        "Links",
        ["link", "limit", "I/O jobs", "waiting", "efficiency"],
        [[n, k.limit, k.running, k.waiting, _share(k.efficiency)] for n, k in report.links.items()],
    )
    yield (
        "Overflow",
        ["institution", *counts, "max running", "max idle"],
        [[n, *_jobs(i.jobs), i.max_running, i.max_idle] for n, i in report.institutions.items()],
    )
    groups = (report.cores_by_group or {}).items()
    yield "Accounting groups", ["group", "cores"], [[name, cores] for name, cores in groups]
    expiries = report.credentials.items()
    yield "Credentials", ["credential", "expires"], [[name, when(end)] for name, end in expiries]


def _jobs(jobs: Jobs | None) -> list[int | None]:
    return [jobs.idle, jobs.running, jobs.held] if jobs else [None] * 3


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
