"""Who is stopped at a gateway: STATE/gateway/stopped.json."""

from poolgate.files import read_state, write_state
from poolgate.policy.schema import Policy

_FILE = "gateway/stopped.json"


def read_stops(policy: Policy) -> list[str]:
    """Institutions and people."""
    return read_state(policy.state_dir / _FILE, lambda stored: list(stored["stopped"])) or []


def write_stops(policy: Policy, names: list[str]) -> None:
    write_state(policy.state_dir / _FILE, {"stopped": names})
