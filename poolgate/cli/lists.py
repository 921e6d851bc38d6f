from dataclasses import asdict

import click

from poolgate.cli.options import current_policy, dry_run_option, json_option, policy_option
from poolgate.cli.output import print_json
from poolgate.condor.host import Host
from poolgate.deploy.membership import Directory
from poolgate.deploy.refresh import Report, refresh_and_publish
from poolgate.errors import PoolgateError, UsageError
from poolgate.policy.schema import Policy
from poolgate.policy.section import suggest
from poolgate.site_lists.listing import parse_member
from poolgate.site_lists.people import UNKNOWN_DOMAIN
from poolgate.site_lists.refresh import Refresher
from poolgate.site_lists.store import Store

MAX_PRINTED = 20


@click.group()
def lists() -> None:
    """Refresh and inspect the lists of people."""


@lists.command()
@click.argument("name", required=False)
@click.option("--due", is_flag=True, help="For cron: only lists that are due, and only complaints.")
@click.option("--accept-shrink", is_flag=True, help="Take a list that is empty or has halved.")
@policy_option
@dry_run_option
@json_option
def refresh(name: str | None, due: bool, accept_shrink: bool, dry_run: bool, as_json: bool) -> None:
    """Fetch the lists, or just NAME, and publish them to this host's daemons.

    Example: poolgate lists refresh site-users --dry-run
    """
    policy, path = current_policy()
    if name:
        _require_known(policy, name)
    # Lifting bans wholesale takes the list's name.
    accepted = {name} if name else policy.all_lists.keys() - set(policy.identity.ban)
    accepted = accepted if accept_shrink else set()
    refresher = Refresher(policy, Store(policy.state_dir), accepted, dry_run)
    report = refresh_and_publish(refresher, path, Host(), name, due)
    if as_json:
        print_json({"ok": report.ok, **asdict(report)})
    elif not due or dry_run:
        _print_results(report, dry_run)
    _print_complaints(report)
    raise SystemExit(0 if report.ok else 1)


def _print_results(report: Report, dry_run: bool) -> None:
    for outcome in report.lists:
        change = f"+{len(outcome.added)} -{len(outcome.removed)}"
        state = change if outcome.added or outcome.removed else "unchanged"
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


def _print_complaints(report: Report) -> None:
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


@lists.command()
@click.argument("name")
@policy_option
@json_option
def show(name: str, as_json: bool) -> None:
    """Print the members of the list NAME, as last refreshed.

    Example: poolgate lists show site-users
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
@click.argument("name")
@click.argument("who", metavar="DN_OR_USER")
@policy_option
@json_option
def contains(name: str, who: str, as_json: bool) -> None:
    """Say whether someone is on the list NAME, under any of their names. Exits 1 if not.

    Example: poolgate lists contains site-users 'CN=Jo Smith,DC=example,DC=org'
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
