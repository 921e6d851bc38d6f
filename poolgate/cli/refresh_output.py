"""Print what a refresh has found."""

import click

from poolgate.cli.output import MAX_PRINTED
from poolgate.deploy.refresh import Report


def print_results(report: Report, dry_run: bool) -> None:
    for outcome in report.lists:
        change = f"+{len(outcome.added)} -{len(outcome.removed)}"
        state = change if outcome.added or outcome.removed else "unchanged"
        if outcome.error and state == "unchanged":
            state = "not refreshed"
        if outcome.changed:
            state = f"{change}, {len(outcome.changed)} with other accounts or groups"
        click.echo(f"{outcome.name}: {outcome.members} member(s), {state}")
        lines = [f"  - {member}" for member in outcome.removed[: MAX_PRINTED + 1]]
        lines += [f"  + {member}" for member in outcome.added[: MAX_PRINTED + 1]]
        for line in lines if len(lines) <= MAX_PRINTED else [*lines[:MAX_PRINTED], "  ..."]:
            click.echo(line)
    if report.reconfigured:
        click.echo(f"published to: {', '.join(report.reconfigured)}")
    elif dry_run:
        click.echo("dry run: nothing was stored")
    elif not report.roles:
        click.echo("no role is installed on this host, so nothing was published")


def print_complaints(report: Report) -> None:
    for outcome in report.lists:
        errors = outcome.problems[:MAX_PRINTED]
        if len(outcome.problems) > MAX_PRINTED:
            errors.append(f"{len(outcome.problems)} such lines in all; --json shows them")
        if outcome.error:
            kept = " The last good list stays." if outcome.members else ""
            errors.append(f"{outcome.error}.{kept}")
        for kind, messages in (("error", errors), ("warning", outcome.warnings)):
            for message in messages:
                click.echo(f"{kind}: list {outcome.name}: {message}", err=True)
    for message in report.errors:
        click.echo(f"error: {message}", err=True)
