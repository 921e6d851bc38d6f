import click

from poolgate.cli.options import current_policy, dry_run_option, policy_option
from poolgate.cli.output import print_changes, waits_for
from poolgate.cli.role_options import entry_option, pool_option, role_option, stands_for
from poolgate.condor.host import Host
from poolgate.deploy.roles import Role
lazy from poolgate.deploy import install as deploy
lazy from poolgate.deploy.publish import lists_used
lazy from poolgate.deploy.render import changes
lazy from poolgate.deploy.schedule import apply_schedule, is_scheduled, schedule_files


@click.command()
@role_option
@click.option(
    "--schedule",
    type=click.Choice(["cron", "systemd"]),
    help="Also have the lists refreshed every five minutes.",
)
@entry_option
@pool_option
@policy_option
@dry_run_option
@waits_for("the lists' sources, and for HTCondor")
def install(
    role: Role, schedule: str | None, entry: str | None, pool: str | None, dry_run: bool
) -> None:
    """Check a role's config, put it in config.d, and have the daemons load it.

    \b
    Examples:
      poolgate install --role schedd --schedule systemd
      poolgate install --role ce --dry-run
    """
    policy, path = current_policy()
    host = Host()
    files = deploy.plan_install(policy, path, role, host, stands_for(role, entry, pool))
    timer = schedule_files(schedule, path, host) if schedule else {}
    changed = changes(files | timer)
    if not dry_run:
        deploy.install(policy, path, role, host, files)
        apply_schedule(timer)
    print_changes(changed, dry_run, diff=dry_run)
    if not dry_run:
        click.echo(f"the {role} role is live")
    if lists_used(policy, role) and not schedule and not is_scheduled(host):
        click.echo(
            "note: lists expire unless `poolgate lists refresh --due` runs regularly; "
            "--schedule cron or --schedule systemd sets that up",
            err=True,
        )
