"""What would undo our stamps, routes or limits on a schedd or a gateway."""

from collections.abc import Iterator
from itertools import takewhile

from poolgate.condor.expressions import parses
from poolgate.condor.host import Host, split_list
from poolgate.deploy.conflicts.knobs import (
    lost_clause,
    missing_methods,
    overwritten,
    replaced,
    set_in,
)
from poolgate.deploy.conflicts.router import switched_off, their_routes
from poolgate.policy.schema import Policy
from poolgate.router import copies, gateway, identity, routes, suspension
from poolgate.startd_hooks.worker.clauses import SUSPENSION
from poolgate.startd_hooks.worker.token_domains import USER_DOMAIN


def schedd_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    yield from _unsafe_stamps(host, identity.TRANSFORM)
    needed = {
        "PROTECTED_JOB_ATTRS": identity.SUBMITTER,
        "IMMUTABLE_JOB_ATTRS": routes.ROUTED_FOR,
        "SYSTEM_PERIODIC_REMOVE_NAMES": "Poolgate",
    }
    for daemon in ("SCHEDD", "JOB_ROUTER", "GRIDMANAGER"):
        needed[f"{daemon}_CLASSAD_USER_MAP_NAMES"] = identity.MAP
    if policy.routes:
        needed |= {"DAEMON_LIST": "JOB_ROUTER", "JOB_ROUTER_ROUTE_NAMES": "Poolgate"}
        needed |= dict.fromkeys(("JOB_TRANSFORM_NAMES", "SUBMIT_REQUIREMENT_NAMES"), copies.GUARD)
    yield from overwritten(host, needed)
    if policy.has_pilots:
        knob, purpose = "START_VANILLA_UNIVERSE", "keeps users' pilots apart"
        yield from lost_clause(host, knob, USER_DOMAIN, purpose)
        yield from overwritten(host, {"JOB_TRANSFORM_NAMES": "PoolgateParallel"})
    if suspension.longest_wait(policy):
        ours = {"JOB_TRANSFORM_NAMES": suspension.TRANSFORM, "SYSTEM_JOB_MACHINE_ATTRS": SUSPENSION}
        yield from overwritten(host, ours)
        for daemon in ("SHADOW", "SHARED_PORT"):
            yield from replaced(host, daemon, "TCP_KEEPALIVE_INTERVAL", "-1")
    if policy.flocking:
        yield from _flocking_conflicts(policy, host)
    yield from missing_methods(host, "C_GAHP_WORKER_THREAD", "CLIENT", policy.credentials_sent)
    if not policy.routes:
        return
    yield from switched_off(host, their_routes(host))
    scan = host.knob("JOB_ROUTER_SOURCE_JOB_CONSTRAINT", "JOB_ROUTER")
    if scan and not parses(scan):
        yield (
            f"the router would exit on JOB_ROUTER_SOURCE_JOB_CONSTRAINT = {scan}; in "
            f"{set_in(host, 'JOB_ROUTER_SOURCE_JOB_CONSTRAINT')}, set it without its old value"
        )
    for knob in ("JOB_ROUTER_SCHEDD1_NAME", "JOB_ROUTER_SCHEDD2_NAME"):
        if host.knob(knob, "JOB_ROUTER"):
            yield (
                f"{knob} (in {set_in(host, knob)}) points the router at another schedd, where "
                "poolgate could not recall jobs; unset it, and use a route with `schedd` and `pool`"
            )


def gateway_conflicts(host: Host) -> Iterator[str]:
    yield from _unsafe_stamps(host, gateway.TRANSFORM)
    yield from lost_clause(host, "START_VANILLA_UNIVERSE", "PoolgateAdmitted", "holds the limits")
    yield from overwritten(
        host,
        {
            "PROTECTED_JOB_ATTRS": "PoolgateAdmitted",
            "IMMUTABLE_JOB_ATTRS": "PoolgateUser",
            "SUBMIT_REQUIREMENT_NAMES": "PoolgateGateway",
            "SYSTEM_PERIODIC_REMOVE_NAMES": "PoolgateGateway",
            "SCHEDD_CLASSAD_USER_MAP_NAMES": gateway.MAP,
            "DAEMON_LIST": "POOLGATE_ADMIT",
        },
    )


def _flocking_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    ours = [flock.pool for flock in policy.flocking.values()]
    theirs = split_list(host.knob("FLOCK_TO"))
    if both := [pool for pool in ours if pool in theirs]:
        yield f"FLOCK_TO opens {both[0]} to every job; take it out in {set_in(host, 'FLOCK_TO')}"
    elif split_list(host.knob("FLOCK_COLLECTOR_HOSTS")) != theirs + ours:
        yield "FLOCK_COLLECTOR_HOSTS is set by hand; name your own pools in FLOCK_TO alone"
    if host.is_true("FLOCK_BY_DEFAULT"):
        yield f"{set_in(host, 'FLOCK_BY_DEFAULT')} lets every job flock; unset FLOCK_BY_DEFAULT"
    yield from overwritten(host, {"SCHEDD_ATTRS": "PoolgateFlocking"})


def _unsafe_stamps(host: Host, transform: str) -> Iterator[str]:
    transforms = split_list(host.knob("JOB_TRANSFORM_NAMES"))
    # HTCondor 25 appends PelicanRetry after all config. It sets only attributes of its own.
    ours = (gateway.TRANSFORM, identity.TRANSFORM, "PelicanRetry")
    if transform not in takewhile(ours.__contains__, reversed(transforms)):
        yield (
            f"poolgate's transform must run last, but {set_in(host, 'JOB_TRANSFORM_NAMES')} "
            f"makes the order {' '.join(transforms) or 'empty'}; there, write "
            "JOB_TRANSFORM_NAMES = YourNames $(JOB_TRANSFORM_NAMES)"
        )
    if host.is_true("QUEUE_ALL_USERS_TRUSTED"):
        yield "with QUEUE_ALL_USERS_TRUSTED, anyone can submit as anyone; set it to false"
