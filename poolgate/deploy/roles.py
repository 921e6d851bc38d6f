"""The roles that a host can have, and how to tell which it has."""

from typing import Literal

from poolgate.condor.host import Host

Role = Literal["schedd", "ce", "gateway", "central-manager", "startd"]
ROLES: tuple[Role, ...] = ("schedd", "ce", "gateway", "central-manager", "startd")
ROLES_WITH_MAPS: tuple[Role, ...] = ("schedd", "ce", "gateway")

# 99: after the files that set HTCondor's lists outright, such as the CE's 02-ce-condor.conf.
DROP_INS: dict[Role, dict[str, str]] = {
    "schedd": {
        "identity": "99-poolgate-identity.conf",
        "flocking": "99-poolgate-flocking.conf",
        "pilots": "99-poolgate-pilots.conf",
        "suspension": "99-poolgate-suspension.conf",
        "routes": "99-poolgate-routes.conf",
        "schedd_timers": "90-poolgate-low-latency.conf",
    },
    "ce": {"ce": "99-poolgate-ce.conf", "ce_timers": "90-poolgate-ce-low-latency.conf"},
    "gateway": {"gateway": "99-poolgate-gateway.conf"},
    "central-manager": {
        "collector": "99-poolgate-collector.conf",
        "restricted_pool": "99-poolgate-restricted-pool.conf",
        "cm_timers": "90-poolgate-cm-low-latency.conf",
    },
    "startd": {"startd": "99-poolgate-startd.conf"},
}
AUTHENTICATION_MAP = "95-poolgate.conf"  # after the CE's 90-ban.conf, so that its bans win


def host_for(role: Role, host: Host) -> Host:
    return host.compute_element() if role == "ce" else host


def version_knob(part: str) -> str:
    return f"POOLGATE_{part.upper()}_VERSION"


def installed_version(role: Role, host: Host) -> str:
    """Read from HTCondor's config, so it does not matter who put the files there."""
    return host_for(role, host).knob_if_installed(version_knob(next(iter(DROP_INS[role]))))
