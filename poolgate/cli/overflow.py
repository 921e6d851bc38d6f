import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.logging import RichHandler
lazy from rich.text import Text

from poolgate.cli.options import (
    current_policy,
    dry_run_option,
    json_option,
    names_policy,
    policy_option,
    policy_path,
)
from poolgate.cli.output import print_json, waits_for
from poolgate.condor.host import Host
lazy from poolgate.frontend.lease import running_pid
lazy from poolgate.frontend.overflow import loop
lazy from poolgate.frontend.overflow.checks import Checks
lazy from poolgate.frontend.overflow.loop import Progress, look, stop_overflow
lazy from poolgate.frontend.overflow.setup import OverflowSetup, Run, state_folder, with_options
lazy from poolgate.policy.schema import Policy


def _settings_options(command: Callable[..., None]) -> Callable[..., None]:
    helps = {
        "--gateway": "The gateway schedd's name.",
        "--pool": "HOST:PORT of the gateway's collector.",
        "--after": "Also take jobs that have waited this long, such as 30m.",
        "--sites": "Where pilots may run, with commas between.",
        "--cpus": "Of each pilot. Default: 1.",
        "--memory": "Default: 2GB.",
        "--gpus": "Default: 0.",
        "--disk": "What a job may ask for. Default: 20GB.",
        "--walltime": "Default: 24h.",
        "--max-pilots": "Default: 100.",
        "--idle-timeout": "Default: 10m.",
        "--interval": "Between looks at the queue. Default: 20s.",
        "--token": "For calling home. Default: ~/.poolgate/overflow.token.",
        "--collector": "HOST:PORT of your own pool, as the outside reaches it.",
        "--htcondor-dir": "HTCondor's folder on the workers. Default: take this host's along.",
    }
    retry = "Also retry on a pilot a job that has failed on one. Default: at home."
    command = click.option("--retry-away", is_flag=True, help=retry)(command)
    for name, text in reversed(helps.items()):
        command = click.option(name, help=text)(command)
    return policy_option(json_option(command))


@click.group(invoke_without_command=True)
@_settings_options
@click.option("--once", is_flag=True, help="Send what is needed now, and exit. For cron.")
@dry_run_option
def overflow(once: bool, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Run your waiting jobs in the global pool, through a gateway, until they are done.

    It takes the jobs with `+PoolgateOverflow = true`. Options override the policy's `overflow`
    section. Ctrl-C withdraws the queued pilots, and lets running work finish.

    \b
    Examples:
      poolgate overflow --after 30m --cpus 4 --memory 8GB
      poolgate overflow --gateway connect.example.org --pool cm.example.org:9618
      poolgate overflow status
    """
    if subcommand := click.get_current_context().invoked_subcommand:
        if once or dry_run or as_json or any(given.values()):
            raise click.UsageError(f"options go after `{subcommand}`")
        return
    is_first = not (state_folder() / "run.json").exists()
    checks = _checks(given, dry_run)
    with waits_for("your pool and the gateway"):
        has_passed = checks.try_all()
    if is_first or not has_passed:
        _print_findings(checks, err=True)
    if not has_passed:
        raise SystemExit(1)
    if dry_run:
        _print(loop.look(OverflowSetup(checks.run, Host()))[2], as_json)
        return
    with _view(as_json, live=not once) as show:
        last = loop.run_overflow(checks.run, Host(), once, show)
    if last and last.is_done and last.jobs["fit_no_pilot"]:
        raise click.ClickException(
            f"{last.jobs['fit_no_pilot']} job(s) fit no pilot. They may need more --cpus, "
            "--memory, --gpus, --disk or --walltime, or `should_transfer_files = YES`; or their "
            "`requirements` ask for something that the policy's `overflow.expects` does not name"
        )
    if last and last.is_done and not once:
        click.echo("done: no job is waiting to overflow, and no pilot is left", err=True)


@overflow.command()
@_settings_options
@waits_for("your pool and the gateway")
def check(as_json: bool, **given: Any) -> None:
    """Try each thing that overflow needs, and say what to ask for. No pilot is sent.

    \b
    Examples:
      poolgate overflow check
      poolgate overflow check --gateway gw.example.org --pool cm.example.org:9618
    """
    checks = _checks(given, dry_run=False)
    has_passed = checks.try_all()
    if as_json:
        print_json(list(map(asdict, checks.findings)))
    else:
        _print_findings(checks, err=False)
    raise SystemExit(0 if has_passed else 1)


@overflow.command()
@json_option
@waits_for("your pool and the gateway")
def status(as_json: bool) -> None:
    """Show your jobs and pilots, with the settings of the last run.

    \b
    Examples:
      poolgate overflow status
    """
    setup = OverflowSetup(Run.read(), Host())
    progress, pid = look(setup)[2], running_pid(setup.folder)
    progress.pilots["new"] = 0
    if as_json:
        print_json({"process": pid, **asdict(progress)})
    else:
        click.echo(f"running, as process {pid}" if pid else "not running")
        _print(progress, as_json)


@overflow.command()
@click.option(
    "--now", is_flag=True, help="End running pilots too; their jobs go back to the queue."
)
@dry_run_option
@waits_for("the gateway")
def stop(now: bool, dry_run: bool) -> None:
    """Send no more pilots, and withdraw the queued ones.

    \b
    Examples:
      poolgate overflow stop
    """
    if dry_run:
        pilots = look(OverflowSetup(Run.read(), Host()))[2].pilots
        click.echo(f"would remove {pilots['queued'] + now * pilots['running']} pilot(s)")
    else:
        click.echo(stop_overflow(Run.read(), Host(), now))


def _checks(given: dict[str, Any], dry_run: bool) -> Checks:
    options = {key: value for key, value in given.items() if value}
    if "sites" in options:
        options["sites"] = options["sites"].replace(",", " ").split()
    needs_none = "gateway" in options and not os.access(policy_path(), os.R_OK)
    policy = Policy() if needs_none and not names_policy() else current_policy(optional=True)[0]
    return Checks(policy, with_options(policy, options), Host(), dry_run)


def _print_findings(checks: Checks, err: bool) -> None:
    for each in checks.findings:
        click.echo(f"{'ok  ' if each.ok else 'FAIL'}  {each.name}: {each.detail}", err=err)


def _print(progress: Progress, as_json: bool) -> None:
    if as_json:
        print_json(asdict(progress))
    else:
        click.echo(_summary(progress))


def _summary(progress: Progress) -> str:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in counts.items() if n)

    parts = [
        f"jobs: {listed(progress.jobs) or 'none'}",
        f"pilots: {listed(progress.pilots) or 'none'}",
    ]
    if progress.state != "ok" or progress.detail:
        parts.append(f"{progress.state}: {progress.detail}".removeprefix("ok: "))
    elif progress.limit:
        parts.append(f"held back by {progress.limit}")
    return "; ".join(parts)


@contextmanager
def _view(as_json: bool, live: bool) -> Iterator[Callable[[Progress], None]]:
    """On a terminal, a line that stays up to date. Elsewhere, a line for each change."""
    console, shown = Console(), [""]
    if live and console.is_terminal and not as_json:
        handler = RichHandler(console=console, show_level=False, show_path=False)
        logging.getLogger("poolgate").handlers = [handler]
        with console.status("looking at the queue") as line:
            yield lambda progress: line.update(Text(_summary(progress)))
        return

    def show(progress: Progress) -> None:
        if shown != [_summary(progress)]:
            shown[0] = _summary(progress)
            _print(progress, as_json)

    yield show
