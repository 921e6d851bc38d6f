"""A report for Prometheus. What is unknown is left out."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from poolgate.monitor.report import AREAS, LEVELS, Jobs, Report

# By name, after "poolgate_": the labels, and the help.
METRICS = {
    "collected_timestamp_seconds": ((), "When these figures were collected."),
    "problems": (("level", "area"), "The problems that `poolgate status` names."),
    "daemon_up": (("daemon",), "Whether the daemon answers."),
    "schedd_jobs": (("schedd", "state"), "Its jobs, without routed copies."),
    "list_members": (("list",), "The size of the stored list."),
    "list_confirmed_timestamp_seconds": (("list",), "When its source last vouched for it."),
    "list_changed_timestamp_seconds": (("list",), "When it last changed."),
    "list_expiry_timestamp_seconds": (("list",), "When it stops admitting, with no refresh."),
    "list_failing": (("list",), "Whether its last refresh failed."),
    "route_jobs": (("route", "site", "state"), "Routed copies."),
    "route_at_limit": (("route",), "Whether max_jobs or max_idle_jobs is reached."),
    "route_on": (("route",), "Whether the route is switched on."),
    "route_reachable": (("route",), "Whether its far end answers."),
    "frontend_cycle_timestamp_seconds": ((), "When the slowest frontend last ended a cycle."),
    "entry_state": (("entry", "site", "state"), "1, for the state that the entry is in."),
    "entry_limit": (("entry", "limit"), "1, for the limit that bit in the last cycle."),
    "entry_pilots": (("entry", "kind"), "Pilots present, waiting, wanted and granted."),
    "pilots": (("entry", "phase"), "Pilots that have joined the pool."),
    "pilot_cores": (("entry", "kind"), "Their cores: total, claimed, used and background."),
    "entry_speed": (("entry", "statistic"), "Its pilots' benchmark scores."),
    "entry_cost": (("entry",), "The price of an hour of one unit of that score."),
    "slots": (("state",), "The pool's slots."),
    "group_cores": (("group",), "Claimed cores, for the 50 largest accounting groups."),
    "link_io_jobs": (("link", "kind"), "I/O jobs: the limit, running and waiting."),
    "link_efficiency": (("link",), "The CPU efficiency of its I/O jobs."),
    "overflow_pilots": (("institution", "state"), "Pilots at this gateway."),
    "overflow_limit": (("institution", "state"), "How many it may have."),
    "credential_expiry_timestamp_seconds": (("credential",), "When it expires."),
}
Sample = tuple[str, list[str], float | None]


class _Metrics(Collector):
    def __init__(self, report: Report) -> None:
        self._report = report

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"poolgate_{name}", text, labels=labels)
            for name, (labels, text) in METRICS.items()
        }
        for name, labels, value in _samples(self._report):
            if value is not None:
                families[name].add_metric(labels, value)
        return families.values()


def render_metrics(report: Report) -> bytes:
    return generate_latest(_Metrics(report))


def _samples(report: Report) -> Iterator[Sample]:
    yield "collected_timestamp_seconds", [], report.time
    yield "frontend_cycle_timestamp_seconds", [], report.last_cycle
    found = [[problem.level, problem.area] for problem in report.problems]
    for labels in ([level, area] for level in LEVELS[1:] for area in AREAS):
        yield "problems", labels, found.count(labels)
    yield from _each("daemon_up", [], report.daemons)
    yield from _each("slots", [], report.slots)
    yield from _each("group_cores", [], report.cores_by_group)
    yield from _each("credential_expiry_timestamp_seconds", [], report.credentials)
    for name, jobs in report.schedds.items():
        yield from _jobs("schedd_jobs", [name], jobs)
    for name, state in report.lists.items():
        yield "list_members", [name], state.members
        yield "list_confirmed_timestamp_seconds", [name], state.confirmed
        yield "list_changed_timestamp_seconds", [name], state.changed
        yield "list_expiry_timestamp_seconds", [name], state.expires
        yield "list_failing", [name], bool(state.error)
    for name, route in report.routes.items():
        yield from _jobs("route_jobs", [name, route.site], route.jobs)
        yield "route_at_limit", [name], None if route.at_limit is None else bool(route.at_limit)
        yield "route_on", [name], route.is_on
        yield "route_reachable", [name], route.is_reachable
    for name, entry in report.entries.items():
        yield "entry_state", [name, entry.site, entry.state], 1
        yield "entry_limit", [name, entry.limit or ""], 1 if entry.limit else None
        for kind in ("present", "waiting", "wanted", "granted"):
            yield "entry_pilots", [name, kind], getattr(entry, kind)
    for name, pilots in (report.pilots or {}).items():
        yield from _each("pilots", [name], pilots.phases)
        yield "pilot_cores", [name, "total"], pilots.cores
        for kind in ("claimed", "used", "background"):
            yield "pilot_cores", [name, kind], getattr(pilots, f"{kind}_cores")
        if speed := pilots.speed:
            yield "entry_cost", [name], speed.cost
            for statistic in ("mean", "deviation", "lowest", "highest"):
                yield "entry_speed", [name, statistic], getattr(speed, statistic)
    for name, link in report.links.items():
        yield "link_efficiency", [name], link.efficiency
        for kind in ("limit", "running", "waiting"):
            yield "link_io_jobs", [name, kind], getattr(link, kind)
    for name, institution in report.institutions.items():
        yield from _jobs("overflow_pilots", [name], institution.jobs)
        yield "overflow_limit", [name, "running"], institution.max_running
        yield "overflow_limit", [name, "idle"], institution.max_idle


def _each(metric: str, labels: list[str], values: Mapping[str, float] | None) -> Iterator[Sample]:
    return ((metric, [*labels, name], value) for name, value in (values or {}).items())


def _jobs(metric: str, labels: list[str], jobs: Jobs | None) -> Iterator[Sample]:
    return _each(metric, labels, vars(jobs) if jobs else None)
