"""Run-time switches for the slots of an entry's pilots: STATE/frontend/switches.json."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass

from poolgate.errors import UsageError
from poolgate.files import locked, read_state, write_state
from poolgate.policy.schema import Policy

_FILE = "frontend/switches.json"


@dataclass
class Switches:
    foreground: bool = True
    background: str | None = None  # a mode, in place of the policy's


def read_switches(policy: Policy) -> dict[str, Switches]:
    """Of the entries where any is thrown."""
    path = policy.state_dir / _FILE
    found = read_state(path, lambda data: {k: Switches(**v) for k, v in data["entries"].items()})
    return {name: each for name, each in (found or {}).items() if name in policy.entries}


def change_switches(
    policy: Policy, name: str, foreground: str | None, background: str | None, dry_run: bool
) -> dict[str, Switches]:
    if not policy.entry(name).background and background not in (None, "default"):
        raise UsageError(f"{name} has no background slot; give it `background: {{mode: off}}`")
    with nullcontext() if dry_run else locked(policy.state_dir):
        found = read_switches(policy)
        switches = found.setdefault(name, Switches())
        if foreground:
            switches.foreground = foreground == "on"
        if background:
            switches.background = None if background == "default" else background
        if not dry_run:
            thrown = {k: asdict(v) for k, v in found.items() if v != Switches()}
            write_state(policy.state_dir / _FILE, {"entries": thrown})
    return found
