import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poolgate.cli.options import (
    current_policy,
    dry_run_option,
    duration,
    json_option,
    policy_option,
)
from poolgate.cli.output import print_json, print_table
from poolgate.condor.host import Host
from poolgate.frontend.plan import Plan, make_plan
from poolgate.frontend.snapshot import read_snapshot

if TYPE_CHECKING:
    from poolgate.frontend.observe import Observation


@click.group()
def frontend() -> None:
    """Keep the right pilots coming at each entry."""


@frontend.command()
@click.option("--once", is_flag=True, help="Do one cycle, and print its plan.")
@policy_option
@dry_run_option
@json_option
def run(once: bool, dry_run: bool, as_json: bool) -> None:
    """Watch the pool's schedds, and send and withdraw pilots. SIGHUP reloads the policy.

    Example: poolgate frontend run --once
    """
    from poolgate.frontend import service

    if dry_run:
        seen = _look()
        _print_plan(make_plan(seen.snapshot), seen, as_json)
    elif once:
        seen, done = service.run_once(current_policy()[0], Host())
        _print_plan(done, seen, as_json)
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
    """Say which pilots are wanted, which are granted, and which limit bit. Nothing is changed.

    Example: poolgate frontend plan --snapshot saved.json --json
    """
    seen = None if file else _look()
    _print_plan(make_plan(seen.snapshot if seen else read_snapshot(file or Path())), seen, as_json)


@frontend.command()
@policy_option
def snapshot() -> None:
    """Print what a plan would now be made from, as JSON.

    Example: poolgate frontend snapshot > saved.json
    """
    print_json(_look().snapshot.to_json())


def _look() -> "Observation":
    from poolgate.frontend.service import look
    from poolgate.frontend.setup import Setup

    return look(Setup(current_policy()[0], Host()))


def _print_plan(made: Plan, seen: "Observation | None", as_json: bool) -> None:
    result = made.to_json()
    for view in seen.lanes if seen else ():
        health = view.health
        waiting = sum(each.count for each in health.waiting)
        live = {
            "state": health.state,
            "detail": health.detail,
            "present": health.pilots,
            "waiting": waiting,
        }
        result["entries"][view.lane.name] |= live
    result["unknown_schedds"] = seen.snapshot.unknown if seen else []
    if as_json:
        print_json(result)
        return
    rows = [
        [
            name,
            *([each["present"], each["waiting"]] if seen else []),
            each["wanted"],
            each["granted"],
            sum(each["surplus"].values()),
            each["limit"] or "",
            *([": ".join(filter(None, [each["state"], each["detail"]]))] if seen else []),
        ]
        for name, each in result["entries"].items()
        if seen or each["wanted"] or each["limit"] or each["surplus"]
    ]
    middle = ["wanted", "granted", "surplus", "limit"]
    print_table(
        ["entry", "pilots", "waiting", *middle, "state"] if seen else ["entry", *middle], rows
    )
    counts = (f"{count} {name.replace('_', ' ')}" for name, count in made.jobs.items() if count)
    click.echo(f"jobs: {', '.join(counts) or 'none idle'}")
    if result["unknown_schedds"]:
        click.echo(f"no answer from: {', '.join(result['unknown_schedds'])}")


@frontend.command()
@click.argument("name", required=False)
@click.option("--for", "seconds", type=duration, help="Such as 4h. Default: until it is ended.")
@click.option(
    "--from", "start", type=click.DateTime(["%Y-%m-%d %H:%M", "%Y-%m-%d"]), help="In local time."
)
@click.option("--reason", default="")
@click.option("--end", is_flag=True, help="End NAME's downtimes.")
@policy_option
@dry_run_option
@json_option
def downtime(
    name: str | None, seconds: int | None, start: datetime | None, reason: str,
    end: bool, dry_run: bool, as_json: bool,
) -> None:  # fmt: skip
    """Send no pilots to NAME, an entry or a site, for a while. With no NAME, list downtimes.

    Example: poolgate frontend downtime T3_US_TAMU --for 4h --reason "power work"
    """
    from poolgate.frontend.downtimes import Downtime, change_downtimes, read_downtimes
    from poolgate.site_lists.store import format_time

    policy, _ = current_policy()
    if not name:
        if end or seconds or start:
            raise click.UsageError("name an entry or a site")
        found = read_downtimes(policy)
    else:
        begins = start.timestamp() if start else time.time()
        new = Downtime(name, begins, begins + seconds if seconds else None, reason)
        found = change_downtimes(policy, name, None if end else new, dry_run)
    if as_json:
        print_json(list(map(asdict, found)))
    else:
        rows = [
            [d.name, format_time(d.start), format_time(d.end) if d.end else "--end", d.reason]
            for d in found
        ]
        print_table(["name", "from", "until", "reason"], rows)
