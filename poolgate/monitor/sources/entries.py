"""What the frontend says of its last cycle."""

from typing import Any

from poolgate.frontend.lanes import PRIORITY_SUFFIX
from poolgate.frontend.summary import read_details, read_summaries
from poolgate.monitor.report import EntryState, Level, LinkState, Report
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
    if not frontend or not frontend.entries or not look.knows_the_pool:
        return
    for name, entry in frontend.entries.items():
        for lane in (name, *[name + PRIORITY_SUFFIX] * bool(entry.priority)):
            report.entries[lane] = EntryState(entry.site)
    report.links = {name: LinkState() for name in frontend.links}
    summaries = look.ask("collector", lambda: read_summaries(look.pool))
    if summaries == []:
        unheard = "the collector has not heard from it; is `poolgate frontend run` running?"
        report.note("unknown", "entries", "frontend", unheard)
    if not summaries:
        return
    latest = {name: summary for summary in summaries for name in summary["entries"]}
    ours = [latest[name]["time"] for name in report.entries.keys() & latest.keys()]
    report.last_cycle, report.daemons["frontend"] = min(ours, default=summaries[-1]["time"]), True
    for name in report.entries.keys() - latest.keys():
        report.note("warning", "config", f"entry {name}", "no frontend has it yet; reload yours")
    details = read_details(look.policy.state_dir / "frontend")
    for summary in summaries:
        if not (names := [name for name in report.entries if latest.get(name) is summary]):
            continue
        if summary["time"] < report.time - 3 * frontend.interval - 2 * frontend.timeout:
            report.daemons["frontend"] = False
            last = f"its last cycle was at {format_time(summary['time'])}, on {summary['host']}"
            report.note("critical", "daemons", "frontend", last)
        else:
            _take_over(report, summary, names, details)


def _take_over(
    report: Report, summary: dict[str, Any], names: list[str], details: dict[str, list[str]]
) -> None:
    for name in names:
        said, subject = summary["entries"][name], f"entry {name}"
        if validity := said.pop("credential"):
            note_expiry(report, subject, validity)
        report.entries[name] = entry = EntryState(report.entries[name].site, **said)
        state, detail = details.get(name, ["", ""])
        elsewhere = f"see `poolgate status` on {summary['host']}" * (entry.state != "ok")
        entry.detail = detail if state == entry.state else elsewhere
        if (level := _LEVELS.get(entry.state, "critical")) != "ok":
            report.note(level, "entries", subject, f"{entry.state}: {entry.detail}")
    for name in report.links.keys() & summary["links"].keys():
        link = summary["links"][name]
        report.links[name] = LinkState(**{key: link[key] for key in vars(LinkState())})
    if silent := ", ".join(summary["unknown_schedds"]):
        report.note("warning", "entries", "frontend", f"has no answer from schedd {silent}")
