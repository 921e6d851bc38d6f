"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from poolgate.policy.schema import Policy

_POLICY = "poolgate.policy"
_LONGEST_SECONDS = 100 * 365 * 86400  # a date far beyond could be stored, but never printed


def _remember(context: click.Context, _: click.Parameter, value: Path | None) -> None:
    if value:
        context.meta[_POLICY] = value


policy_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    expose_value=False,
    callback=_remember,
    help="The policy. Default: $POOLGATE_CONFIG, HTCondor's POOLGATE_POLICY, "
    "then /etc/poolgate/poolgate.yaml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change.")


def duration(text: str) -> int:
    from poolgate.policy.values import parse_duration

    if (seconds := parse_duration(text)) > _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is over 100 years")
    return seconds


def names_policy() -> bool:
    return _POLICY in click.get_current_context().meta


def policy_path() -> Path:
    from poolgate.policy.loading import find_policy

    return find_policy(click.get_current_context().meta.get(_POLICY))


def current_policy(optional: bool = False) -> tuple["Policy", Path]:
    """An `optional` one is empty if none is named and there is none in the usual place."""
    from poolgate.policy.loading import DEFAULT_PATH, load_policy
    from poolgate.policy.schema import Policy

    path = policy_path()
    if optional and path == DEFAULT_PATH and not path.exists():
        return Policy(), path
    return load_policy(path), path
