"""`explain` for the page, at a cost to the schedd that does not grow with the viewers."""

import threading
import time
from dataclasses import replace

from poolgate.deploy.explain import Explainer, check_job_id
from poolgate.deploy.explanation import Explanation
from poolgate.errors import PoolgateError, on_one_line
from poolgate.monitor.watcher import Watcher

MAX_A_MINUTE = 30


class TooManyError(PoolgateError):
    pass


class Explanations:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._lock = watcher, threading.Lock()
        self._answers: dict[str, tuple[float, Explanation | str]] = {}
        self._asked: list[float] = []

    def of(self, job: str) -> Explanation | str:
        """Or why there is none. An answer stands for an interval."""
        check_job_id(job)
        watcher, settings = self._watcher, self._watcher.policy.monitor
        # A schedd that hangs must not take every thread of the server with it.
        if not self._lock.acquire(timeout=3):
            raise TooManyError("another job is being explained; try again")
        try:
            now = time.monotonic()
            self._answers = {k: v for k, v in self._answers.items() if v[0] > now}
            self._asked = [moment for moment in self._asked if moment > now - 60]
            if job not in self._answers:
                if len(self._asked) >= MAX_A_MINUTE:
                    raise TooManyError(f"the page explains {MAX_A_MINUTE} jobs a minute; try later")
                self._asked.append(now)
                host = replace(watcher.host, timeout=settings.timeout)
                found: Explanation | str
                try:
                    found = Explainer(watcher.policy, watcher.path, host).queued_job(job)
                except PoolgateError as error:
                    found = on_one_line(error)
                self._answers[job] = time.monotonic() + settings.interval, found
            return self._answers[job][1]
        finally:
            self._lock.release()
