"""The stored lists."""

from poolgate.deploy.refresh import lists_for_host
from poolgate.deploy.roles import ROLES_WITH_MAPS
from poolgate.monitor.report import ListState
from poolgate.monitor.sources.look import Look
from poolgate.site_lists.store import Store, format_time

_GRACE_SECONDS = 600  # for the timer


def read(look: Look) -> None:
    policy, report, store = look.policy, look.report, Store(look.policy.state_dir)
    roles = list(filter(look.is_installed, ROLES_WITH_MAPS))
    for name in lists_for_host(policy, roles):
        if not roles and not store.status(name).attempted:  # as on a worker
            continue
        spec, status, subject = policy.all_lists[name], store.status(name), f"list {name}"
        can_expire = status.confirmed and spec.max_age and name not in policy.identity.ban
        expires = status.expires(spec) if can_expire else None
        members = status.count if status.digest else None
        report.lists[name] = ListState(
            members, status.confirmed, status.changed, expires, status.error
        )
        if not status.digest:
            cause = status.error or "run `poolgate lists refresh`"
            report.note("critical", "lists", subject, f"has never been read: {cause}")
            continue
        if expires and (stale := status.staleness(spec)):
            report.note(
                "critical" if expires <= report.time else "warning", "lists", subject, stale
            )
        elif report.time > status.attempted + 3 * spec.refresh + _GRACE_SECONDS:
            late = f"last tried {format_time(status.attempted)}; is `lists refresh --due` running?"
            report.note("warning", "lists", subject, late)
        for text in filter(None, [status.error, *status.problems]):
            report.note("warning", "lists", subject, text)
