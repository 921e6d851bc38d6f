"""Bring the jobs that are already queued in line with the map."""

from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.policy.schema import Policy
from poolgate.router import gateway, identity, routes
from poolgate.router.stamps import all_stamps
from poolgate.router.tags.stamps import stamps as tag_stamps
from poolgate.startd_hooks.worker.clauses import IO_REQUEST
from poolgate.text.quoting import classad_string, old_classad_literal
from poolgate.waiting import wait_for

RECONFIG_SECONDS = 60


def follow_map(policy: Policy, host: Host, version: str) -> None:
    _wait_for_map(host, identity.MAP, policy.map_path("schedd"), version)
    # The periodic rule would do this too, but later, and not to a copy that runs in this pool.
    if recall := host.live_knob("SYSTEM_PERIODIC_REMOVE_Poolgate"):
        remove_copies(host, recall, "poolgate: the submitter may no longer use this route")
    open_pools = host.live_knob("FLOCK_TO") if policy.flocking else ""
    for attribute, expression in all_stamps(policy, open_pools).items():
        had_stale = _restamp(host, policy.map_path("schedd"), attribute, expression)
        # A tag rests on what users write, which need not have the same value twice.
        if had_stale and attribute not in tag_stamps(policy.tagging):
            _confirm(host, attribute, expression)


def follow_gateway_map(policy: Policy, host: Host, version: str) -> None:
    host.run("condor_reconfig", "-schedd")  # it takes commands in turn, even with an empty queue
    _wait_for_map(host, gateway.MAP, policy.map_path("gateway"), version)
    refused = f"JobStatus != 3 && ({host.live_knob('SYSTEM_PERIODIC_REMOVE_PoolgateGateway')})"
    host.act_on_jobs(
        refused, "condor_rm", "-constraint", refused, "-reason", gateway.REMOVAL_REASON
    )


def _wait_for_map(host: Host, name: str, path: Path, version: str) -> None:
    has_old_map = f'userMap("{name}.version", "map") =!= {classad_string(version)}'
    wait_for(f"the schedd to load {path}", lambda: not host.has_job(has_old_map), RECONFIG_SECONDS)


def remove_copies(host: Host, constraint: str, reason: str) -> None:
    constraint = f"{routes.IS_COPY} && JobStatus != 3 && JobStatus != 4 && ({constraint})"
    host.act_on_jobs(constraint, "condor_rm", "-constraint", constraint, "-reason", reason)


def _restamp(host: Host, map_file: Path, attribute: str, expression: str) -> bool:
    wrong = f"{attribute} =!= {expression}"
    # An expression that a user wrote may be right today and someone else's name tomorrow.
    is_number = attribute == IO_REQUEST
    quote = '""' if is_number else '"\\""'
    literal = str if is_number else old_classad_literal
    stale = f"({wrong} || unparse({attribute}) =!= strcat({quote}, {attribute}, {quote}))"
    if not host.has_job(stale) and not host.has_job(stale, "-factory"):
        return False
    with_map = host.with_maps({identity.MAP: map_file})  # slow to start if the map is large
    for cluster, value in with_map.values(stale, ["ClusterId", expression], "-factory"):
        edit = ("condor_qedit", cluster, attribute, literal(value))
        host.act_on_jobs(f"ClusterId == {cluster}", *edit)
    for user, value in sorted(set(with_map.values(stale, ["User", expression]))):
        theirs = (
            f"User =?= {classad_string(user)} && string({expression}) =?= {classad_string(value)}"
        )
        host.act_on_jobs(theirs, "condor_qedit", "-constraint", theirs, attribute, literal(value))
    return True


def _confirm(host: Host, attribute: str, expression: str) -> None:
    """The schedd drops some forbidden edits without a word."""
    if left := host.values(f"{attribute} =!= {expression}", ["ClusterId", "ProcId"], "-limit", "1"):
        raise PoolgateError(
            f"the schedd kept the old {attribute} of job {'.'.join(left[0])}; "
            "run poolgate as one of its QUEUE_SUPER_USERS, such as root"
        )
