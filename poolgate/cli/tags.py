from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click

from poolgate.cli.options import current_policy, dry_run_option, json_option, policy_option
from poolgate.cli.output import MAX_PRINTED, print_json, printable, waits_for
from poolgate.condor.host import Host
lazy from poolgate.deploy.tags import learn_and_publish, tags_of
lazy from poolgate.router.tags.evidence import added, judge
lazy from poolgate.router.tags.store import open_evidence


@click.group()
def tags() -> None:
    """Learn which workflows need the network, and see why.

    \b
    Examples:
      poolgate tags learn
      poolgate tags show
    """


@tags.command()
@click.option("-q", "--quiet", is_flag=True, help="For cron: print only errors.")
@policy_option
@dry_run_option
@json_option
@waits_for("the history to be read")
def learn(quiet: bool, dry_run: bool, as_json: bool) -> None:
    """Read this schedd's new history, and publish each workflow's tag.

    \b
    Examples:
      poolgate tags learn --dry-run
    """
    outcome = learn_and_publish(current_policy()[0], Host(), dry_run)
    if as_json:
        print_json(asdict(outcome))
    elif not quiet:
        click.echo(
            f"read {outcome.read} job(s), of which {outcome.used} count; {outcome.tagged} "
            f"workflow(s) have a tag, and {len(outcome.changed)} {'would have ' * dry_run}changed"
        )
        for workflow, tag in list(outcome.changed.items())[:MAX_PRINTED]:
            click.echo(printable(f"  {tag:7}  {workflow}"))


@tags.command()
@click.argument("text", default="", type=printable)
@policy_option
@json_option
def show(text: str, as_json: bool) -> None:
    """Print each workflow's tag and evidence.

    TEXT picks those whose user, executable or directory has it. With no TEXT, those with too few
    jobs are left out.

    \b
    Examples:
      poolgate tags show jo@example.org
    """
    found = _workflows(text)
    if as_json:
        print_json(list(found))
        return
    each = None
    for each in found:
        click.echo(f"{printable(each['workflow'])}\n  {each['tag']}: {each['reason']}")
        for run in each["runs"]:
            click.echo(f"  {run['jobs']} job(s) on {run['on']}: efficiency {run['efficiency']:.2f}")
        if each["megabytes_per_second"] is not None:
            known = each["correlation"] is not None
            correlation = (
                f"; correlation with efficiency {each['correlation']:.2f}" if known else ""
            )
            click.echo(f"  input {each['megabytes_per_second']:.2f} MB/s a core{correlation}")
    if not each:
        click.echo("no workflow has evidence; `poolgate tags learn` gathers it", err=True)


def _workflows(text: str) -> Iterator[dict[str, Any]]:
    policy = current_policy()[0]
    min_jobs = tags_of(policy).min_jobs
    with open_evidence(policy.state_dir, create=False) as evidence:
        for workflow, by_condition in evidence.workflows(1 if text else min_jobs, text):
            (tag, reason), total = judge(by_condition, min_jobs), added(by_condition.values())
            yield {
                "workflow": workflow,
                "tag": tag,
                "reason": reason,
                "runs": [
                    {"on": str(condition), "jobs": sums.jobs, "efficiency": sums.mean}
                    for condition, sums in by_condition.items()
                ],
                "megabytes_per_second": total.x / total.counted if total.counted else None,
                "correlation": total.correlation,
            }
