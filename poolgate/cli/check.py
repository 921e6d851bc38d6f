from dataclasses import asdict

import click

from poolgate.cli.options import current_policy, json_option, policy_option
from poolgate.cli.output import print_json, waits_for
from poolgate.condor.host import Host
from poolgate.errors import UsageError
lazy from poolgate.deploy.check import check as check_policy


@click.command()
@policy_option
@json_option
@waits_for("HTCondor's tools")
def check(as_json: bool) -> None:
    """Check the policy, and have HTCondor's tools try its config. Nothing is changed.

    \b
    Examples:
      poolgate check
      poolgate check -c new-policy.yaml
    """
    try:
        policy, path = current_policy()
    except UsageError as error:
        if as_json:
            print_json({"errors": str(error).splitlines(), "warnings": [], "exercised": []})
        raise
    found = check_policy(policy, path, Host())
    if as_json:
        print_json(asdict(found))
    else:
        for kind, messages in (("warning", found.warnings), ("error", found.errors)):
            for message in messages:
                click.echo(f"{kind}: {message}", err=True)
        tried = f"; HTCondor's tools ran its config for: {', '.join(found.exercised)}"
        if not found.errors:
            click.echo(f"{path} is valid{tried if found.exercised else ''}")
    raise SystemExit(1 if found.errors else 0)
