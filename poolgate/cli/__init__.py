"""The `poolgate` command. Each subcommand is a module, imported only when it runs."""

import logging
from importlib import import_module
from typing import Any

import click

from poolgate.cli.options import policy_option
from poolgate.errors import PoolgateError

COMMANDS = {
    "init": "Write a commented policy to start from.",
    "check": "Check the policy, and have HTCondor's tools try its config.",
    "render": "Print a role's config, or write it to a folder.",
    "install": "Install a role on this host's HTCondor.",
    "uninstall": "Take poolgate out of this host's HTCondor.",
    "lists": "Refresh and inspect the lists of people.",
    "explain": "Say why a job is routed, or is not.",
    "frontend": "Keep the right pilots coming at each entry.",
    "pilot": "Start a pilot by hand, and make what it needs.",
    "tags": "Learn which workflows need the network, and see why.",
    "overflow": "Run your waiting jobs in the global pool, through a gateway.",
    "gateway": "See and control the pilots that institutions send to this gateway.",
    "campaign": "Run what is missing of an analysis or a production.",
    "status": "Say whether all is well and, if not, why.",
    "serve": "Serve the web page, metrics and pyglidein's clients, and write events.",
    "demo": "Route a job through real HTCondor pools on loopback.",
    "testbed": "Try a policy by hand, on real HTCondor pools on loopback.",
}


class Main(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"poolgate.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(COMMANDS.items())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PoolgateError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # click ends quietly on this
        except OSError as error:
            remedy = "; run this as root" if isinstance(error, PermissionError) else ""
            click.echo(f"error: {error.filename or 'system'}: {error.strerror}{remedy}", err=True)
            ctx.exit(1)


@click.group(cls=Main, context_settings={"help_option_names": ["-h", "--help"]})
@policy_option
@click.version_option(package_name="poolgate")
def main() -> None:
    """Decide who may run where across HTCondor pools, from one policy file."""
    # Only our own logger: urllib3's would print URLs, with any secret in their query.
    log = logging.getLogger("poolgate")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
