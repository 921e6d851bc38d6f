from collections.abc import Callable
from pathlib import Path

import click

from poolgate.cli.options import current_policy, dry_run_option, json_option, policy_option
from poolgate.cli.output import print_json, print_table, waits_for
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.files import locked
lazy from poolgate.campaigns import control
lazy from poolgate.campaigns.plan import Plan, state_dir
lazy from poolgate.campaigns.records import Records
lazy from poolgate.cli.campaign_output import finish, follow, print_standing

file_argument = click.argument(
    "file", default="campaign.yaml", type=click.Path(dir_okay=False, path_type=Path)
)


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    detach = click.option("--detach", is_flag=True, help="Return once it is submitted.")
    return file_argument(detach(policy_option(dry_run_option(json_option(command)))))


@click.group()
def campaign() -> None:
    """Run what is missing of an analysis or a production. FILE is campaign.yaml by default.

    \b
    Examples:
      poolgate campaign run analysis.yaml
      poolgate campaign status analysis.yaml
    """


@campaign.command()
@_run_options
def run(file: Path, detach: bool, dry_run: bool, as_json: bool) -> None:
    """Run the tasks that are missing or have changed, and wait. Ctrl-C leaves them running.

    \b
    Examples:
      poolgate campaign run analysis.yaml --dry-run
      poolgate campaign run --detach
    """
    _run(file, detach, dry_run, as_json, retry=False)


@campaign.command()
@_run_options
def retry(file: Path, detach: bool, dry_run: bool, as_json: bool) -> None:
    """Run it, and try its broken tasks again.

    \b
    Examples:
      poolgate campaign retry
    """
    _run(file, detach, dry_run, as_json, retry=True)


@campaign.command()
@file_argument
@json_option
@waits_for("the schedd, and for the tasks' files to be read")
def status(file: Path, as_json: bool) -> None:
    """Count each step's tasks by state, and say why each broken one is.

    \b
    Examples:
      poolgate campaign status --json
    """
    if queue := control.queue_in_words(state_dir(file), Host()):
        standing = control.standing_of_run(Records(state_dir(file)), True)
        standing.queue = queue
        print_standing(standing, file, as_json)
    else:
        print_standing(control.standing_of_plan(Plan(file)), file, as_json)


@campaign.command()
@file_argument
@dry_run_option
@waits_for("its jobs to leave the queue")
def stop(file: Path, dry_run: bool) -> None:
    """Remove its jobs. What has succeeded stays, and `run` goes on from there.

    \b
    Examples:
      poolgate campaign stop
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
                finish(control.standing_of_plan(plan), file, as_json)
            control.start(plan, current_policy(optional=True)[0], host)
            click.echo(f"Submitted {count} task(s).", err=True)
    if not detach:
        finish(follow(Records(folder), host), file, as_json)
