"""Remember who was who, so that a ban outlives a person's line on a list."""

from collections import defaultdict

from poolgate.policy.schema import Identity
from poolgate.site_lists.listing import Listing


def former_people(last: Listing, new: Listing, identity: Identity) -> list[list[str]]:
    """Names that this list has shown to be one person, and no longer does."""
    if (last.accounts, last.people, last.shared_accounts) == (
        new.accounts, new.people, new.shared_accounts,
    ):  # fmt: skip
        dropped: set[tuple[str, ...]] = set()
    else:
        dropped = _people(last, identity) - _people(new, identity)
    remembered = map(tuple, (*last.former_people, *new.former_people))
    return [list(names) for names in sorted(dropped.union(remembered))]


def _people(listing: Listing, identity: Identity) -> set[tuple[str, ...]]:
    people = {tuple(sorted(names)) for names in listing.people}
    person_of = {name: names for names in people for name in names}
    users: dict[str, set[str]] = defaultdict(set)
    for member, accounts in listing.accounts.items():
        for account in accounts:
            users[account].add(member)
    for account in users.keys() - set(listing.shared_accounts):
        is_one_person = len({person_of.get(member, member) for member in users[account]}) == 1
        if not account.startswith(".") and (is_one_person or identity.is_personal(account)):
            people.add((account, *sorted(users[account])))
    return people
