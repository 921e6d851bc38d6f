"""Overflow: whether our gateway answers or, on a gateway, its use by institution."""

from poolgate.monitor.report import InstitutionState, Jobs
from poolgate.monitor.sources.far_ends import fault_of
from poolgate.monitor.sources.look import Look
from poolgate.router import quotas, warden
from poolgate.site_lists.store import format_time

_SILENT_SECONDS = 600


def read(look: Look) -> None:
    if (overflow := look.policy.overflow) and look.is_installed("schedd"):
        fault = fault_of(look.host, overflow.gateway, overflow.pool)
        look.report.daemons["gateway"] = not fault
        if fault:
            look.report.note("critical", "daemons", "gateway", fault)
    if not look.is_installed("gateway"):
        return
    host, report = look.host, look.report
    report.institutions = {name: InstitutionState() for name in look.policy.institutions}
    if not (
        found := look.ask("schedd", lambda: (quotas.read_queue(host), quotas.read_limits(host)))
    ):
        return
    queue, limits = found
    for name, institution in report.institutions.items():
        states = [pilot.state for pilot in queue if pilot.institution == name]
        institution.jobs = Jobs(*map(states.count, ("idle", "running", "held")))
        if own := limits.get(quotas.limits_key(name)):
            institution.max_running, institution.max_idle = own.max_running, own.max_idle
        else:
            report.note("critical", "gateway", name, "the schedd has no readable limits for it")
    run = warden.last_run(host)
    if not run or run.error or run.started < report.time - _SILENT_SECONDS:
        cause = (run.error or f"last ran at {format_time(run.started)}") if run else "has not run"
        report.note("critical", "gateway", "gateway admit", f"{cause}; no further pilot starts")
