import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from poolgate.cli import names
from poolgate.cli.options import current_policy, dry_run_option, duration, policy_option
from poolgate.cli.output import waits_for
from poolgate.condor.host import Host
from poolgate.errors import UsageError
from poolgate.signals import Signals
lazy from poolgate.frontend import by_hand
lazy from poolgate.startd_hooks.packaging import build_tarball
lazy from poolgate.startd_hooks.worker.readers import Readers
lazy from poolgate.startd_hooks.worker.run import run_pilot
lazy from poolgate.startd_hooks.worker.spec import REFUSED, PilotError, ReadersSpec


def _entry_options(command: Callable[..., None]) -> Callable[..., None]:
    helps = {
        "--site": "The name that jobs ask for. With no site and no entry, any job may run.",
        "--cpus": "Default: 1.",
        "--memory": "Such as 16GB. Default: 2GB.",
        "--walltime": "Such as 48h. Default: 24h.",
        "--idle-timeout": "Default: 10m.",
        "--tarball": "HTCondor, if the worker has none.",
        "--collector": "HOST:PORT. Default: the policy's, or HTCondor's.",
    }
    for name, text in reversed(helps.items()):
        command = click.option(name, help=text)(command)
    entry = click.option(
        "--entry",
        shell_complete=names.entries,
        help="Take this entry's settings; the options below override them.",
    )
    return entry(policy_option(dry_run_option(command)))


@click.group()
def pilot() -> None:
    """Start a pilot by hand, and make what it needs.

    \b
    Examples:
      poolgate pilot token jo.token --user jo
      poolgate pilot run --entry tamu --token jo.token
    """


@pilot.command()
@click.option(
    "--token",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="From `poolgate pilot token`.",
)
@_entry_options
def run(token: Path, dry_run: bool, **options: Any) -> None:
    """Run one pilot here, until it is idle. With USER_DN set, it runs only that person's jobs.

    \b
    Examples:
      USER_DN='/DC=org/CN=Jo' poolgate pilot run --entry tamu --token jo.token
    """
    spec, tarball = by_hand.make_spec(current_policy(optional=True)[0], Host(), options)
    try:
        if dry_run:
            click.echo(by_hand.describe(spec, os.environ.get("USER_DN")), nl=False)
            return
        status = run_pilot(spec, token, tarball)
    except PilotError as error:
        click.echo(f"error: {error}", err=True)
        status = error.status
    raise SystemExit(status if status <= REFUSED else 1)


@pilot.command()
@policy_option
def watch() -> None:
    """Run the readers of monitor.workers, until interrupted. For a worker that has no pilot.

    \b
    Examples:
      poolgate pilot watch
    """
    if not (settings := current_policy()[0].monitor.workers):
        raise UsageError("the policy has no monitor.workers; add that section, with its readers")
    readers, signals = Readers(ReadersSpec(**dict(settings)), None), Signals(reload_on=None)
    while not signals.should_stop:
        readers.look_if_due(master=0)
        signals.sleep_until(time.monotonic() + settings.interval)


@pilot.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@_entry_options
def bundle(folder: Path, dry_run: bool, **options: Any) -> None:
    """Write a pilot to FOLDER, for a batch script. Its host needs only Python 3.9.

    \b
    Examples:
      poolgate pilot bundle ~/pilot --entry tamu
    """
    spec, tarball = by_hand.make_spec(current_policy(optional=True)[0], Host(), options)
    if not dry_run:
        by_hand.write_bundle(folder, spec, tarball)
    verb = "would write" if dry_run else "wrote"
    click.echo(f"{verb} {folder}; start it with: {folder}/pilot.pyz {folder}/pilot.json TOKEN_FILE")


@pilot.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--user", metavar="DN_OR_ACCOUNT", help="Schedds give its slots only this person's jobs."
)
@click.option("--shared", is_flag=True, help="Its slots may get anyone's jobs, and their proxies.")
@click.option("--lifetime", type=duration, help="Such as 90d. Default: frontend.token_lifetime.")
@policy_option
@dry_run_option
def token(file: Path, user: str | None, shared: bool, lifetime: int | None, dry_run: bool) -> None:
    """Write a token that lets a pilot join the pool to FILE. This needs the pool's signing key.

    \b
    Examples:
      poolgate pilot token jo.token --user '/DC=org/CN=Jo'
    """
    if bool(user) == shared:
        raise click.UsageError("give either --user or --shared")
    policy, host = current_policy()[0], Host()
    submitter = by_hand.submitter_named(policy, host, user) if user else None
    if not dry_run:
        by_hand.write_token(policy, host, submitter, file, lifetime)
    click.echo(f"{'would write' if dry_run else 'wrote'} {file}, for {submitter or 'anyone'}")


@pilot.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@dry_run_option
@waits_for("HTCondor to be packed")
def tarball(file: Path, dry_run: bool) -> None:
    """Pack this host's HTCondor into FILE, for workers that have none.

    \b
    Examples:
      poolgate pilot tarball /var/lib/poolgate/htcondor.tar.gz
    """
    host = Host()
    if not dry_run:
        build_tarball(Path(host.knob("RELEASE_DIR")), Path(host.knob("LIBEXEC")), file)
    click.echo(f"{'would write' if dry_run else 'wrote'} {file}")
