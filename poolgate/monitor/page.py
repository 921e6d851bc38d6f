"""The web page. It has no script, and nothing that comes from elsewhere."""

from functools import cache

import jinja2

from poolgate.deploy.explain import Explanation
from poolgate.monitor.drawings import flow, plots, step_columns
from poolgate.monitor.history import KEEP_SECONDS, MAX_POINTS, Point
from poolgate.monitor.report import Report
from poolgate.monitor.tables import span, tables
from poolgate.site_lists.store import format_time


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("poolgate.monitor"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_overview(report: Report, points: list[Point], interval: int) -> str:
    gap = max(3 * interval, 4 * KEEP_SECONDS // MAX_POINTS)
    return (
        _templates()
        .get_template("overview.html")
        .render(
            report=report,
            collected=format_time(report.time),
            refresh=max(interval, 30),
            flow=flow(report),
            plots=plots(report, points, gap),
            since=span(points[-1][0] - points[0][0]),
            step_columns=step_columns,
            tables=tables(report),
        )
    )


def render_explanation(job: str, found: Explanation | str) -> str:
    """`found` may be why there is none."""
    return _templates().get_template("explain.html").render(job=job, found=found)
