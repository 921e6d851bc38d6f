"""Who is who: which accounts, DNs and tokens are one person, and who is banned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import filterfalse

from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import Listing, is_dn, is_username
from poolgate.site_lists.store import Store

CE_DOMAIN = "(ce)"  # keeps the CE's accounts apart from the schedd's of the same name
UNKNOWN_DOMAIN = "(schedd)"  # the schedd's UID_DOMAIN, where we cannot ask for it


class People:
    """Names here are members, but a username always has its domain, as in a job's User."""

    def __init__(self, policy: Policy, listings: Mapping[str, Listing], domain: str) -> None:
        self._policy = policy
        self.listings = listings
        self._domain = domain
        self._person: dict[str, list[str]] = {}  # a name -> all of that person's names
        self._accounts_named: dict[str, list[str]] = defaultdict(list)
        self.shared_accounts: dict[str, int] = {}  # -> how many members map to it
        self._users: dict[str, list[str]] = defaultdict(list)  # account -> members mapped to it
        joining = {name: policy.lists[name].domain or domain for name in policy.identity.accounts}
        at_ce = [(name, CE_DOMAIN) for name in (policy.ce.accounts if policy.ce else [])]
        self._join([pair for pair in (*joining.items(), *at_ce) if pair[0] in listings])

    def names_of(self, name: str) -> list[str]:
        return self._person.get(name) or [name]

    def joined_names(self) -> list[str]:
        return list(self._person)

    def first_dns(self) -> Iterator[tuple[str, str]]:
        """Each joined account and token, with the first of its person's DNs in sorted order."""
        for name in sorted(filterfalse(is_dn, self._person)):
            if dn := min(filter(is_dn, self._person[name]), default=None):
                yield name, dn

    def resolve(self, member: str, list_name: str) -> list[str]:
        """Every name of the person that a list means by `member`; none if that is unclear."""
        if not is_username(member) or "@" in member:
            return self.names_of(member)
        if domain := self._policy.all_lists[list_name].domain:
            return self.names_of(f"{member}@{domain}")
        people = [self.names_of(account) for account in self._accounts_named.get(member, ())]
        return people[0] if people and all(person is people[0] for person in people) else []

    def admitted_by(self, list_name: str) -> list[str]:
        """Each name once, in an order that depends only on the lists."""
        alone, joined = [], set()
        for member in self.listings[list_name].members:
            if member[0] == "/" and member not in self._person:
                alone.append(member)
            elif member not in joined:
                joined.update(self.resolve(member, list_name))
        return list(filterfalse(self.banned.__contains__, alone + sorted(joined)))

    @cached_property
    def banned(self) -> set[str]:
        """In doubt, a ban reaches further: it follows what any list says of who is one person."""
        pending = [
            name
            for list_name in self._policy.identity.ban
            for member in self.listings[list_name].members
            for name in self._meanings(member, list_name)
        ]
        # An account that is named outright is banned with all who use it, shared or not.
        pending += [member for name in pending for member in self._users.get(name, ())]
        also_known_as: dict[str, list[list[str]]] = defaultdict(list)
        for list_name, listing in self.listings.items() if pending else ():
            for person in (*listing.people, *listing.former_people):
                names = [name for member in person for name in self._meanings(member, list_name)]
                for name in names:
                    also_known_as[name].append(names)
        banned: set[str] = set()
        while pending:
            if (name := pending.pop()) not in banned:
                banned.update(person := self.names_of(name))
                for names in (names for each in person for names in also_known_as.get(each, ())):
                    pending += names
                    names.clear()  # all its names share it
        return banned

    def _meanings(self, member: str, list_name: str) -> list[str]:
        if not is_username(member):
            return [member]
        username, _, stated = member.partition("@")
        if domain := stated or self._policy.all_lists[list_name].domain:
            unknown = [UNKNOWN_DOMAIN] if self._domain == UNKNOWN_DOMAIN else []
            return [f"{username}@{each}" for each in (domain, *unknown)]
        declared = {spec.domain for spec in self._policy.all_lists.values() if spec.domain}
        return [f"{username}@{each}" for each in (self._domain, CE_DOMAIN, *declared)]

    def _join(self, joining: list[tuple[str, str]]) -> None:
        users = self._users
        never_personal: set[str] = set()
        for list_name, domain in joining:
            listing = self.listings[list_name]
            never_personal.update(_qualified(name, domain) for name in listing.shared_accounts)
            for person in listing.people:
                self._unite(member for member in person if not is_username(member))
            for member, accounts in listing.accounts.items():
                for account in accounts:
                    users[_qualified(account, domain)].append(member)
        never_personal.update(account for account in users if account.startswith("."))
        for account, members in users.items():
            if self._policy.identity.is_personal(account) and account not in never_personal:
                self._unite(members)
        for account, members in users.items():
            first_names = {self.names_of(member)[0] for member in members}
            if account in never_personal or len(first_names) > 1:
                self.shared_accounts[account] = len(set(members))
            else:
                self._unite([members[0], account])
                self._accounts_named[account.partition("@")[0]].append(account)

    def _unite(self, names: Iterable[str]) -> None:
        person: list[str] | None = None
        for name in names:
            other = self._person.setdefault(name, [name])
            if person is None:
                person = other
            elif other is not person:
                if len(other) > len(person):  # or a long chain would take quadratic time
                    person, other = other, person
                person += other
                self._person.update(dict.fromkeys(other, person))


def stored_people(policy: Policy, domain: str, *wanted: str) -> People:
    """As the schedd's map sees them. `wanted` are further lists to be asked about."""
    groups = policy.local_groups.list_names if policy.local_groups else []
    # Of the routes' lists, only those by person can widen a ban.
    routes = [name for route in policy.routes.values() for name in route.allow]
    by_person = [name for name in (*routes, *groups) if policy.all_lists[name].format != "plain"]
    entries = [name for entry in policy.entries.values() for name in entry.allow]
    names = {*policy.identity.accounts, *policy.identity.ban, *by_person, *entries, *wanted}
    store = Store(policy.state_dir)
    return People(policy, {name: store.listing(name) for name in names}, domain or UNKNOWN_DOMAIN)


def _qualified(account: str, domain: str) -> str:
    return account if "@" in account else f"{account}@{domain}"
