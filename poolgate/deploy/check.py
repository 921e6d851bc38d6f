"""`poolgate check`: what is wrong with a valid policy, short of installing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.deploy import exercise, host_config
from poolgate.deploy.conflicts import conflicts
from poolgate.deploy.publish import lists_used
from poolgate.deploy.render import changes, role_files
from poolgate.deploy.roles import ROLES_WITH_MAPS, Role, host_for, installed_version
from poolgate.deploy.suspension import suspension_warnings
from poolgate.frontend.credentials import credential_problem, token_warnings
from poolgate.frontend.lanes import lanes_of
from poolgate.policy.routes import ComputeElement
from poolgate.policy.schema import Policy
from poolgate.router import suspension
from poolgate.router.ce import own_accounts, reserved_accounts
from poolgate.site_lists.listing import Listing, SourceError, is_username
from poolgate.site_lists.people import CE_DOMAIN, UNKNOWN_DOMAIN, People
from poolgate.site_lists.sources import Reading, SourceReader, describe
from poolgate.site_lists.store import Store

MAX_NAMED = 10
_ADMIN_KNOBS = r"(?im)^([\w.]+_(JOBS|RUNNING|IDLE|USER|ENABLED)) = (.+)$"


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    exercised: list[Role] = field(default_factory=list)


def check(policy: Policy, policy_path: Path, host: Host) -> Findings:
    found = Findings()
    if missing := [tool for tool in exercise.TOOLS if not host.find(tool)]:
        found.warnings.append(f"{missing[0]} is not on PATH, so HTCondor has not tried the config")
    for role in ROLES_WITH_MAPS if not missing else ():
        if role == "schedd" or getattr(policy, role):
            found.errors += exercise.exercise(policy, role, host)
            found.exercised.append(role)
            _check_on_host(policy, policy_path, role, host, found)
    if policy.frontend:
        found.warnings += token_warnings(policy.frontend)
        if (account := policy.frontend.account) and not host_config.has_account(account):
            found.warnings.append(f"frontend.account: to send pilots from here, create {account}")
        for name, entry in policy.frontend.entries.items():
            if entry.tarball and not entry.tarball.is_file():
                found.warnings.append(f"frontend.entries.{name}: there is no {entry.tarball}")
        for lane in lanes_of(policy, {}):
            if problem := credential_problem(lane.credential):
                found.warnings.append(f"frontend.entries.{lane.name}: {': '.join(problem)}")
    if suspension.longest_wait(policy):
        found.warnings += suspension_warnings(policy, host)
    listings = _read_lists(policy, found)
    found.warnings += _about_people(policy, listings)
    return found


def _check_on_host(
    policy: Policy, policy_path: Path, role: Role, host: Host, found: Findings
) -> None:
    """Conflicts are errors where the role is installed, and warnings where it might come."""
    installed, own_host = installed_version(role, host), host_for(role, host)
    has_schedd = "SCHEDD" in split_list(own_host.knob_if_installed("DAEMON_LIST"))
    is_plausible = (
        has_schedd and own_host.knob("LOCAL_CONFIG_DIR") and (role != "ce" or own_host != host)
    )
    if not (installed or is_plausible):
        return
    files = role_files(policy, policy_path, role, *host_config.folders(role, own_host))
    problems = conflicts(policy, role, own_host, files)
    if not installed:
        found.warnings += [f"for the {role} role on this host: {text}" for text in problems]
        return
    found.errors += problems
    if changes(files):
        found.warnings.append(f"the installed config differs; run `poolgate install --role {role}`")
    dump = own_host.run("condor_config_val", "-dump", "-expand", "POOLGATE_")
    for knob, kind, value in re.findall(_ADMIN_KNOBS, dump):
        valid = "(?i)true|yes|on|1|false|no|off|0" if kind.upper() == "ENABLED" else r"\d+"
        if not re.fullmatch(valid, value):
            found.errors.append(f"{knob} = {value} cannot be read, which switches it off")


def _read_lists(policy: Policy, found: Findings) -> dict[str, Listing]:
    """Files as they are now; for URLs, the stored copy. Nothing is downloaded or changed."""
    store, listings = Store(policy.state_dir), {}
    used = {name for role in ROLES_WITH_MAPS for name in lists_used(policy, role)}
    for name, spec in policy.all_lists.items():
        is_ban, source, status = name in policy.identity.ban, spec.source[0], store.status(name)
        said = [] if name in used else ["nothing uses it"]
        if stale := not is_ban and status.staleness(spec):
            said.append(stale)
        if isinstance(source, Path):
            try:
                listing, _ = SourceReader(spec, is_ban, Listing).read(source, Reading())
                listings[name] = listing or Listing()
                said += listings[name].problems + listings[name].remarks
            except (SourceError, OSError) as error:
                said.append(f"{describe(source)}: {getattr(error, 'strerror', None) or error}")
        elif status.digest:
            listings[name] = store.listing(name)
            said += [*filter(None, [status.error]), *status.problems, *listings[name].remarks]
        else:
            said.append(status.error or "not fetched yet; `install` or `lists refresh` does that")
        found.warnings += [f"lists.{name}: {text}" for text in said]
    return listings


def _about_people(policy: Policy, listings: dict[str, Listing]) -> Iterator[str]:
    unread = {name: Listing() for name in policy.all_lists if name not in listings}
    people = People(policy, listings | unread, UNKNOWN_DOMAIN)
    shared = [
        account.removesuffix(f"@{UNKNOWN_DOMAIN}")
        for account in people.shared_accounts
        if not account.endswith(CE_DOMAIN)
    ]
    if shared:
        yield (
            f"identity.accounts: shared or pool accounts prove no DN: {', '.join(sorted(shared))}. "
            "If one belongs to one person, add it to identity.personal_accounts"
        )
    for name, listing in listings.items():
        usernames = [] if name in policy.identity.ban else filter(is_username, listing.members)
        if lost := [member for member in usernames if not people.resolve(member, name)]:
            yield (
                f"lists.{name}: no list in identity.accounts has {_some(lost)}, so they match "
                "nobody; if they are accounts, give the list their `domain`"
            )
    if policy.ce and unread.keys().isdisjoint(policy.ce.accounts):
        yield from _about_accounts(policy.ce, people, listings)


def _about_accounts(
    ce: ComputeElement, people: People, listings: dict[str, Listing]
) -> Iterator[str]:
    reserved = reserved_accounts(ce)
    listed = {name for names in own_accounts(ce, listings, ()).values() for name in names}
    if ignored := sorted(name for name in listed if name.lower() in reserved):
        yield f"ce.accounts: no list can give anyone the account {_some(ignored)}, so it is ignored"
    accounts = own_accounts(ce, listings, reserved)
    homeless = {
        min(people.names_of(name))
        for allowed in ([] if ce.shared_account else ce.allow)
        for name in people.admitted_by(allowed)
        if accounts.keys().isdisjoint(people.names_of(name))
    }
    if homeless:
        yield f"ce.accounts: the CE refuses {_some(sorted(homeless))}, for lack of an account"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more
