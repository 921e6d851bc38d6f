"""Signals for a loop that acts on them between its cycles."""

import signal
import time


class Signals:
    def __init__(self, reload_on: signal.Signals | None = signal.SIGHUP) -> None:
        self._received: set[int] = set()
        self._reload_on = reload_on
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if number == reload_on or not under_nohup:
                signal.signal(number, lambda got, _: self._received.add(got))

    @property
    def should_stop(self) -> bool:
        return bool(self._received - {self._reload_on})

    def take_reload(self) -> bool:
        was_asked = self._reload_on in self._received
        self._received -= {self._reload_on}
        return was_asked

    def sleep_until(self, deadline: float) -> None:
        """Or until a signal comes. `deadline` is by time.monotonic()."""
        while not self._received and time.monotonic() < deadline:
            time.sleep(0.1)
