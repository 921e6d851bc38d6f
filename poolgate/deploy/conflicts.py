"""What else in a host's HTCondor config would keep our files from working."""

import pwd
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from poolgate.condor.expressions import parses
from poolgate.condor.host import Host, split_list
from poolgate.deploy.host_config import config_dir, mapfiles_dir
from poolgate.deploy.render import Files, write_files
from poolgate.deploy.roles import Role, version_knob
from poolgate.policy.routes import Credential
from poolgate.policy.schema import Policy
from poolgate.router import ce, gateway, identity, pilot_tokens, routes, suspension
from poolgate.startd_hooks.worker.clauses import SUSPENSION

OLDEST_HTCONDOR = 23
_METHODS = {"proxy": "SSL", "scitoken": "SCITOKEN", "idtoken": "(ID)?TOKEN"}


@contextmanager
def _staged(host: Host, files: Files) -> Iterator[Host]:
    """The host's config as it would be with `files`, which are not yet in place."""
    real, root = config_dir(host), host.root_config()
    with tempfile.TemporaryDirectory() as name:
        mirror = Path(name, "config.d")
        mirror.mkdir()
        for path in real.glob("*"):
            (mirror / path.name).symlink_to(path)
        write_files({mirror / p.name: content for p, content in files.items() if p.parent == real})
        named = [*split_list(host.knob("LOCAL_CONFIG_DIR"))[:-1], str(mirror)]
        Path(name, "condor_config").write_text(
            f"CONFIG_ROOT = {root.parent}\ninclude : {root}\n"
            f"LOCAL_CONFIG_DIR = {', '.join(named)}\n"
        )
        yield host.with_config(Path(name, "condor_config"))


def conflicts(policy: Policy, role: Role, host: Host, files: Files) -> list[str]:
    with _staged(host, files) as future:
        return list(_conflicts(policy, role, future))


def _conflicts(policy: Policy, role: Role, host: Host) -> Iterator[str]:
    found = re.search(r"CondorVersion: ((\d+)\S+)", host.run("condor_version"))
    if found and int(found[2]) < OLDEST_HTCONDOR:
        yield f"this is HTCondor {found[1]}; poolgate needs {OLDEST_HTCONDOR}.0 or newer"
    if role == "schedd":
        yield from _schedd_conflicts(policy, host)
    elif role == "ce":
        yield from _ce_conflicts(policy, host)
    elif role == "gateway":
        yield from _gateway_conflicts(host)
    elif role == "central-manager":
        yield from _central_manager_conflicts(policy, host)
    elif role == "startd" and "=?= true" not in host.knob("START", "STARTD"):
        yield f"{_set_in(host, 'START')} replaces START; there, set POOLGATE_START instead"


def _central_manager_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    for level in ("ADVERTISE_STARTD", "ADVERTISE_MASTER") if policy.has_pilots else ():
        yield from _overwritten(host, {f"ALLOW_{level}": f"*@{pilot_tokens.USER_DOMAIN}"})
        yield from _missing_methods(host, "COLLECTOR", level, {"idtoken"})
    if wait := suspension.longest_wait(policy):
        yield from _replaced(host, "COLLECTOR", "CCB_SWEEP_INTERVAL", str(wait))
    if host.knob(version_knob("restricted_pool")):
        knob, purpose = "NEGOTIATOR_SUBMITTER_CONSTRAINT", "keeps flocking schedds to the list"
        yield from _lost_clause(host, knob, "PoolgateFlocking", purpose, "NEGOTIATOR")


