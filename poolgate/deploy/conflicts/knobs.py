"""Tests of single knobs. Each names the file at fault, and the remedy."""

import re
from collections.abc import Iterator
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.policy.routes import Credential

_METHODS = {"proxy": "SSL", "scitoken": "SCITOKEN", "idtoken": "(ID)?TOKEN"}


def overwritten(host: Host, needed: dict[str, str]) -> Iterator[str]:
    for knob, item in needed.items():
        daemon = "JOB_ROUTER" if knob.startswith("JOB_ROUTER") else "SCHEDD"
        if item not in split_list(host.knob(knob, daemon)):
            yield (
                f"{set_in(host, knob)} replaces {knob} and drops {item}; "
                f"there, write {knob} = $({knob}) ..."
            )


def replaced(host: Host, daemon: str, knob: str, needed: str) -> Iterator[str]:
    if (value := host.knob(knob, daemon)) != needed:
        yield (
            f"{set_in(host, knob, daemon)} sets the {daemon}'s {knob} to {value}, but jobs wait "
            f"for a suspended pilot only with {needed}; take it out"
        )


def lost_clause(
    host: Host, knob: str, mark: str, purpose: str, daemon: str = "SCHEDD"
) -> Iterator[str]:
    if mark not in host.knob(knob, daemon):
        yield (
            f"{set_in(host, knob)} replaces {knob}, which {purpose}; "
            f"there, start it with $({knob}) &&"
        )


def missing_methods(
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


def set_in(host: Host, knob: str, daemon: str = "SCHEDD") -> str:
    said = host.attempt("condor_config_val", "-subsystem", daemon, "-verbose", knob).stdout
    place = re.search(r"# at: (.*)", said)
    return Path(place[1]).name if place else "the config"
