import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from poolgate.campaigns import control
from poolgate.campaigns.dag import DAG
from poolgate.campaigns.node import SCRIPTS_LOG
from poolgate.campaigns.plan import Plan, state_dir
from poolgate.campaigns.records import STATES, Records
from poolgate.cli.options import current_policy, dry_run_option, json_option, policy_option
from poolgate.cli.output import print_json, print_table, printable
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.files import locked

file_argument = click.argument(
    "file", default="campaign.yaml", type=click.Path(dir_okay=False, path_type=Path)
)


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    detach = click.option("--detach", is_flag=True, help="Return once it is submitted.")
    return file_argument(detach(policy_option(dry_run_option(json_option(command)))))


@click.group()
def campaign() -> None:
    """Run what is missing of an analysis or a production. FILE is campaign.yaml by default."""


@campaign.command()
@_run_options
def run(file: Path, detach: bool, dry_run: bool, as_json: bool) -> None:
    """Run the tasks that are missing or have changed, and wait. Ctrl-C leaves them running.

    Example: poolgate campaign run analysis.yaml --dry-run
    """
    _run(file, detach, dry_run, as_json, retry=False)


@campaign.command()
@_run_options
def retry(file: Path, detach: bool, dry_run: bool, as_json: bool) -> None:
    """Run it, and try its broken tasks again.

    Example: poolgate campaign retry
    """
    _run(file, detach, dry_run, as_json, retry=True)


@campaign.command()
@file_argument
@json_option
def status(file: Path, as_json: bool) -> None:
    """Count each step's tasks by state, and say why each broken one is.

    Example: poolgate campaign status --json
    """
    if control.is_running(state_dir(file), Host()):
        standing = control.standing_of_run(Records(state_dir(file)), True)
        standing.queue = control.queue_in_words(state_dir(file), Host())
        _print(standing, file, as_json)
    else:
        _print(control.standing_of_plan(Plan(file)), file, as_json)


@campaign.command()
@file_argument
@dry_run_option
def stop(file: Path, dry_run: bool) -> None:
    """Remove its jobs. What has succeeded stays, and `run` goes on from there.

    Example: poolgate campaign stop
    """
    had_jobs = (control.is_running if dry_run else control.stop)(state_dir(file), Host())
    click.echo(("would stop it" if dry_run else "stopped") if had_jobs else "it is not running")


def _run(file: Path, detach: bool, dry_run: bool, as_json: bool, retry: bool) -> None:
    host, folder = Host(), state_dir(file)
    if dry_run:
        plan = Plan(file, retry)
        names = {name: [task.name for task, _ in each.to_run] for name, each in plan.steps.items()}
        if as_json:
            print_json({"would_run": names})
        else:
            rows = [[name, len(plan.steps[name].tasks), len(due)] for name, due in names.items()]
            print_table(["step", "tasks", "would run"], rows)
        return
    if not file.is_file():
        Plan(file)  # says why, before a folder is made for it
    with locked(folder):
        if control.is_running(folder, host):
            if retry:
                raise PoolgateError("it is still running; wait for it, or `poolgate campaign stop`")
            click.echo("It is running already, as its file was then.", err=True)
        else:
            control.remember(plan := Plan(file, retry))
            if not (count := sum(len(each.to_run) for each in plan.steps.values())):
                click.echo("There is nothing to run.", err=True)
                _finish(control.standing_of_plan(plan), file, as_json)
            control.start(plan, current_policy(optional=True)[0], host)
            click.echo(f"Submitted {count} task(s).", err=True)
    if not detach:
        _finish(_follow(Records(folder), host), file, as_json)


def _follow(store: Records, host: Host) -> control.Standing:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[rest]}")
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        steps = control.standing_of_run(store, True).steps
        ids = {name: bars.add_task(name, rest="") for name in steps}
        said = ""
        while True:
            started = time.monotonic()
            try:
                running = control.is_running(store.folder, host)
                queue = control.queue_in_words(store.folder, host)
            except PoolgateError:  # a schedd that restarts brings DAGMan back
                running, queue = True, "the schedd does not answer; still waiting"
            if queue != said and not queue.startswith("jobs:"):
                console.print(printable(queue), markup=False)
            said = queue
            standing = control.standing_of_run(store, running)
            for name, step in standing.steps.items():
                states = step["states"]
                rest = ", ".join(
                    f"{states[s]} {s}" for s in STATES[1:] if s != "succeeded" and states[s]
                )
                bars.update(
                    ids[name], completed=states["succeeded"], total=sum(states.values()), rest=rest
                )
            if not running:
                return standing
            time.sleep(max(2, 10 * (time.monotonic() - started)))


def _finish(standing: control.Standing, file: Path, as_json: bool) -> None:
    _print(standing, file, as_json)
    if not standing.is_complete and not standing.broken:
        logs = f"{SCRIPTS_LOG} and {DAG}.dagman.out in {state_dir(file) / 'run'}"
        raise PoolgateError(f"DAGMan has ended early, or was stopped; see {logs}, and run again")
    raise SystemExit(0 if standing.is_complete else 1)


def _print(standing: control.Standing, file: Path, as_json: bool) -> None:
    if as_json:
        print_json(asdict(standing))
        return
    rows = [[name, *step["states"].values()] for name, step in standing.steps.items()]
    print_table(["step", *STATES], rows)
    for key, cause in standing.broken.items():
        click.echo(printable(f"broken: {key}: {cause}"))
    if standing.broken:
        click.echo(
            f"Logs are in {state_dir(file) / 'logs'}. Mend them, then `poolgate campaign retry`."
        )
    if standing.is_running:
        click.echo(printable(f"It is running; {standing.queue}"))
