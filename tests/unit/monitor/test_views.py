from itertools import pairwise

import pytest

from poolgate.monitor.drawings import plots
from poolgate.monitor.history import MAX_POINTS, History
from poolgate.monitor.report import Pilots, Report
from poolgate.monitor.sources.credentials import note_expiry
from poolgate.policy.monitor import PowerRule

DAY = 86400


@pytest.mark.parametrize(
    ("life", "left", "level"),
    [
        (1200, 600, "ok"),
        (1200, 200, "warning"),
        (400 * DAY, 15 * DAY, "ok"),
        (400 * DAY, 13 * DAY, "warning"),
        (DAY, 0, "critical"),
    ],
)
def test_near_expiry_goes_by_a_credentials_whole_life(life, left, level):
    report = Report(10**9)
    note_expiry(report, "a", (report.time + left - life, report.time + left))
    assert report.level == level


def test_history_keeps_a_day_evenly_and_comes_back_after_a_restart(tmp_path):
    history = History(tmp_path / "history.json")
    for moment in range(0, 2 * DAY, 60):
        history.add(Report(moment, pilots={"a": Pilots()}))
    history.save()
    again = History(history.path)
    again.load()
    times = [moment for moment, _ in again.points]
    assert again.points == history.points and len(times) == MAX_POINTS
    assert times[-1] - times[0] > 0.99 * DAY
    assert max(b - a for a, b in pairwise(times)) <= 4 * DAY / MAX_POINTS


def test_a_plot_has_a_gap_where_nothing_was_known():
    points = [(0, {"alive": 1}), (1, {"alive": 2}), (2, {}), (3, {"alive": 2}), (99, {"alive": 2})]
    (plot,) = plots(Report(99), points, gap=10)
    assert len(plot.lines[0].runs) == 3


@pytest.mark.parametrize(
    ("host", "bmc"),
    [
        ("c12.example.org", "c12-bmc.example.org"),
        ("c12.elsewhere.org/.example.org", None),
        ("c1.x.example.org", None),
        ("c12xexample.org", None),
    ],
)
def test_a_slots_host_name_cannot_send_the_password_elsewhere(host, bmc):
    written = {"hosts": "c*.example.org", "bmc": "c*-bmc.example.org"}
    rule = PowerRule.model_validate(
        written | {"user": "u", "password_file": "p"}, context={"folder": "/"}
    )
    assert rule.bmc_of(host) == bmc
