"""The config text of each part."""

import sys
from pathlib import Path

from poolgate.condor.templates import render_template
from poolgate.policy.schema import Policy
from poolgate.router import ce, copies, gateway, identity, pilot_tokens, quotas, routes, suspension
from poolgate.router.stamps import all_stamps
from poolgate.startd_hooks.worker.clauses import SUSPENSION


def identity_config(policy: Policy, policy_path: Path, map_path: Path) -> str:
    stamps = all_stamps(policy, "$(FLOCK_TO)")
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
    return _render("routes.conf", policy=policy, names=names, copies=copies)


def ce_config(policy: Policy, policy_path: Path, map_path: Path) -> str:
    assert policy.ce is not None
    edited = {name.lower() for name in (*policy.ce.set, *policy.ce.set_expressions)}
    return _render(
        "ce.conf",
        ce=policy.ce,
        policy_path=policy_path,
        decides=lambda request, own: request.lower() in edited and own.lower() not in edited,
        map=ce.MAP,
        map_path=map_path,
    )


def gateway_config(policy: Policy, policy_path: Path, map_path: Path) -> str:
    return _render(
        "gateway.conf",
        gateway=policy.gateway,
        policy_path=policy_path,
        map=gateway.MAP,
        map_path=map_path,
        transform=gateway.TRANSFORM,
        schedd_facts=gateway.SCHEDD_FACTS,
        removal_reason=gateway.REMOVAL_REASON,
        quotas=quotas,
        python=sys.executable,
    )


def flocking_config(policy: Policy) -> str:
    return _render("flocking.conf", pools=policy.flocking)


def restricted_pool_config(policy: Policy, name: str) -> str:
    return _render("restricted-pool.conf", name=name, flock=policy.flock(name))


def pilots_config() -> str:
    return _render("pilots.conf", tokens=pilot_tokens)


def suspension_config(policy: Policy) -> str:
    return _render("suspension.conf", policy=policy, suspension=suspension, attribute=SUSPENSION)


def collector_config(policy: Policy) -> str:
    longest_wait = suspension.longest_wait(policy)
    return _render("collector.conf", tokens=pilot_tokens, longest_wait=longest_wait)


def low_latency_config() -> str:
    return _render("low-latency.conf")


def _render(template: str, **values: object) -> str:
    return render_template("poolgate.router", template, identity=identity, routes=routes, **values)
