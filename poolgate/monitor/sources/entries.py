"""What the frontend says of its last cycle."""

from poolgate.frontend.lanes import PRIORITY_SUFFIX
from poolgate.frontend.summary import read_summaries
from poolgate.monitor.report import EntryState, Level, LinkState
from poolgate.monitor.sources.credentials import note_expiry
from poolgate.monitor.sources.look import Look
from poolgate.site_lists.store import format_time

# Any other state is critical.
_LEVELS: dict[str, Level] = {
    **dict.fromkeys(("ok", "downtime", "draining", "switched off"), "ok"),
    **dict.fromkeys(("back-off", "probing"), "warning"),
    "unknown": "unknown",
}


def read(look: Look) -> None:
    frontend, report = look.policy.frontend, look.report
    if not frontend or not frontend.entries:
        return
    for name, entry in frontend.entries.items():
        for lane in (name, *[name + PRIORITY_SUFFIX] * bool(entry.priority)):
            report.entries[lane] = EntryState(entry.site)
    report.links = {name: LinkState() for name in frontend.links}
    summaries = look.ask("collector", lambda: read_summaries(look.pool))
    if summaries is None:
        return
    if not summaries:
        unheard = "the collector has not heard from it; is `poolgate frontend run` running?"
        report.note("unknown", "entries", "frontend", unheard)
        return
    report.last_cycle = summaries[-1]["time"]
    oldest = report.time - 3 * frontend.interval - 2 * frontend.timeout
    current = [summary for summary in summaries if summary["time"] >= oldest]
    report.daemons["frontend"] = bool(current)
    if not current:
        last = f"{format_time(summaries[-1]['time'])}, on {summaries[-1]['host']}"
        report.note("critical", "daemons", "frontend", f"its last cycle was at {last}")
        return
    said = {name: each for summary in current for name, each in summary["entries"].items()}
    for name, state in report.entries.items():
        subject = f"entry {name}"
        if name not in said:
            report.note("warning", "config", subject, "no frontend has it yet; reload the frontend")
            continue
        validity = said[name].pop("credential")
        report.entries[name] = state = EntryState(state.site, **said[name])  # noqa: PLW2901
        if (level := _LEVELS.get(state.state, "critical")) != "ok":
            report.note(level, "entries", subject, f"{state.state}: {state.detail}")
        if validity:
            note_expiry(report, subject, validity)
    for summary in current:
        for name in report.links.keys() & summary["links"].keys():
            link = summary["links"][name]
            report.links[name] = LinkState(**{key: link[key] for key in vars(LinkState())})
        if silent := ", ".join(summary["unknown_schedds"]):
            report.note("warning", "entries", "frontend", f"has no answer from schedd {silent}")
