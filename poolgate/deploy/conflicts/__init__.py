"""What else in a host's HTCondor config would keep our files from working."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.deploy.conflicts.ce import ce_conflicts
from poolgate.deploy.conflicts.knobs import (
    lost_clause,
    missing_methods,
    overwritten,
    replaced,
    set_in,
)
from poolgate.deploy.conflicts.schedd import gateway_conflicts, schedd_conflicts
from poolgate.deploy.exercise import MAPS
from poolgate.deploy.host_config import config_dir
from poolgate.deploy.render import Files, write_files
from poolgate.deploy.roles import Role, version_knob
from poolgate.files import listed
from poolgate.policy.schema import Policy
from poolgate.router import suspension
from poolgate.startd_hooks.worker.token_domains import USER_DOMAIN

OLDEST_HTCONDOR = 23


@contextmanager
def _staged(host: Host, files: Files) -> Iterator[Host]:
    """The host's config as it would be with `files`, which are not yet in place."""
    real, root = config_dir(host), host.root_config()
    with tempfile.TemporaryDirectory() as name:
        mirror = Path(name, "config.d")
        mirror.mkdir()
        for path in listed(real):
            (mirror / path.name).symlink_to(path)
        write_files({mirror / p.name: content for p, content in files.items() if p.parent == real})
        named = [*split_list(host.knob("LOCAL_CONFIG_DIR"))[:-1], str(mirror)]
        Path(name, "condor_config").write_text(
            f"CONFIG_ROOT = {root.parent}\ninclude : {root}\n"
            f"LOCAL_CONFIG_DIR = {', '.join(named)}\n"
        )
        # Posing as a daemon, a tool would load our maps, however large.
        no_maps = {f"CLASSAD_USER_MAPFILE_{each}": os.devnull for each in MAPS.values()}
        yield host.with_config(Path(name, "condor_config")).with_knobs(**no_maps)


def conflicts(policy: Policy, role: Role, host: Host, files: Files) -> list[str]:
    with _staged(host, files) as future:
        return list(_conflicts(policy, role, future))


def _conflicts(policy: Policy, role: Role, host: Host) -> Iterator[str]:
    found = re.search(r"CondorVersion: ((\d+)\S+)", host.run("condor_version"))
    if found and int(found[2]) < OLDEST_HTCONDOR:
        yield f"this is HTCondor {found[1]}; poolgate needs {OLDEST_HTCONDOR}.0 or newer"
    if role == "schedd":
        yield from schedd_conflicts(policy, host)
    elif role == "ce":
        yield from ce_conflicts(policy, host)
    elif role == "gateway":
        yield from gateway_conflicts(host)
    elif role == "central-manager":
        yield from _central_manager_conflicts(policy, host)
    elif role == "startd" and "=?= true" not in host.knob("START", "STARTD"):
        yield f"{set_in(host, 'START')} replaces START; there, set POOLGATE_START instead"


def _central_manager_conflicts(policy: Policy, host: Host) -> Iterator[str]:
    for level in ("ADVERTISE_STARTD", "ADVERTISE_MASTER") if policy.has_pilots else ():
        yield from overwritten(host, {f"ALLOW_{level}": f"*@{USER_DOMAIN}"})
        yield from missing_methods(host, "COLLECTOR", level, {"idtoken"})
    if wait := suspension.longest_wait(policy):
        yield from replaced(host, "COLLECTOR", "CCB_SWEEP_INTERVAL", str(wait))
    if host.knob(version_knob("restricted_pool")):
        knob, purpose = "NEGOTIATOR_SUBMITTER_CONSTRAINT", "keeps flocking schedds to the list"
        yield from lost_clause(host, knob, "PoolgateFlocking", purpose, "NEGOTIATOR")
