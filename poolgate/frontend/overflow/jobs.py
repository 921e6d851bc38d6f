"""Which of a user's jobs may leave home. The queries and the pilots' START share these tests."""

from dataclasses import dataclass, replace

from poolgate.condor.host import Host
from poolgate.frontend.demand import COULD_RUN
from poolgate.frontend.lanes import IS_PROVED
from poolgate.frontend.snapshot import Shape
from poolgate.policy.overflow import Overflow
from poolgate.router import identity, pilot_tokens
from poolgate.startd_hooks.worker.config import STARTD_PREFIX
from poolgate.text.quoting import classad_string

OPT_IN = "PoolgateOverflow"


def is_due(settings: Overflow, job: str) -> str:
    """`job` is the job's scope, such as TARGET."""
    opted_in = f"({job}.{OPT_IN} && true) =?= true"
    if settings.after is None:
        return opted_in
    has_waited = f"time() >= {job}.QDate + {settings.after}"
    return f"({opted_in} || {job}.{OPT_IN} is undefined && {has_waited})"


def is_kept_home(settings: Overflow, job: str) -> str:
    """A job that was merely evicted has not failed."""
    if settings.retry_away:
        return "false"
    # An eviction sets ExitBySignal too. The hold codes are the user's, submit's and spooling's.
    ended_badly = f"({job}.ExitCode ?: 0) != 0 || {job}.ExitBySignal =?= true"
    was_held = f"!member({job}.LastHoldReasonCode ?: 1, {{1, 15, 16}})"
    failed = f"{was_held} || {job}.NumJobCompletions > 0 && ({ended_badly})"
    return f'(regexp("@{STARTD_PREFIX}", {job}.LastRemoteHost) && ({failed})) =?= true'


def may_leave(settings: Overflow, job: str) -> str:
    return f"{is_due(settings, job)} && !({is_kept_home(settings, job)})"


def is_mine(host: Host) -> str:
    return f"Owner =?= {classad_string(host.account_name)}"


def fits_token(token_identity: str) -> str:
    """Whether the schedd would give the job to a pilot with that token."""
    return pilot_tokens.is_for(classad_string(token_identity), "MY")


class OwnJobs:
    """The schedd has our transform, so its stamps hold."""

    def __init__(self) -> None:
        self.names = {identity.SUBMITTER.lower()}

    def identify(self, shape: Shape) -> Shape:
        submitter = str(shape.attrs.get(identity.SUBMITTER.lower()))
        return replace(shape, attrs=shape.attrs | {IS_PROVED.lower(): True}, user=submitter)


@dataclass
class Rest:
    """The user's jobs that are not demand."""

    running_away: int
    kept_home: int
    more_may_come: bool  # from a job that has yet to wait long enough, or from a workflow


def read_rest(host: Host, settings: Overflow, pilots: set[str]) -> Rest:
    mine = is_mine(host)
    is_away = f'(JobStatus == 2 || JobStatus >= 6) && regexp("@{STARTD_PREFIX}", RemoteHost)'
    hosts = host.values(f"{mine} && {is_away}", ["RemoteHost"])
    ran_on = (name.partition(f"@{STARTD_PREFIX}")[2].partition("@")[0] for (name,) in hosts)
    idle = f"{mine} && JobStatus == 1 && {COULD_RUN}"
    kept = host.values(f"{idle} && {is_due(settings, 'MY')} && {is_kept_home(settings, 'MY')}", [])
    coming = [f"{mine} && JobUniverse =?= 7 && JobStatus <= 2"]
    if settings.after is not None:
        coming.append(f"{idle} && {OPT_IN} is undefined && !({is_due(settings, 'MY')})")
    return Rest(sum(map(pilots.__contains__, ran_on)), len(kept), host.has_job(" || ".join(coming)))
