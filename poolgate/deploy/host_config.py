"""Where our files go in a host's HTCondor config, and whether they would work there."""

import pwd
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poolgate.condor.expressions import parses
from poolgate.condor.host import Host, split_list
from poolgate.deploy.render import Files, write_files
from poolgate.deploy.roles import Role
from poolgate.errors import PoolgateError
from poolgate.policy.schema import Credential, Policy
from poolgate.router import ce, identity, pilot_tokens, routes

OLDEST_HTCONDOR = 23
_METHODS = {"proxy": "SSL", "scitoken": "SCITOKEN", "idtoken": "(ID)?TOKEN"}


def config_dir(host: Host) -> Path:
    named = split_list(host.knob("LOCAL_CONFIG_DIR"))
    if not named:
        raise PoolgateError(
            f"HTCondor has no config.d; set LOCAL_CONFIG_DIR in {host.root_config()}"
        )
    return Path(named[-1])  # earlier ones hold the packages' defaults


def mapfiles_dir(host: Host) -> Path | None:
    """The first folder that the authentication map includes."""
    mapfile = Path(host.knob("CERTIFICATE_MAPFILE"))
    text = mapfile.read_text("utf-8", "replace") if mapfile.is_file() else ""
    included = (
        mapfile.parent / name for name in re.findall(r'(?m)^\s*@include\s+"?([^\s"]+)', text)
    )
    return next((path for path in included if path.is_dir()), None)


def folders(role: Role, host: Host) -> tuple[Path, Path | None]:
    return config_dir(host), mapfiles_dir(host) if role == "ce" else None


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
    """What else in the host's config would keep `files` from working."""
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
    elif role == "central-manager" and policy.frontend:
        for level in ("ADVERTISE_STARTD", "ADVERTISE_MASTER"):
            yield from _overwritten(host, {f"ALLOW_{level}": f"*@{pilot_tokens.USER_DOMAIN}"})
            yield from _missing_methods(host, "COLLECTOR", level, {"idtoken"})
    elif role == "startd" and "=?= true" not in host.knob("START", "STARTD"):
        yield f"{_set_in(host, 'START')} replaces START; there, set POOLGATE_START instead"


def _schedd_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    transforms = split_list(host.knob("JOB_TRANSFORM_NAMES"))
    if transforms[-1:] != [identity.TRANSFORM]:
        yield (
            f"poolgate's transform must run last, but {_set_in(host, 'JOB_TRANSFORM_NAMES')} "
            f"makes the order {' '.join(transforms) or 'empty'}; there, write "
            "JOB_TRANSFORM_NAMES = YourNames $(JOB_TRANSFORM_NAMES)"
        )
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
    if policy.frontend and pilot_tokens.USER_DOMAIN not in host.knob("START_VANILLA_UNIVERSE"):
        yield (
            f"{_set_in(host, 'START_VANILLA_UNIVERSE')} replaces START_VANILLA_UNIVERSE, which "
            "keeps users' pilots apart; there, start it with $(START_VANILLA_UNIVERSE) &&"
        )
    if host.is_true("QUEUE_ALL_USERS_TRUSTED"):
        yield "with QUEUE_ALL_USERS_TRUSTED, anyone can submit as anyone; set it to false"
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


def _set_in(host: Host, knob: str) -> str:
    said = host.attempt("condor_config_val", "-subsystem", "SCHEDD", "-verbose", knob).stdout
    place = re.search(r"# at: (.*)", said)
    return Path(place[1]).name if place else "the config"
