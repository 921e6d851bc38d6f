"""Follow a campaign, and print how it stands."""

import time
from dataclasses import asdict
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress

from poolgate.campaigns import control
from poolgate.campaigns.dag import DAG
from poolgate.campaigns.node import SCRIPTS_LOG
from poolgate.campaigns.plan import state_dir
from poolgate.campaigns.records import STATES, Records
from poolgate.cli.output import print_json, print_table, printable
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError


def follow(store: Records, host: Host) -> control.Standing:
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
                queue = control.queue_in_words(store.folder, host)
            except PoolgateError:  # a schedd that restarts brings DAGMan back
                queue = "the schedd does not answer; still waiting"
            running = bool(queue)
            if running and queue != said and not queue.startswith("jobs:"):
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


def finish(standing: control.Standing, file: Path, as_json: bool) -> None:
    print_standing(standing, file, as_json)
    if not standing.is_complete and not standing.broken:
        logs = f"{SCRIPTS_LOG} and {DAG}.dagman.out in {state_dir(file) / 'run'}"
        raise PoolgateError(f"DAGMan has ended early, or was stopped; see {logs}, and run again")
    raise SystemExit(0 if standing.is_complete else 1)


def print_standing(standing: control.Standing, file: Path, as_json: bool) -> None:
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
