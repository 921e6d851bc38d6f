from dataclasses import asdict
from pathlib import Path

import click

from poolgate.cli.options import current_policy, json_option, policy_option
from poolgate.cli.output import print_json, printable, waits_for
from poolgate.condor.host import Host
lazy from poolgate.deploy.explain import Explainer
lazy from poolgate.deploy.explanation import Explanation


@click.command()
@click.argument("job_id", required=False)
@click.option(
    "--submit-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Explain a job that is not submitted yet.",
)
@click.option("--user", help="Who would submit the file. Default: you.")
@click.option("-v", "--verbose", is_flag=True, help="Show every clause, with its expression.")
@policy_option
@json_option
@waits_for("the schedd")
def explain(
    job_id: str | None, submit_file: Path | None, user: str | None, verbose: bool, as_json: bool
) -> None:
    """Say who poolgate takes a job's submitter to be, and what each route makes of the job.

    Exits 0 if the job is routed or will be, and 1 if not.

    \b
    Examples:
      poolgate explain 1234.0
      poolgate explain --submit-file job.sub --user jo
    """
    if bool(job_id) == bool(submit_file) or (user and job_id):
        raise click.UsageError("give either JOB_ID, or --submit-file with an optional --user")
    explainer = Explainer(*current_policy(), Host())
    found = (
        explainer.submit_file(submit_file, user)
        if submit_file
        else explainer.queued_job(job_id or "")
    )
    if as_json:
        print_json({"routed": found.is_routed, **asdict(found)})
    else:
        for line in _lines(found, verbose):
            click.echo(printable(line))
    raise SystemExit(0 if found.is_routed else 1)


def _lines(found: Explanation, verbose: bool) -> list[str]:
    lines = [f"job        {found.job}", f"submitter  {found.submitter}"]
    if found.user != found.submitter:
        lines.append(f"account    {found.user}")
    lines.append(f"DN         {found.dn or 'none proved'}")
    if found.groups is not None:
        lines.append(f"groups     {found.groups or 'none'}")
    if found.tag:
        lines.append(f"tag        {found.tag}: {found.tag_from}")
    lines.append("")
    for route in found.routes:
        lines.append(f"route {route.route} ({route.site}): {route.verdict}: {route.detail}")
        if verbose:
            lines += [
                f"  {'pass' if check.passed else 'FAIL'}  {check.name}: {check.expression}"
                for check in route.checks
            ]
        elif route.verdict != "site not asked for":
            for word, passed in (("passed", True), ("failed", False)):
                if names := [check.name for check in route.checks if check.passed == passed]:
                    lines.append(f"  {word}: {', '.join(names)}")
    return lines + [f"note: {note}" for note in found.notes]
