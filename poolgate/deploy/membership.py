"""Whether someone is on a list, and if not, what is nearly right."""

from dataclasses import dataclass

from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import is_dn, parse_member
from poolgate.site_lists.near_misses import near_misses
from poolgate.site_lists.people import CE_DOMAIN, stored_people
from poolgate.site_lists.store import Store

MAX_NEAR_MISSES = 5


@dataclass
class Membership:
    member: bool
    listed_as: str | None
    banned: bool
    near_misses: list[str]


class Directory:
    """The stored lists, as the schedd's map sees them."""

    def __init__(self, policy: Policy, domain: str, wanted: list[str]) -> None:
        self._domain = domain
        self.people = stored_people(policy, domain, *wanted)

    def look_up(self, list_name: str, member: str) -> Membership:
        members = self.people.listings[list_name].members
        local = member if is_dn(member) or "@" in member or "," in member else None
        person = {member, *self.people.resolve(member, list_name)}
        person.update(self.people.names_of(local or f"{member}@{self._domain}"))
        listed_as = member if member in members else None
        listed_as = listed_as or next(
            (m for m in members if not person.isdisjoint(self.people.resolve(m, list_name))), None
        )
        misses = [] if listed_as else _near_misses(person, members)
        banned = not person.isdisjoint(self.people.banned)
        return Membership(listed_as is not None, listed_as, banned, misses)


def _near_misses(person: set[str], members: list[str]) -> list[str]:
    names = [name for name in sorted(person) if not name.endswith(CE_DOMAIN)]
    found = [
        f"{member} is listed, but {name} is not: {how}"
        for name, member, how in near_misses(names, members)
    ]
    return found[:MAX_NEAR_MISSES]


def hints(policy: Policy, domain: str, submitter: str, list_names: list[str]) -> list[str]:
    """For `explain`: what may be keeping a submitter off these lists."""
    if not list_names:
        return []
    list_names = list(dict.fromkeys(list_names))
    try:
        directory = Directory(policy, domain, list_names)
        submitter = parse_member(submitter)
    except (OSError, ValueError) as error:
        return [f"cannot look for near misses: {error}"]
    found = []
    if submitter in directory.people.shared_accounts:
        found.append(f"{submitter} is a shared account, so it proves no DN")
    elif not any(map(is_dn, directory.people.names_of(submitter))):
        found.append(f"no list in identity.accounts joins {submitter} to a DN")
    for name in list_names:
        answer = directory.look_up(name, submitter)
        found += [f"near miss on {name}: {miss}" for miss in answer.near_misses]
        if answer.member and not answer.banned and is_dn(submitter):
            found.append(f"{name} has this DN; the service must state it as OpenSSL prints it")
    store = Store(policy.state_dir)
    for name in (*list_names, *policy.identity.accounts):
        if stale := store.status(name).staleness(policy.all_lists[name]):
            found.append(f"list {name}: {stale}")
    return found
