"""What squeue's states, reasons and exit codes mean for a pilot."""

import re
from typing import NamedTuple

from poolgate.frontend.backends.interface import Pilot
from poolgate.startd_hooks.worker.spec import RAN_NOTHING

ENDED = (
    "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "DEADLINE",
    "OUT_OF_MEMORY", "PREEMPTED", "REVOKED",
)  # fmt: skip
_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "EXPEDITING")
_HELD = ("RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT")
# A job that is pending for one of these would wait for ever: it is held, or is not allowed, or
# by itself breaks a limit. squeue may print a sentence in place of the reason's name.
_STUCK = re.compile(
    r"JobHeld\w+|JobHoldMaxRequeue|.* requeued held|DependencyNeverSatisfied|BadConstraints"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|Job's (account|QOS) not permitted .*"
    r"|Reservation(Deleted|Invalid)|Partition(Config|TimeLimit)|MaxMemPerLimit"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
NO_FOLDER = 9  # an exit status


class Task(NamedTuple):
    id: str
    state: str
    submitted: str
    started: str
    exit_code: str
    reason: str


def as_pilot(name: str, task: Task | None, user: str | None) -> Pilot:
    if not task:  # it counts as a failure only if it never joined
        return Pilot(name, "done", 0, user, RAN_NOTHING)
    is_queued = task.state in _WAITING
    since = int(task.started if task.started.isdigit() and not is_queued else task.submitted)
    pilot = Pilot(name, "queued" if is_queued else "running", since, user)
    if task.state in _HELD or (is_queued and _STUCK.fullmatch(task.reason)):
        pilot.state, pilot.detail = "failed", f"Slurm will not start it: {task.reason}"
    elif task.state in ("COMPLETING", "STAGE_OUT"):
        pilot.state = "leaving"
    elif task.state in ("COMPLETED", "FAILED"):
        # Newer versions print nothing for a job that never got a status.
        status = _exit_status(task.exit_code) if task.exit_code else RAN_NOTHING
        pilot.state, pilot.exit_status = "done", status
        if pilot.exit_status == NO_FOLDER:
            pilot.detail = "its worker does not see the backend's `folder`"
    elif task.state in ("CANCELLED", "PREEMPTED"):
        pilot.state, pilot.exit_status = "done", RAN_NOTHING
        pilot.detail = f"Slurm says {task.state}"
    elif task.state in ENDED:
        pilot.state, pilot.detail = "failed", f"Slurm says {task.state}"
    return pilot


def _exit_status(text: str) -> int:
    """squeue prints STATUS:SIGNAL, or in old versions what wait() gave."""
    status, _, signal = text.partition(":")
    if signal:
        return int(status) or -int(signal)
    return -(int(text) & 127) or int(text) >> 8
