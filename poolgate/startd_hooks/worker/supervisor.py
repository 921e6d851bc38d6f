"""Start a master and a startd, watch them, and end them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.activity import Activity
from poolgate.startd_hooks.worker.background import Background
from poolgate.startd_hooks.worker.config import RELAYED
from poolgate.startd_hooks.worker.daemons import Daemons
from poolgate.startd_hooks.worker.life import Life
from poolgate.startd_hooks.worker.readers import Readers
from poolgate.startd_hooks.worker.spec import BLACK_HOLE, CRASHED, PilotSpec, say
from poolgate.startd_hooks.worker.speed import SPEED, Speed
from poolgate.startd_hooks.worker.verdict import Listener

BOOT_SECONDS = 120
_PR_SET_PDEATHSIG = 1


class Supervisor:
    def __init__(self, spec: PilotSpec, name: str, life: Life) -> None:
        self._spec, self._name, self._life = spec, name, life
        self._listener = Listener(spec.verdicts or "", name, spec.verdict_interval)
        self._background: Background | None = None
        self._relayed = ""
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def run(self, daemons: Daemons) -> int:
        spec, folder = self._spec, daemons.folder
        self._folder, self._activity = folder, Activity(folder)
        self._background = Background(spec, self._name) if spec.background else None
        self._readers = Readers(spec.readers, self._name) if spec.readers else None
        self._speed = Speed(
            daemons.helper("condor_mips"), spec.benchmark_after, daemons.environment
        )
        _discard_proxy()
        self._master = master = subprocess.Popen(
            [*daemons.command("sbin/condor_master"), "-f"],
            env=daemons.environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # so that Ctrl-C reaches us, not the jobs
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT),  # noqa: PLW1509
        )
        say(f"started; it joins {spec.collector}, and its logs are in {folder}/log")
        try:
            self._relay()
            if spec.verdicts and not daemons.has("bin/condor_status"):
                say("this HTCondor has no condor_status, so no verdict or drain can come")
            elif spec.verdicts:
                self._listener.start(daemons.command("bin/condor_status"), daemons.environment)
            reason, status = self._watch()
            say(f"{reason}; draining")
            master.terminate()
            while self._life.now() < self._life.to_die and not self._must_hurry():
                if self._has_ended():
                    break
        finally:
            master.send_signal(signal.SIGQUIT)
            master.wait()
            self._listener.stop()
            self._speed.stop()
            if self._background:
                self._background.close()
        self._activity.update()
        was_wanted = self._activity.jobs or self._is_told_to_drain
        say(f"ended after {self._activity.jobs} job(s)")
        if status == CRASHED or not was_wanted:
            for log in ("MasterLog", "StartLog"):
                _show_errors(folder / "log" / log)
        return status or (0 if was_wanted else spec.idle_status)

    @property
    def _is_told_to_drain(self) -> bool:
        return bool(self._signals or self._listener.verdict.drain_by)

    @property
    def _background_mode(self) -> str:
        settings = self._spec.background
        return (self._listener.verdict.background or settings.mode) if settings else "off"

    def _must_hurry(self) -> bool:
        is_urged = signal.SIGQUIT in self._signals or self._signals.count(signal.SIGINT) > 1
        return is_urged or 0 < self._listener.verdict.drain_by <= time.time()

    def _watch(self) -> tuple[str, int]:
        """Until the pilot should take no more jobs; why, and the exit status for it."""
        spec, activity = self._spec, self._activity
        boot_deadline = time.monotonic() + BOOT_SECONDS
        while not self._has_ended():
            # A shutdown would end background jobs, and evict any that waives retirement.
            is_over = activity.idle_seconds > 1 or self._must_hurry()
            if self._signals and (is_over or self._background_mode == "off"):
                return "asked to stop", 0
            if self._listener.verdict.drain_by and is_over:
                return "the frontend no longer wants it", 0
            if activity.short_jobs_this_minute() >= spec.max_short_jobs:
                return f"{spec.max_short_jobs} short jobs ended within a minute", BLACK_HOLE
            if activity.startd_has_died or (
                not activity.has_started and time.monotonic() > boot_deadline
            ):
                return "the startd has failed", CRASHED
            if activity.idle_seconds > spec.idle_timeout + spec.warm_up:
                return "no job has come", 0
            if self._life.now() >= self._life.to_retire:
                return "its time is nearly up", 0
        if self._signals:  # the master may have had the same one
            return "asked to stop", 0
        return "the master has exited", CRASHED if self._master.returncode else 0

    def _has_ended(self) -> bool:
        """After a short wait."""
        _discard_proxy()  # a renewed one may have been sent
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._master.wait(0.5)
        self._activity.update()
        self._speed.tend()
        self._relay()
        if self._readers:
            self._readers.look_if_due(self._master.pid)
        return self._master.returncode is not None

    def _relay(self) -> None:
        """The startd reads this file every few seconds."""
        verdict = self._listener.verdict
        is_draining = self._life.is_in_tail or self._is_told_to_drain
        values: dict[str, object] = {
            clauses.IO_UNTIL: verdict.io_until,
            clauses.IO_ALLOWED: verdict.io_allowed,
            clauses.DRAINING: self._is_told_to_drain,
            clauses.FOREGROUND_OPEN: verdict.foreground,
            clauses.FROZEN_FOR: self._life.frozen_for,
        }
        if self._speed.score:
            values[SPEED] = self._speed.score
        if self._background:
            if self._activity.short_jobs_this_minute(background=True) >= self._spec.max_short_jobs:
                self._background.pause()
            values |= self._background.tend(self._master.pid, self._background_mode, is_draining)
        text = "".join(f"{name} = {value}\n" for name, value in values.items())
        with contextlib.suppress(OSError):  # a job may have filled the disk
            if text != self._relayed:
                (draft := self._folder / f"{RELAYED}.new").write_text(text)
                draft.replace(self._folder / RELAYED)
                self._relayed = text


def _discard_proxy() -> None:
    """The proxy that got us through the CE is in our sandbox, where payloads could read it."""
    sandbox, proxy = os.environ.get("_CONDOR_SCRATCH_DIR"), os.environ.get("X509_USER_PROXY")
    if sandbox and proxy and Path(proxy).is_relative_to(sandbox):
        Path(proxy).unlink(missing_ok=True)


def _show_errors(log: Path) -> None:
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    errors = [line for line in lines if re.search("ERROR|DENIED|died|Failed to start", line)]
    for line in errors[-3:]:
        say(f"{log.name}: {line}")
