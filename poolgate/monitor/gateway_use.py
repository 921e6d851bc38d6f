"""What a gateway's pilots have used, from its queue and its history."""

import time
from collections import defaultdict
from dataclasses import dataclass

from poolgate.condor.host import Host
from poolgate.router.quotas import HAS_SHADOW

GROUPINGS = ("user", "institution", "site")
NO_SITE = "(none yet)"
# Pilots enter the history up to POOLGATE_GATEWAY_KEEP_SECONDS out of order.
_DISORDER_SECONDS = 7 * 86400
_IS_RUNNING = f"({HAS_SHADOW} && JobFinishedHookDone is undefined)"
_COLUMNS = (
    'strcat(ClusterId, ".", ProcId, " ", PoolgateUser)',
    "PoolgateUser",
    "PoolgateInstitution",
    # A site chooses its own name, and could break the row with it.
    'replaceAll("[^[:graph:]]", string(MachineAttrGLIDEIN_CMSSite0 ?: MachineAttrGLIDEIN_Site0 '
    f'?: (JobCurrentStartDate is undefined ? "{NO_SITE}" : "(unnamed)")), " ")',
    "JobCurrentStartDate isnt undefined",
    _IS_RUNNING,
    f"JobStatus != 3 && JobStatus != 4 && !{_IS_RUNNING}",
    f"RequestCpus * (RemoteWallClockTime + ({_IS_RUNNING} ? time() - ShadowBday : 0))",
)


@dataclass
class Use:
    idle: int = 0
    running: int = 0
    started: int = 0  # with those that are running
    core_seconds: int = 0


def read_use(host: Host, seconds: int) -> dict[str, dict[str, Use]]:
    """By grouping, then name: the pilots that are there now, or started in the last `seconds`."""
    since = int(time.time()) - seconds
    is_recent = f"isString(PoolgateInstitution) && JobCurrentStartDate >= {since}"
    is_live = f"isString(PoolgateInstitution) && (JobStatus != 3 && JobStatus != 4 || {HAS_SHADOW})"
    # The queue first, so that a pilot that leaves it meanwhile is found twice and not never.
    rows = host.values(f"{is_live} || {is_recent}", _COLUMNS)
    too_old = f"JobFinishedHookDone < {since - _DISORDER_SECONDS}"
    rows += host.past_values(is_recent, _COLUMNS, too_old)
    found: dict[str, dict[str, Use]] = {each: defaultdict(Use) for each in (*GROUPINGS, "total")}
    for _, *names, started, running, idle, used in {row[0]: row for row in rows}.values():
        for grouping, name in zip(found, (*names, "total"), strict=True):
            use = found[grouping][name]
            use.idle += idle == "true"
            use.running += running == "true"
            use.started += started == "true"
            use.core_seconds += int(float(used))
    found["total"].setdefault("total", Use())
    return found