def _gateway_conflicts(host: Host) -> Iterator[str]:
    yield from _unsafe_stamps(host, gateway.TRANSFORM)
    yield from _lost_clause(host, "START_VANILLA_UNIVERSE", "PoolgateAdmitted", "holds the limits")
    yield from _overwritten(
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
        yield f"FLOCK_TO opens {both[0]} to every job; take it out in {_set_in(host, 'FLOCK_TO')}"
    elif split_list(host.knob("FLOCK_COLLECTOR_HOSTS")) != theirs + ours:
        yield "FLOCK_COLLECTOR_HOSTS is set by hand; name your own pools in FLOCK_TO alone"
    if host.is_true("FLOCK_BY_DEFAULT"):
        yield f"{_set_in(host, 'FLOCK_BY_DEFAULT')} lets every job flock; unset FLOCK_BY_DEFAULT"
    yield from _overwritten(host, {"SCHEDD_ATTRS": "PoolgateFlocking"})


def _unsafe_stamps(host: Host, transform: str) -> Iterator[str]:
    transforms = split_list(host.knob("JOB_TRANSFORM_NAMES"))
    ours = (gateway.TRANSFORM, identity.TRANSFORM)
    if transform not in takewhile(ours.__contains__, reversed(transforms)):
        yield (
            f"poolgate's transform must run last, but {_set_in(host, 'JOB_TRANSFORM_NAMES')} "
            f"makes the order {' '.join(transforms) or 'empty'}; there, write "
            "JOB_TRANSFORM_NAMES = YourNames $(JOB_TRANSFORM_NAMES)"
        )
    if host.is_true("QUEUE_ALL_USERS_TRUSTED"):
        yield "with QUEUE_ALL_USERS_TRUSTED, anyone can submit as anyone; set it to false"


def _lost_clause(
    host: Host, knob: str, mark: str, purpose: str, daemon: str = "SCHEDD"
) -> Iterator[str]:
    if mark not in host.knob(knob, daemon):
        yield (
            f"{_set_in(host, knob)} replaces {knob}, which {purpose}; "
            f"there, start it with $({knob}) &&"
        )


def _schedd_conflicts(policy: Policy, host: Host) -> Iterator[str]:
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
    yield from _overwritten(host, needed)
    if policy.has_pilots:
        knob, purpose = "START_VANILLA_UNIVERSE", "keeps users' pilots apart"
        yield from _lost_clause(host, knob, pilot_tokens.USER_DOMAIN, purpose)
        yield from _overwritten(host, {"JOB_TRANSFORM_NAMES": "PoolgateParallel"})
    if suspension.longest_wait(policy):
        ours = {"JOB_TRANSFORM_NAMES": suspension.TRANSFORM, "SYSTEM_JOB_MACHINE_ATTRS": SUSPENSION}
        yield from _overwritten(host, ours)
        for daemon in ("SHADOW", "SHARED_PORT"):
            yield from _replaced(host, daemon, "TCP_KEEPALIVE_INTERVAL", "-1")
    if policy.flocking:
        yield from _flocking_conflicts(policy, host)
    yield from _missing_methods(host, "C_GAHP_WORKER_THREAD", "CLIENT", policy.credentials_sent)
    if not policy.routes:
        return
    yield from _old_style_routes(host)
    scan = host.knob("JOB_ROUTER_SOURCE_JOB_CONSTRAINT", "JOB_ROUTER")
    if scan and not parses(scan):
        yield (
            f"the router would exit on JOB_ROUTER_SOURCE_JOB_CONSTRAINT = {scan}; in "
            f"{_set_in(host, 'JOB_ROUTER_SOURCE_JOB_CONSTRAINT')}, set it without its old value"
        )
    for knob in ("JOB_ROUTER_SCHEDD1_NAME", "JOB_ROUTER_SCHEDD2_NAME"):
        if host.knob(knob, "JOB_ROUTER"):
            yield (
                f"{knob} (in {_set_in(host, knob)}) points the router at another schedd, where "
                "poolgate could not recall jobs; unset it, and use a route with `schedd` and `pool`"
            )


def _ce_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    assert policy.ce is not None
    for key in ("shared_account", "refused_account"):
        try:
            pwd.getpwnam(getattr(policy.ce, key) or "root")
        except KeyError:
            yield f"ce.{key}: this host has no account {getattr(policy.ce, key)}; create it"
    if policy.ce.priority and policy.ce.priority.fqan and not host.is_true("USE_VOMS_ATTRIBUTES"):
        yield "ce.priority.fqan needs USE_VOMS_ATTRIBUTES = true, and the VO's files in vomsdir"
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
    yield from _overwritten(
        host,
        {
            "SUBMIT_REQUIREMENT_NAMES": "Poolgate",
            "SYSTEM_PERIODIC_REMOVE_NAMES": "PoolgateCE",
            "SCHEDD_CLASSAD_USER_MAP_NAMES": ce.MAP,
            "JOB_ROUTER_CLASSAD_USER_MAP_NAMES": ce.MAP,
            "JOB_ROUTER_ROUTE_NAMES": "PoolgateCE",
        },
    )
    yield from _old_style_routes(host)
    yield from _other_batch_system(policy.ce.batch, host)
    yield from _missing_methods(host, "SCHEDD", "WRITE", set(policy.ce.credentials))


def _other_batch_system(batch: str, host: Host) -> Iterator[str]:
    names = split_list(host.knob("JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER"))
    theirs = [host.knob(f"JOB_ROUTER_ROUTE_{n}", "JOB_ROUTER") for n in names if n != "PoolgateCE"]
    found = [re.search(r"(?i)GridResource\W+batch (\w+)", text) for text in theirs]
    used = {match[1].lower() if match else "condor" for match in found}
    if used and batch not in used:
        yield f"ce.batch is {batch}, but this CE's routes lead to {', '.join(sorted(used))}; set it"


def _overwritten(host: Host, needed: dict[str, str]) -> Iterator[str]:
    for knob, item in needed.items():
        daemon = "JOB_ROUTER" if knob.startswith("JOB_ROUTER") else "SCHEDD"
        if item not in split_list(host.knob(knob, daemon)):
            yield (
                f"{_set_in(host, knob)} replaces {knob} and drops {item}; "
                f"there, write {knob} = $({knob}) ..."
            )


def _replaced(host: Host, daemon: str, knob: str, needed: str) -> Iterator[str]:
    if (value := host.knob(knob, daemon)) != needed:
        yield (
            f"{_set_in(host, knob, daemon)} sets the {daemon}'s {knob} to {value}, but jobs wait "
            f"for a suspended pilot only with {needed}; take it out"
        )


def _old_style_routes(host: Host) -> Iterator[str]:
    """The router runs only the named routes once any is named."""
    names = split_list(host.knob("JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER"))
    if all(name.startswith("Poolgate") for name in names):
        for knob in ("JOB_ROUTER_ENTRIES", "JOB_ROUTER_ENTRIES_FILE", "JOB_ROUTER_ENTRIES_CMD"):
            if host.knob(knob, "JOB_ROUTER"):
                yield f"ours would switch off {knob}; name its routes in JOB_ROUTER_ROUTE_NAMES"


def _missing_methods(
    host: Host, daemon: str, level: str, credentials: set[Credential]
) -> Iterator[str]:
    knob = f"SEC_{level}_AUTHENTICATION_METHODS"
    methods = host.knob(knob, daemon) or host.knob("SEC_DEFAULT_AUTHENTICATION_METHODS", daemon)
    missing = [
        kind
        for kind in sorted(credentials)
        if methods and not re.search(rf"(?i)\b{_METHODS[kind]}S?\b", methods)
    ]
    if missing:
        yield (
            f"{daemon}.{knob} ({methods}) has no method for a {' or '.join(missing)}; add it "
            "(SSL, SCITOKENS, IDTOKENS), or shorten `credentials` in the policy"
        )


def _set_in(host: Host, knob: str, daemon: str = "SCHEDD") -> str:
    said = host.attempt("condor_config_val", "-subsystem", daemon, "-verbose", knob).stdout
    place = re.search(r"# at: (.*)", said)
    return Path(place[1]).name if place else "the config"
