from dataclasses import asdict

import click

from poolgate.cli import names
from poolgate.cli.options import (
    current_policy,
    dry_run_option,
    json_option,
    policy_option,
    policy_path,
)
from poolgate.cli.output import print_json, waits_for
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError
lazy from poolgate.cli.refresh_output import print_complaints, print_results
lazy from poolgate.deploy.membership import Directory
lazy from poolgate.deploy.refresh import refresh_and_publish
lazy from poolgate.deploy.refresh_inputs import watch_host
lazy from poolgate.policy.schema import Policy
lazy from poolgate.policy.section import suggest
lazy from poolgate.site_lists.listing import parse_member
lazy from poolgate.site_lists.people import UNKNOWN_DOMAIN
lazy from poolgate.site_lists.refresh import Refresher
lazy from poolgate.site_lists.store import Store


@click.group()
def lists() -> None:
    """Refresh and inspect the lists of people.

    \b
    Examples:
      poolgate lists refresh
      poolgate lists contains site-users jo
    """


@lists.command()
@click.argument("name", required=False, shell_complete=names.lists)
@click.option("--due", is_flag=True, help="For cron: only lists that are due, and only complaints.")
@click.option("--accept-shrink", is_flag=True, help="Take a list that is empty or has halved.")
@policy_option
@dry_run_option
@json_option
@waits_for("the lists' sources, and for HTCondor")
def refresh(name: str | None, due: bool, accept_shrink: bool, dry_run: bool, as_json: bool) -> None:
    """Fetch the lists, or just NAME. Then publish them to this host's daemons.

    \b
    Examples:
      poolgate lists refresh site-users --dry-run
      poolgate lists refresh site-users --accept-shrink
      poolgate lists refresh --due
    """
    is_routine = due and not (name or accept_shrink or dry_run or as_json)
    if note := click.get_current_context().obj if is_routine else None:
        watch_host(note, Host())
        note.watch(policy_path())
    policy, path = current_policy()
    if name:
        _require_known(policy, name)
    # Lifting bans wholesale takes the list's name.
    accepted = {name} if name else policy.all_lists.keys() - set(policy.identity.ban)
    accepted = accepted if accept_shrink else set()
    refresher = Refresher(policy, Store(policy.state_dir), accepted, dry_run)
    report = refresh_and_publish(refresher, path, Host(), name, due, note)
    if as_json:
        print_json({"ok": report.ok, **asdict(report)})
    elif not due or dry_run:
        print_results(report, dry_run)
    print_complaints(report)
    raise SystemExit(0 if report.ok else 1)


@lists.command()
@click.argument("name", shell_complete=names.lists)
@policy_option
@json_option
def show(name: str, as_json: bool) -> None:
    """Print the members of the list NAME, as last refreshed.

    \b
    Examples:
      poolgate lists show site-users
    """
    policy, _ = current_policy()
    store = _require_read(policy, name)
    listing = store.listing(name)
    if as_json:
        print_json(
            vars(listing) | {k: v for k, v in vars(store.status(name)).items() if k != "reading"}
        )
    elif listing.members:
        click.echo("\n".join(listing.members))


@lists.command()
@click.argument("name", shell_complete=names.lists)
@click.argument("who", metavar="DN_OR_USER")
@policy_option
@json_option
def contains(name: str, who: str, as_json: bool) -> None:
    """Say whether someone is on the list NAME. Any of their names counts. Exits 1 if not.

    \b
    Examples:
      poolgate lists contains site-users 'CN=Jo Smith,DC=example,DC=org'
      poolgate lists contains site-users jo
    """
    policy, _ = current_policy()
    _require_read(policy, name)
    try:
        member = parse_member(who.strip())
    except ValueError as reason:
        raise UsageError(f"{who!r}: {reason}") from None
    domain = Host().knob_if_installed("UID_DOMAIN") or UNKNOWN_DOMAIN
    answer = Directory(policy, domain, [name]).look_up(name, member)
    if as_json:
        print_json(asdict(answer))
    else:
        listed_as = f", as {answer.listed_as}" if answer.listed_as != member else ""
        banned = "; but banned" if answer.banned and name not in policy.identity.ban else ""
        click.echo(f"yes{listed_as}{banned}" if answer.member else "no")
        for miss in answer.near_misses:
            click.echo(f"near miss: {miss}")
    raise SystemExit(0 if answer.member else 1)


def _require_known(policy: Policy, name: str) -> None:
    if name not in policy.all_lists:
        raise UsageError(f"the policy has no list {name!r}; {suggest(name, policy.all_lists)}")


def _require_read(policy: Policy, name: str) -> Store:
    _require_known(policy, name)
    store = Store(policy.state_dir)
    if not (status := store.status(name)).digest:
        raise PoolgateError(
            f"{status.error or f'{name} has never been read'}; run `poolgate lists refresh {name}`"
        )
    if stale := name not in policy.identity.ban and status.staleness(policy.all_lists[name]):
        click.echo(f"warning: list {name}: {stale}", err=True)
    return store
