import time
from dataclasses import asdict

import click

from poolgate.cli import names
from poolgate.cli.options import (
    current_policy,
    dry_run_option,
    duration,
    json_option,
    policy_option,
)
from poolgate.cli.output import print_json, print_table, waits_for
from poolgate.condor.host import Host
lazy from poolgate.deploy.gateway import require_gateway, set_stopped
lazy from poolgate.deploy.stops import read_stops
lazy from poolgate.monitor.gateway_use import GROUPINGS, read_use
lazy from poolgate.router import warden


@click.group()
def gateway() -> None:
    """See and control the pilots that institutions send to this gateway.

    \b
    Examples:
      poolgate gateway report
      poolgate gateway stop notre-dame
    """


@gateway.command()
@click.option(
    "--since", type=duration, default="30d", show_default=True, help="How far back to count."
)
@policy_option
@json_option
@waits_for("the schedd and its history")
def report(since: int, as_json: bool) -> None:
    """Print the use by user, institution and site, and who is stopped.

    \b
    Examples:
      poolgate gateway report --since 7d
    """
    policy, host = current_policy()[0], Host()
    require_gateway(host)
    use, stops = read_use(host, since), read_stops(policy)
    total = use.pop("total")["total"]
    if as_json:
        tables = {key: {n: asdict(each) for n, each in use[key].items()} for key in GROUPINGS}
        print_json({**tables, "total": asdict(total), "stopped": stops})
    else:
        for key in GROUPINGS:
            rows = [
                [name, each.idle, each.running, each.started, f"{each.core_seconds / 3600:.2f}"]
                for name, each in (*sorted(use[key].items()), ("total", total))
            ]
            print_table([key, "idle", "running", "started", "core-hours"], rows)
            click.echo()
        click.echo(f"stopped: {', '.join(stops) or 'nobody'}")
    run = warden.last_run(host)
    patience = 120 + 3 * (policy.gateway.interval if policy.gateway else 0)
    if not run or run.error or run.started < time.time() - patience:
        cause = (run and run.error) or "it is not running; see HTCondor's MasterLog"
        click.echo(f"warning: no pilot can start, as `gateway admit` fails: {cause}", err=True)


@gateway.command()
@click.argument("name", shell_complete=names.institutions)
@policy_option
@dry_run_option
@waits_for("the schedd")
def stop(name: str, dry_run: bool) -> None:
    """Remove the pilots of NAME, and take none until `resume`.

    NAME is a person or an institution.

    \b
    Examples:
      poolgate gateway stop notre-dame
    """
    who, pilots = set_stopped(current_policy()[0], Host(), name, True, dry_run)
    click.echo(f"{'would stop' if dry_run else 'stopped'} {who}, with {pilots} pilot(s)")


@gateway.command()
@click.argument("name", shell_complete=names.institutions)
@policy_option
@dry_run_option
@waits_for("the schedd")
def resume(name: str, dry_run: bool) -> None:
    """Take pilots from NAME again.

    \b
    Examples:
      poolgate gateway resume notre-dame
    """
    who, _ = set_stopped(current_policy()[0], Host(), name, False, dry_run)
    click.echo(f"{'would resume' if dry_run else 'resumed'} {who}")


@gateway.command()
@dry_run_option
def admit(dry_run: bool) -> None:
    """Let pilots start within the limits. Idle ones past them are removed. HTCondor runs this.

    \b
    Examples:
      poolgate gateway admit --dry-run
    """
    if dry_run:
        print_json(vars(warden.decide_now(Host())))
    else:
        warden.run_for_ever(Host())
