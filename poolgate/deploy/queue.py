"""Bring the jobs that are already queued in line with the map."""

from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.policy.schema import Policy
from poolgate.router import identity, routes
from poolgate.text.quoting import classad_string, old_classad_literal
from poolgate.waiting import wait_for

RECONFIG_SECONDS = 60


def follow_map(policy: Policy, host: Host, version: str) -> None:
    has_old_map = f"{identity.MAP_VERSION} =!= {classad_string(version)}"
    wait_for(
        f"the schedd to load {policy.map_path('schedd')}",
        lambda: not host.has_job(has_old_map),
        RECONFIG_SECONDS,
    )
    # The periodic rule would do this too, but later, and not to a copy that runs in this pool.
    if recall := host.live_knob("SYSTEM_PERIODIC_REMOVE_Poolgate"):
        remove_copies(host, recall, "poolgate: the submitter may no longer use this route")
    for attribute, expression in identity.stamps(policy).items():
        _restamp(host, policy.map_path("schedd"), attribute, expression)


def remove_copies(host: Host, constraint: str, reason: str) -> None:
    constraint = f"{routes.IS_COPY} && JobStatus != 3 && JobStatus != 4 && ({constraint})"
    host.act_on_jobs(constraint, "condor_rm", "-constraint", constraint, "-reason", reason)


def _restamp(host: Host, map_file: Path, attribute: str, expression: str) -> None:
    wrong = f"{attribute} =!= {expression}"
    # An expression that a user wrote may be right today and someone else's name tomorrow.
    stale = f'({wrong} || unparse({attribute}) =!= strcat("\\"", {attribute}, "\\""))'
    if not host.has_job(stale) and not host.has_job(stale, "-factory"):
        return
    with_map = host.with_maps({identity.MAP: map_file})  # slow to start if the map is large
    for cluster, value in with_map.values(stale, ["ClusterId", expression], "-factory"):
        host.act_on_jobs(
            f"ClusterId == {cluster}",
            "condor_qedit",
            cluster,
            attribute,
            old_classad_literal(value),
        )
    for user, value in sorted(set(with_map.values(stale, ["User", expression]))):
        theirs = f"User =?= {classad_string(user)} && {expression} =?= {classad_string(value)}"
        host.act_on_jobs(
            theirs, "condor_qedit", "-constraint", theirs, attribute, old_classad_literal(value)
        )
    # The schedd drops some forbidden edits without a word.
    if left := host.values(wrong, ["ClusterId", "ProcId"], "-limit", "1"):
        raise PoolgateError(
            f"the schedd kept the old {attribute} of job {'.'.join(left[0])}; "
            "run poolgate as one of its QUEUE_SUPER_USERS, such as root"
        )
