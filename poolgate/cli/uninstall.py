import click

from poolgate.cli.options import dry_run_option, policy_option
from poolgate.cli.output import print_changes, waits_for
from poolgate.condor.host import Host
from poolgate.deploy.roles import ROLES, ROLES_WITH_MAPS, Role, installed_version
lazy from poolgate.deploy import uninstall as deploy
lazy from poolgate.deploy.render import Files, changes
lazy from poolgate.deploy.schedule import apply_schedule, no_schedule


@click.command()
@click.option("--role", type=click.Choice(ROLES), help="Default: every role on this host.")
@click.option("--recall-running", is_flag=True, help="Put running routed jobs back in the queue.")
@policy_option
@dry_run_option
@waits_for("HTCondor")
def uninstall(role: Role | None, recall_running: bool, dry_run: bool) -> None:
    """Recall waiting routed jobs, and remove poolgate's config. The policy and state_dir stay.

    \b
    Examples:
      poolgate uninstall --role schedd
      poolgate uninstall --dry-run
    """
    host = Host()
    roles = [role] if role else ROLES
    changed: Files = {}
    for each in roles:
        files = deploy.plan_uninstall(each, host)
        changed |= (present := changes(files))
        if present and not dry_run:
            deploy.uninstall(each, host, files, recall_running)
    if not any(installed_version(other, host) for other in ROLES_WITH_MAPS if other not in roles):
        changed |= changes(no_schedule(host))
        if not dry_run:
            apply_schedule(no_schedule(host))
    print_changes(changed, dry_run)
