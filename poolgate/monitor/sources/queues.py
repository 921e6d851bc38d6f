"""The schedds' jobs, the routes' share of them, and whether the routes' far ends answer."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from poolgate.condor.guard import evaluate
from poolgate.monitor.report import Jobs, RouteState
from poolgate.monitor.sources.far_ends import fault_of
from poolgate.monitor.sources.look import Look
from poolgate.router import routes

_THREADS = 32
_STATUS: dict[object, str] = {1: "idle", 2: "running", 5: "held", 6: "running", 7: "running"}
_IS_LOST = "GridResourceUnavailableTime"
_GROUPED_BY = f"JobStatus,{routes.ROUTE},RoutedBy,{_IS_LOST}"


@dataclass
class _Queue:
    name: str
    knobs: dict[str, str]
    own: Jobs = field(default_factory=Jobs)
    routed: dict[str, Jobs] = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)  # routes whose jobs cannot reach the far end


def read(look: Look) -> None:
    policy, report = look.policy, look.report
    is_here = look.is_installed("schedd")
    others = [name for name in policy.monitor.schedds if not is_here or name != look.own_schedd()]
    schedds = [*[None] * is_here, *others]
    if not schedds:
        return
    report.routes = {name: RouteState(route.site) for name, route in policy.routes.items()}
    ends = {route.grid_resource for route in policy.routes.values() if route.grid_resource}
    with ThreadPoolExecutor(_THREADS) as threads:
        queues = threads.map(lambda schedd: _read_queue(look, schedd), schedds)
        faults = dict(threads.map(lambda end: (end, fault_of(look.host, *end.split()[1:])), ends))
        found = dict(queues)
    lost: set[str] = set()
    for schedd, queue in found.items():
        report.schedds[schedd] = queue.own if queue else None
        lost |= queue.lost if queue else set()
    for name, state in report.routes.items():
        state.by_schedd = {s: q.routed.get(name, Jobs()) for s, q in found.items() if q}
        if all(found.values()):
            counts = (vars(jobs).values() for jobs in state.by_schedd.values())
            state.jobs = Jobs(*map(sum, zip(*counts, strict=True)))
            _read_limits(look, name, state, [queue for queue in found.values() if queue])
        fault = faults.get(policy.routes[name].grid_resource or "")
        state.is_reachable = not fault
        if fault and not (state.is_on is False and state.jobs == Jobs()):
            report.note("critical", "routes", f"route {name}", fault)
        elif name in lost:  # only a warning, as a user can write what the jobs say
            report.note("warning", "routes", f"route {name}", "its jobs cannot reach the far end")
        if state.jobs and state.jobs.held:
            report.note("warning", "routes", f"route {name}", f"{state.jobs.held} job(s) are held")


def _read_queue(look: Look, schedd: str | None) -> tuple[str, _Queue | None]:
    name = schedd or look.own_schedd()
    if (knobs := look.live_knobs("schedd", schedd)) is None:
        return name, None

    def grouped() -> list[dict[str, object]]:
        options = look.pool.reach([schedd])[schedd] if schedd else []
        query = ("condor_q", "-allusers", *options, "-group-by", "-attributes", _GROUPED_BY)
        return list(map(dict, look.host.ads(*query)))

    if (groups := look.ask(f"schedd {schedd}" if schedd else "schedd", grouped)) is None:
        return name, None
    queue = _Queue(name, knobs)
    for group in groups:
        route, kind = group.get(routes.ROUTE.lower()), _STATUS.get(group.get("jobstatus"))
        if route not in look.policy.routes or "routedby" not in group:
            route = None
        if kind:
            jobs = queue.routed.setdefault(str(route), Jobs()) if route else queue.own
            setattr(jobs, kind, getattr(jobs, kind) + group["jobcount"])
            if route and isinstance(group.get(_IS_LOST.lower()), int):
                queue.lost.add(str(route))
    return name, queue


def _read_limits(look: Look, name: str, state: RouteState, queues: list[_Queue]) -> None:
    """Each schedd's router has the limits for itself."""
    knobs = routes.Knobs.of(name, look.policy.routes[name])
    state.is_on, state.at_limit = False, []
    for queue in queues:
        jobs, is_on = state.by_schedd[queue.name], evaluate(knobs.is_on(queue.knobs), {}) is True
        state.is_on |= is_on
        for limit in knobs.limits(queue.knobs, jobs.total, jobs.running):
            if is_on and limit.is_reached and limit.name not in state.at_limit:
                state.at_limit.append(limit.name)
