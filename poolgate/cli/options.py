"""Options that several commands share."""

from pathlib import Path

import click

lazy from poolgate.files import exists
lazy from poolgate.policy.loading import DEFAULT_PATH, find_policy, load_policy
lazy from poolgate.policy.schema import Policy
lazy from poolgate.policy.values import parse_duration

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
    if (seconds := parse_duration(text)) > _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is over 100 years")
    return seconds


def names_policy() -> bool:
    return _POLICY in click.get_current_context().meta


def policy_path() -> Path:
    return find_policy(click.get_current_context().meta.get(_POLICY))


def current_policy(optional: bool = False) -> tuple[Policy, Path]:
    """An `optional` one is empty if none is named and there is none in the usual place."""
    path = policy_path()
    if optional and path == DEFAULT_PATH and not exists(path):
        return Policy(), path
    return load_policy(path), path
