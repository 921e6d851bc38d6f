import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from poolgate.cli import names
from poolgate.cli.options import (
    current_policy,
    dry_run_option,
    duration,
    json_option,
    policy_option,
)
from poolgate.cli.output import print_json, print_table, printable, waits_for
from poolgate.condor.host import Host
lazy from poolgate.cli.plan_output import print_cycle, print_plan
lazy from poolgate.frontend import service
lazy from poolgate.frontend.downtimes import Downtime, change_downtimes, read_downtimes
lazy from poolgate.frontend.drain import drain_now, end_drain, wait_until_drained
lazy from poolgate.frontend.plan import make_plan
lazy from poolgate.frontend.service import Cycle, look
lazy from poolgate.frontend.setup import Setup
lazy from poolgate.frontend.snapshot import read_snapshot
lazy from poolgate.frontend.switches import change_switches, read_switches
lazy from poolgate.site_lists.store import format_time

_POOLS = "the schedds, the collector and the entries"
reason_option = click.option(
    "--reason", default="", type=printable, metavar="TEXT", help="For `status` to show."
)


@click.group()
def frontend() -> None:
    """Keep the right pilots coming at each entry.

    \b
    Examples:
      poolgate frontend plan
      poolgate frontend run
    """


@frontend.command()
@click.option("--once", is_flag=True, help="Do one cycle, and print its plan.")
@policy_option
@dry_run_option
@json_option
def run(once: bool, dry_run: bool, as_json: bool) -> None:
    """Watch the pool's schedds, and send and withdraw pilots. SIGHUP reloads the policy.

    \b
    Examples:
      poolgate frontend run --once
      poolgate frontend run
    """
    if dry_run:
        print_cycle(_look(), as_json)
    elif once:
        with waits_for(_POOLS):
            print_cycle(service.run_once(current_policy()[0], Host()), as_json)
    else:
        service.run_for_ever(lambda: current_policy()[0], Host())


@frontend.command()
@click.option(
    "--snapshot",
    "file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Plan from this file, with no policy and no pool.",
)
@policy_option
@json_option
def plan(file: Path | None, as_json: bool) -> None:
    """Say which pilots are wanted and granted, and which limit bit. Nothing is changed.

    \b
    Examples:
      poolgate frontend plan
      poolgate frontend plan --snapshot saved.json --json
    """
    if file:
        print_plan(make_plan(read_snapshot(file)), as_json)
    else:
        print_cycle(_look(), as_json)


@frontend.command()
@policy_option
def snapshot() -> None:
    """Print what a plan would now be made from, as JSON.

    \b
    Examples:
      poolgate frontend snapshot > saved.json
    """
    print_json(_look().seen.snapshot.to_json())


@waits_for(_POOLS)
def _look() -> Cycle:
    return look(Setup(current_policy()[0], Host()))


@frontend.command()
@click.argument("name", shell_complete=names.entries_and_sites)
@click.option("--within", type=duration, help="Then jobs go back to the queue. Default: no limit.")
@click.option("--wait", is_flag=True, help="Return when its last pilot has ended.")
@reason_option
@click.option("--end", is_flag=True, help="Send it pilots again.")
@policy_option
@dry_run_option
@waits_for("the entry's pilots")
def drain(name: str, within: int | None, wait: bool, reason: str, end: bool, dry_run: bool) -> None:
    """Give back the machines of NAME, an entry or a site. Its running jobs finish first.

    \b
    Examples:
      poolgate frontend drain hlt --within 2h --wait
      poolgate frontend drain hlt --end
    """
    setup = Setup(current_policy()[0], Host())
    if end and (within or wait):
        raise click.UsageError("--end goes with neither --within nor --wait")
    if end:
        end_drain(setup, name, dry_run)
        click.echo(f"{name} {'would get' if dry_run else 'gets'} pilots again")
        return
    lanes = drain_now(setup, name, within, reason, dry_run)
    verb = "would drain" if dry_run else "draining, until --end"
    click.echo(f"{verb}: {', '.join(lane.name for lane in lanes)}")
    if wait and not dry_run:
        wait_until_drained(setup, lanes)
        click.echo("no pilot is left")


@frontend.command()
@click.argument("entry", required=False, shell_complete=names.entries)
@click.option(
    "--foreground", type=click.Choice(["on", "off"]), help="Whether ordinary jobs may start."
)
@click.option(
    "--background",
    type=click.Choice(["off", "always", "drain", "adaptive", "default"]),
    help="A mode, in place of the policy's.",
)
@policy_option
@dry_run_option
@json_option
def switch(
    entry: str | None, foreground: str | None, background: str | None, dry_run: bool, as_json: bool
) -> None:
    """Open or shut the slots of ENTRY's pilots; running jobs go on. With no ENTRY, list switches.

    \b
    Examples:
      poolgate frontend switch emmy --background drain
      poolgate frontend switch emmy --foreground off
    """
    policy, _ = current_policy()
    if bool(entry) != bool(foreground or background):
        raise click.UsageError("name an entry, and give --foreground or --background")
    found = (
        change_switches(policy, entry, foreground, background, dry_run)
        if entry
        else read_switches(policy)
    )
    if as_json:
        print_json({name: asdict(each) for name, each in found.items()})
    else:
        rows = [
            [name, "on" if each.foreground else "off", each.background or "default"]
            for name, each in found.items()
        ]
        print_table(["entry", "foreground", "background"], rows)


@frontend.command()
@click.argument("name", required=False, shell_complete=names.entries_and_sites)
@click.option("--for", "seconds", type=duration, help="Such as 4h. Default: until it is ended.")
@click.option(
    "--from", "start", type=click.DateTime(["%Y-%m-%d %H:%M", "%Y-%m-%d"]), help="In local time."
)
@reason_option
@click.option("--end", is_flag=True, help="End NAME's downtimes.")
@policy_option
@dry_run_option
@json_option
def downtime(
    name: str | None, seconds: int | None, start: datetime | None, reason: str,
    end: bool, dry_run: bool, as_json: bool,
) -> None:  # fmt: skip
    """Send no pilots to NAME, an entry or a site, for a while. With no NAME, list downtimes.

    \b
    Examples:
      poolgate frontend downtime T3_US_TAMU --for 4h --reason "power work"
      poolgate frontend downtime tamu --from "2030-05-01 08:00" --for 2d
      poolgate frontend downtime tamu --end
    """
    policy, _ = current_policy()
    if not name:
        if end or seconds or start:
            raise click.UsageError("name an entry or a site")
        found = read_downtimes(policy)
    else:
        if start and not 2000 <= start.year < 3000:
            raise click.UsageError(f"--from has the year {start.year}; check the date")
        begins = start.timestamp() if start else time.time()
        new = Downtime(name, begins, begins + seconds if seconds else None, reason)
        found = change_downtimes(policy, name, None if end else new, dry_run)
    if as_json:
        print_json(list(map(asdict, found)))
    else:
        rows = [
            [d.name, format_time(d.start), format_time(d.end) if d.end else "--end", d.described]
            for d in found
        ]
        print_table(["name", "from", "until", "reason"], rows)
