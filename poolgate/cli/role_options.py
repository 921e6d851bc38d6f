"""The options that `render` and `install` share."""

import click

from poolgate.cli import names
from poolgate.deploy.roles import ROLES

role_option = click.option(
    "--role", type=click.Choice(ROLES), required=True, help="What the host is."
)
entry_option = click.option(
    "--entry",
    shell_complete=names.entries,
    help="With --role startd: take the jobs that this entry takes.",
)
pool_option = click.option(
    "--pool",
    shell_complete=names.flocks,
    help="With --role central-manager: this is that pool of the policy's `flocking`.",
)


def stands_for(role: str, entry: str | None, pool: str | None) -> str | None:
    """The one of those two options that goes with the role."""
    if (entry and role != "startd") or (pool and role != "central-manager"):
        raise click.UsageError("--entry goes with --role startd, and --pool with central-manager")
    return entry or pool
