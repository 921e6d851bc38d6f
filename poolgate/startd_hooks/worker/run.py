"""Start a master and a startd, watch them, and end them."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from poolgate.startd_hooks.worker.activity import Activity
from poolgate.startd_hooks.worker.config import admission, end_of_life, pilot_config
from poolgate.startd_hooks.worker.spec import BLACK_HOLE, CRASHED, PilotError, PilotSpec
from poolgate.startd_hooks.worker.verdict import Listener

SITE_CONFIG = "/etc/poolgate/pilot.conf"
BOOT_SECONDS = 120
# An inherited _CONDOR_START would override our START.
_KEPT_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_PR_SET_PDEATHSIG = 1


def say(message: str) -> None:
    print(f"poolgate pilot: {message}", file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run one poolgate pilot.")
    parser.add_argument("spec", type=Path)
    parser.add_argument("token", type=Path, help="a file with the pilot's IDTOKEN")
    parser.add_argument("--name", help="unique in the pool; letters, digits, - and _")
    arguments = parser.parse_args()
    try:
        spec = PilotSpec.read(arguments.spec)
        tarball = arguments.spec.with_name(spec.tarball) if spec.tarball else None
        sys.exit(run_pilot(spec, arguments.token, tarball, arguments.name))
    except (PilotError, OSError) as error:
        say(str(error))
        sys.exit(getattr(error, "status", CRASHED))


def run_pilot(spec: PilotSpec, token: Path, tarball: Path | None, name: str | None = None) -> int:
    """Returns the exit status."""
    started, name = int(time.time()), name or uuid.uuid4().hex[:12]
    user_dn = os.environ.get("USER_DN")
    admission(spec, user_dn)  # refuses a bad USER_DN before anything starts
    if os.geteuid() == 0:
        raise PilotError(
            "a pilot runs other people's jobs under its own uid: do not start it as root"
        )
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise PilotError(f"{name!r} cannot be a pilot's name")
    site_file = Path(os.environ.get("POOLGATE_PILOT_CONFIG", SITE_CONFIG))
    is_optional = "POOLGATE_PILOT_CONFIG" not in os.environ and not site_file.exists()
    site_config = "" if is_optional else site_file.read_text("utf-8-sig")
    pilot = _Pilot(spec, started)
    with tempfile.TemporaryDirectory(prefix="poolgate-pilot-") as scratch:
        folder = Path(scratch)
        for part in ("log", "spool", "execute", "tokens"):
            (folder / part).mkdir()
        (folder / "tokens/pilot").touch(0o600)
        (folder / "tokens/pilot").write_bytes(token.read_bytes())
        release_dir = _find_htcondor(spec, tarball, folder)
        config = pilot_config(spec, name, folder, release_dir, started, user_dn, site_config)
        (folder / "condor_config").write_text(config, "utf-8")
        return pilot.run(name, folder, release_dir)


def _find_htcondor(spec: PilotSpec, tarball: Path | None, folder: Path) -> Path:
    if tarball:
        subprocess.run(["tar", "-xzf", tarball, "-C", folder], check=False)
        release_dir = folder / "htcondor"
    elif spec.htcondor_dir:
        release_dir = Path(spec.htcondor_dir)
    else:
        master = shutil.which("condor_master") or "/usr/sbin/condor_master"
        release_dir = Path(master).resolve().parent.parent
    if not (release_dir / "sbin/condor_master").exists():
        raise PilotError(
            f"no HTCondor in {release_dir}; give the entry a `tarball` or an `htcondor_dir`",
            CRASHED,
        )
    return release_dir


def _find_status_tool(release_dir: Path) -> Path:
    path = release_dir / "bin/condor_status"
    if not path.exists():
        say(f"there is no {path}, so no verdict can come; on a link, only CPU jobs will run")
    return path


class _Pilot:
    def __init__(self, spec: PilotSpec, started: int) -> None:
        self._spec = spec
        self._to_retire, self._to_die = (started + end for end in end_of_life(spec.walltime))
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def run(self, name: str, folder: Path, release_dir: Path) -> int:
        environment = {key: os.environ[key] for key in _KEPT_VARIABLES if key in os.environ}
        environment |= {"PATH": os.defpath, "CONDOR_CONFIG": str(folder / "condor_config")}
        listener = Listener(folder, self._spec.verdicts or "", name, self._spec.verdict_interval)
        _discard_proxy()
        master = subprocess.Popen(
            [release_dir / "sbin/condor_master", "-f"],
            env=environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # so that Ctrl-C reaches us, not the jobs
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT),  # noqa: PLW1509
        )
        say(f"started; it joins {self._spec.collector}, and its logs are in {folder}/log")
        activity = Activity(folder)
        try:
            if self._spec.verdicts:
                listener.start(_find_status_tool(release_dir), environment)
            reason, status = self._watch(master, activity, listener)
            say(f"{reason}; draining")
            master.terminate()
            while time.time() < self._to_die and not self._must_hurry():
                if _has_ended(master):
                    break
        finally:
            master.send_signal(signal.SIGQUIT)
            master.wait()
            listener.stop()
        activity.update()
        say(f"ended after {activity.jobs} job(s)")
        if status == CRASHED or not (activity.jobs or self._signals):
            for log in ("MasterLog", "StartLog"):
                _show_errors(folder / "log" / log)
        return status or (0 if activity.jobs or self._signals else self._spec.idle_status)

    def _must_hurry(self) -> bool:
        return signal.SIGQUIT in self._signals or self._signals.count(signal.SIGINT) > 1

    def _watch(
        self, master: subprocess.Popen[bytes], activity: Activity, listener: Listener
    ) -> tuple[str, int]:
        """Until the pilot should take no more jobs; why, and the exit status for it."""
        spec, boot_deadline = self._spec, time.monotonic() + BOOT_SECONDS
        while not _has_ended(master):
            activity.update()
            if self._signals:
                return "asked to stop", 0
            # START is shut by then. A shutdown would evict a job that waives retirement.
            if listener.must_drain and activity.idle_seconds > 1:
                return "the frontend no longer wants it", 0
            if activity.short_jobs_this_minute >= spec.max_short_jobs:
                return f"{spec.max_short_jobs} short jobs ended within a minute", BLACK_HOLE
            if activity.startd_has_died or (
                not activity.has_started and time.monotonic() > boot_deadline
            ):
                return "the startd has failed", CRASHED
            if activity.idle_seconds > spec.idle_timeout + spec.warm_up:
                return "no job has come", 0
            if time.time() >= self._to_retire:
                return "its time is nearly up", 0
        return "the master has exited", CRASHED if master.returncode else 0


def _has_ended(master: subprocess.Popen[bytes]) -> bool:
    """After a short wait."""
    _discard_proxy()  # a renewed one may have been sent
    with contextlib.suppress(subprocess.TimeoutExpired):
        master.wait(0.5)
    return master.returncode is not None


def _discard_proxy() -> None:
    """The proxy that got us through the CE is in our sandbox, where payloads could read it."""
    sandbox, proxy = os.environ.get("_CONDOR_SCRATCH_DIR"), os.environ.get("X509_USER_PROXY")
    if sandbox and proxy and Path(proxy).is_relative_to(sandbox):
        Path(proxy).unlink(missing_ok=True)


def _show_errors(log: Path) -> None:
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    for line in [line for line in lines if re.search("ERROR|DENIED|died|Failed to start", line)][
        -3:
    ]:
        say(f"{log.name}: {line}")
