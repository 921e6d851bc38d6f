"""Hold a gateway's queue to its limits. The master runs this; without it, no pilot starts."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.files import locked, read_state, write_state
from poolgate.router.quotas import HAS_SHADOW, Decision, decide, read_limits, read_queue
from poolgate.signals import Signals

TURN_SECONDS = 1800
_JOBS_AT_ONCE = 2000


@dataclass
class LastRun:
    started: float
    error: str | None = None


def last_run(host: Host) -> LastRun | None:
    return read_state(_folder(host) / "last-run.json", lambda stored: LastRun(**stored))


def decide_now(host: Host) -> Decision:
    pilots = read_queue(host)
    return decide(pilots, read_limits(host) if pilots else {}, int(time.time() // TURN_SECONDS))


def run_for_ever(host: Host) -> None:
    signals, folder = Signals(), _folder(host)
    with locked(folder):  # two at once could both give away the last place
        while not signals.should_stop:
            signals.take_reload()
            run, interval = LastRun(time.time()), 10
            try:
                interval = int(host.knob("POOLGATE_ADMIT_INTERVAL") or interval)
                _carry_out(host, decide_now(host))
            except (PoolgateError, ValueError) as error:
                run.error = on_one_line(error)
            with suppress(OSError):  # a full disk need not stop pilots
                write_state(folder / "last-run.json", asdict(run))
            signals.sleep_until(time.monotonic() + interval)


def _folder(host: Host) -> Path:
    """HTCondor's own, so that a mistake in the policy file cannot stop this."""
    return Path(host.knob("LOG"), "poolgate")


def _carry_out(host: Host, decision: Decision) -> None:
    edits = (
        (decision.revoke, f"!({HAS_SHADOW})", "false"),
        (decision.admit, "JobStatus == 1", "true"),
    )
    for ids, condition, value in edits:
        for some in _chunks(ids):
            chosen = f"{_is_among(some)} && {condition}"
            host.act_on_jobs(
                chosen, "condor_qedit", "-constraint", chosen, "PoolgateAdmitted", value
            )
    if decision.admit:
        host.attempt("condor_reschedule")
    for reason, ids in decision.remove.items():
        for some in _chunks(ids):
            left = f"{_is_among(some)} && JobStatus != 3"
            host.act_on_jobs(left, "condor_rm", "-reason", reason, *some)


def _chunks(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _JOBS_AT_ONCE] for start in range(0, len(ids), _JOBS_AT_ONCE))


def _is_among(ids: list[str]) -> str:
    return f'stringListMember(strcat(ClusterId, ".", ProcId), "{",".join(ids)}")'
