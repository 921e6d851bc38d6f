import click

from poolgate.cli.options import current_policy, policy_option
from poolgate.condor.host import Host


@click.command()
@click.option("--listen", default="127.0.0.1:11001", show_default=True, metavar="HOST:PORT")
@policy_option
def serve(listen: str) -> None:
    """Tell pyglidein's clients which glideins to submit.

    It speaks plain HTTP. For other hosts, put a proxy with TLS in front of it.

    Example: poolgate serve --listen 127.0.0.1:8080
    """
    from poolgate.frontend.pyglidein.service import Service
    from poolgate.monitor import server

    server.serve(Service(current_policy()[0], Host()), listen)
