"""Collect at intervals, and keep what the views need. Viewers cause no query."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.monitor.collect import collect
from poolgate.monitor.events import Events
from poolgate.monitor.history import History
from poolgate.monitor.metrics import render_metrics
from poolgate.monitor.page import render_overview
from poolgate.monitor.report import Report
from poolgate.monitor.sources.look import Look
from poolgate.policy.loading import load_policy
from poolgate.policy.schema import Policy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Views:
    report: Report
    metrics: bytes
    page: str


class Watcher:
    def __init__(self, policy: Policy, path: Path, host: Host) -> None:
        self.policy, self.path, self.host = policy, path, host
        self._history, self._events = History(policy.state_dir / "monitor/history.json"), Events()
        self._views: Views | None = None
        self._has_looked = threading.Event()
        self._power: threading.Thread | None = None
        self._faults: dict[str, str] = {}

    def start(self) -> None:
        self._attempt("history", self._history.load)
        threading.Thread(target=self._run, daemon=True).start()

    def views(self) -> Views | None:
        """None if there are none, or they are too old to pass for the present."""
        settings = self.policy.monitor
        self._has_looked.wait(settings.timeout)
        oldest = time.time() - 3 * settings.interval - 5 * settings.timeout
        return self._views if self._views and self._views.report.time > oldest else None

    def _run(self) -> None:
        while True:
            due = time.monotonic() + self.policy.monitor.interval
            try:
                self._look()
            except Exception:  # ads are anyone's input, and the next look may not meet this one
                log.exception("this look has failed")
            self._has_looked.set()
            time.sleep(max(due - time.monotonic(), self.policy.monitor.interval / 2))

    def _look(self) -> None:
        self._attempt("policy", self._reload)
        folder = self.policy.monitor.events
        look = collect(self.policy, self.path, self.host, for_events=bool(folder))
        self._history.add(look.report)
        self._attempt("history", self._history.save)
        if folder:
            self._attempt("events", lambda: self._events.write(look, folder))
            self._read_power(look, folder)
        else:
            self._faults.pop("events", None)
        if not self.policy.monitor.power:
            self._faults.pop("power", None)
        for subject, fault in self._faults.copy().items():
            if subject != "history":  # without it, only a restart loses the plots
                look.report.note(
                    "unknown" if subject == "policy" else "warning", "config", subject, fault
                )
        page = render_overview(look.report, self._history.points, self.policy.monitor.interval)
        self._views = Views(look.report, render_metrics(look.report), page)

    def _reload(self) -> None:
        self.policy = load_policy(self.path)

    def _read_power(self, look: Look, folder: Path) -> None:
        """Apart, as dead BMCs take long."""
        if look.policy.monitor.power and not (self._power and self._power.is_alive()):
            write = partial(self._events.write_power, look, folder)
            self._power = threading.Thread(target=self._attempt, args=("power", write), daemon=True)
            self._power.start()

    def _attempt(self, subject: str, action: Callable[[], None]) -> None:
        try:
            action()
        except (PoolgateError, OSError) as error:
            if self._faults.get(subject) != on_one_line(error):
                log.warning("%s: %s", subject, error)
            self._faults[subject] = on_one_line(error)
        else:
            self._faults.pop(subject, None)
