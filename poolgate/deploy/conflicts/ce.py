"""What would keep a CE from holding to the list, or send our jobs astray."""

import re
from collections.abc import Iterator

from poolgate.condor.host import Host
from poolgate.deploy.conflicts.knobs import missing_methods, overwritten, set_in
from poolgate.deploy.conflicts.router import TheirRoute, switched_off, their_routes
from poolgate.deploy.host_config import has_account, mapfiles_dir
from poolgate.policy.routes import CePriority
from poolgate.policy.schema import Policy
from poolgate.router import ce

_ROUND_ROBIN = "JOB_ROUTER_ROUND_ROBIN_SELECTION"


def ce_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    assert policy.ce is not None
    for key in ("shared_account", "refused_account"):
        if (account := getattr(policy.ce, key)) and not has_account(account):
            yield f"ce.{key}: this host has no account {account}; create it"
    if not mapfiles_dir(host):
        yield (
            "the CE's CERTIFICATE_MAPFILE includes no folder for our lines; add one, as in "
            "`@include /etc/condor-ce/mapfiles.d/`"
        )
    if not host.is_true("CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS"):
        yield (
            "set CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS = true, as HTCondor-CE does, and write your "
            "own patterns as /.../; without it, each DN is a pattern that other people can match"
        )
    yield from overwritten(
        host,
        {
            "SUBMIT_REQUIREMENT_NAMES": "Poolgate",
            "SYSTEM_PERIODIC_REMOVE_NAMES": "PoolgateCE",
            "SCHEDD_CLASSAD_USER_MAP_NAMES": ce.MAP,
            "JOB_ROUTER_CLASSAD_USER_MAP_NAMES": ce.MAP,
            "JOB_ROUTER_ROUTE_NAMES": "PoolgateCE",
        },
    )
    if host.is_true(_ROUND_ROBIN):
        yield (
            f"with {_ROUND_ROBIN}, our members' jobs would take the other routes too, without "
            f"our edits; unset it in {set_in(host, _ROUND_ROBIN)}"
        )
    routes = their_routes(host)
    yield from switched_off(host, routes)
    yield from _other_batch_system(policy.ce.batch, routes)
    if policy.ce.priority:
        yield from _priority_conflicts(policy.ce.priority, host, routes)
    yield from missing_methods(host, "SCHEDD", "WRITE", set(policy.ce.credentials))


def _priority_conflicts(
    priority: CePriority, host: Host, routes: list[TheirRoute]
) -> Iterator[str]:
    # The second is on by default from 23.5, and unknown before.
    if priority.fqan and not all(
        map(host.is_true, ("USE_VOMS_ATTRIBUTES", "AUTH_SSL_USE_VOMS_IDENTITY"))
    ):
        yield (
            "ce.priority.fqan needs USE_VOMS_ATTRIBUTES = true, the VO's files in vomsdir, and "
            "HTCondor 23.5 or newer with AUTH_SSL_USE_VOMS_IDENTITY left on"
        )
    yield from overwritten(host, {"JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES": "PoolgatePriority"})
    if old := [route.name for route in routes if route.is_old_style and route.is_on]:
        yield (
            f"ce.priority: no transform applies to {', '.join(old)} of JOB_ROUTER_ENTRIES, so any "
            f"job there could name {priority.accounting_group}; write each as "
            "JOB_ROUTER_ROUTE_<name>"
        )


def _other_batch_system(batch: str, routes: list[TheirRoute]) -> Iterator[str]:
    used = sorted({_destination(route) for route in routes if route.is_on})
    if used and batch not in used:
        remedy = "ours cannot go over SSH" if all("@" in each for each in used) else "set it"
        yield f"ce.batch is {batch}, but this CE's routes lead to {', '.join(used)}; {remedy}"


def _destination(route: TheirRoute) -> str:
    """Such as "slurm", or "slurm user@host" for a cluster that is reached over SSH."""
    found = re.search(r'(?i)GridResource\W+batch (\w+)(?:[^"\n]*? ([^\s"]+@[^\s"]+))?', route.text)
    return " ".join(filter(None, [found[1].lower(), found[2]])) if found else "condor"
