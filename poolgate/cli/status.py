from dataclasses import asdict

import click

from poolgate.cli.options import current_policy, json_option, policy_option
from poolgate.cli.output import print_json, print_table, printable, waits_for
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
lazy from poolgate.monitor.collect import collect
lazy from poolgate.monitor.report import Report
lazy from poolgate.monitor.tables import tables

_NAGIOS = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}


@click.command()
@click.option(
    "--check",
    is_flag=True,
    help="Print only the problems. Exit 0 if all is well, 1 on a warning, 2 if critical, and 3 if "
    "unknown.",
)
@policy_option
@json_option
@waits_for("HTCondor")
def status(check: bool, as_json: bool) -> None:
    """Say whether all is well and, if not, why.

    \b
    Examples:
      poolgate status --check
    """
    try:
        report = collect(*current_policy(), Host()).report
    except (PoolgateError, OSError) as error:
        if not check:
            raise
        click.echo(f"UNKNOWN: {on_one_line(error)}")
        raise SystemExit(_NAGIOS["unknown"]) from None
    if as_json:
        print_json({"level": report.level, **asdict(report)})
    else:
        _print_problems(report)
        for table in [] if check else tables(report):
            click.echo()
            print_table(table.header, [list(map(printable, row)) for row in table.rows])
    raise SystemExit(_NAGIOS[report.level] if check else 0)


def _print_problems(report: Report) -> None:
    """The worst comes first. To Nagios, a | would start performance data."""
    for problem in report.problems:
        line = f"{problem.level.upper()}: {problem.subject}: {problem.text}"
        click.echo(printable(line).replace("|", "/"))
    if not report.problems:
        click.echo("OK: all is well")
