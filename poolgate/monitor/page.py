"""The web page. It has no script, and nothing that comes from elsewhere."""

from poolgate.condor.templates import render_template
from poolgate.deploy.explanation import Explanation
from poolgate.monitor.drawings import flow, plots, step_columns
from poolgate.monitor.history import KEEP_SECONDS, MAX_POINTS, Point
from poolgate.monitor.report import Report
from poolgate.monitor.tables import span, tables
from poolgate.site_lists.store import format_time


def render_overview(report: Report, points: list[Point], interval: int) -> str:
    gap = max(3 * interval, 4 * KEEP_SECONDS // MAX_POINTS)
    return render_template(
        "poolgate.monitor",
        "overview.html",
        report=report,
        collected=format_time(report.time),
        refresh=max(interval, 30),
        flow=flow(report),
        plots=plots(report, points, gap),
        since=span(points[-1][0] - points[0][0]),
        step_columns=step_columns,
        tables=tables(report),
    )


def render_explanation(job: str, found: Explanation | str) -> str:
    """`found` may be why there is none."""
    return render_template("poolgate.monitor", "explain.html", job=job, found=found)
