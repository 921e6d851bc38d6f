import click

from poolgate.cli.options import current_policy, policy_option
from poolgate.condor.host import Host
lazy from poolgate.monitor import server


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:11001",
    show_default=True,
    metavar="HOST:PORT",
    help="The address to serve at.",
)
@click.option(
    "--page-listen",
    metavar="HOST:PORT",
    help="An address for the page and metrics alone. Default: that of --listen; with pyglidein "
    "and no monitor.password_file, 127.0.0.1:11002.",
)
@policy_option
def serve(listen: str, page_listen: str | None) -> None:
    """Serve the web page, Prometheus' metrics and pyglidein's clients, and write events.

    It speaks plain HTTP. For other hosts, set monitor.password_file, and put a proxy with TLS in
    front of it.

    \b
    Examples:
      poolgate serve --listen 127.0.0.1:8080
    """
    server.serve(*current_policy(), Host(), listen, page_listen)
