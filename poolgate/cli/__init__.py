"""The `poolgate` command.

Each subcommand is a module. It imports what does the work lazily, so that help and completion
are quick.
"""

import errno
import logging
from importlib import import_module
from typing import Any

import click

from poolgate.cli.options import policy_option
from poolgate.errors import PoolgateError
from poolgate.usage import COMMANDS, HELP, HELP_OPTIONS
lazy from poolgate.policy.section import suggest

_REMEDIES = {
    errno.EACCES: "run this as root",
    errno.EPERM: "run this as root",
    errno.ENOSPC: "free some space, and run this again",
    errno.EDQUOT: "free some of your quota, and run this again",
}


class Main(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"poolgate.cli.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {args[0]!r}; {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def get_help(self, ctx: click.Context) -> str:
        return HELP

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PoolgateError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # click ends quietly on this
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            remedy = f"; {_REMEDIES[error.errno]}" if error.errno in _REMEDIES else ""
            click.echo(f"error: {place}{error.strerror or error}{remedy}", err=True)
            ctx.exit(1)


@click.group(cls=Main, context_settings={"help_option_names": HELP_OPTIONS})
@policy_option
@click.version_option(package_name="poolgate")
def main() -> None:
    # Only our own logger: urllib3's would print URLs, with any secret in their query.
    log = logging.getLogger("poolgate")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
