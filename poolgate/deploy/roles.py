"""The roles that a host can have, and how to tell which it has."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from poolgate.condor.host import Host

if TYPE_CHECKING:
    from poolgate.policy.schema import Policy

Role = Literal["schedd", "ce", "central-manager"]
ROLES: tuple[Role, ...] = ("schedd", "ce", "central-manager")
ROLES_WITH_MAPS: tuple[Role, ...] = ("schedd", "ce")
STOCK_CE_CONFIG = Path("/etc/condor-ce/condor_config")

# 99: after the files that set HTCondor's lists outright, such as the CE's 02-ce-condor.conf.
DROP_INS: dict[Role, dict[str, str]] = {
    "schedd": {
        "identity": "99-poolgate-identity.conf",
        "routes": "99-poolgate-routes.conf",
        "schedd_timers": "90-poolgate-low-latency.conf",
    },
    "ce": {"ce": "99-poolgate-ce.conf", "ce_timers": "90-poolgate-ce-low-latency.conf"},
    "central-manager": {"cm_timers": "90-poolgate-cm-low-latency.conf"},
}
AUTHENTICATION_MAP = "95-poolgate.conf"  # after the CE's 90-ban.conf, so that its bans win


def host_for(role: Role, host: Host) -> Host:
    """An HTCondor-CE has a config of its own, beside the batch system's."""
    if role != "ce":
        return host
    stock = STOCK_CE_CONFIG if STOCK_CE_CONFIG.exists() else None
    return host.with_config(host.environment.get("POOLGATE_CE_CONFIG") or stock)


def version_knob(part: str) -> str:
    return f"POOLGATE_{part.upper()}_VERSION"


def installed_version(role: Role, host: Host) -> str:
    """Read from HTCondor's config, so it does not matter who put the files there."""
    host = host_for(role, host)
    return host.knob(version_knob(next(iter(DROP_INS[role])))) if host.is_configured() else ""


def map_path(policy: "Policy", role: Role) -> Path:
    return policy.state_dir / "maps" / f"{role}.map"
