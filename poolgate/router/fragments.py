"""The config text of each part."""

from pathlib import Path

from poolgate.condor.templates import render_template
from poolgate.policy.schema import Policy
from poolgate.router import ce, identity, pilot_tokens, routes


def identity_config(policy: Policy, policy_path: Path, map_path: Path) -> str:
    stamps = identity.stamps(policy)
    # A job's payload can edit its own ad, and a restamp would then believe it.
    stated = [service.dn_attribute for service in policy.identity.trusted_services]
    return _render(
        "identity.conf",
        policy=policy,
        policy_path=policy_path,
        map_path=map_path,
        stamps=stamps,
        protected=dict.fromkeys([*stamps, *stated]),
    )


def routes_config(policy: Policy) -> str:
    names = {name: routes.router_name(name) for name in policy.routes}
    return _render("routes.conf", policy=policy, names=names)


def ce_config(policy: Policy, policy_path: Path, map_path: Path) -> str:
    return _render(
        "ce.conf",
        ce=policy.ce,
        policy_path=policy_path,
        map=ce.MAP,
        map_path=map_path,
    )


def pilots_config() -> str:
    return _render("pilots.conf", tokens=pilot_tokens)


def collector_config() -> str:
    return _render("collector.conf", tokens=pilot_tokens)


def low_latency_config() -> str:
    return _render("low-latency.conf")


def _render(template: str, **values: object) -> str:
    return render_template("poolgate.router", template, identity=identity, routes=routes, **values)
