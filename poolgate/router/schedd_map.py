"""The map that the schedd and its router decide by."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby

from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import Listing, is_dn, is_token
from poolgate.site_lists.map_file import MapFile
from poolgate.site_lists.people import People
from poolgate.text.dn import DN, spellings


def allow_lists(policy: Policy) -> list[str]:
    return sorted({name for route in policy.routes.values() for name in route.allow})


def group_lists(policy: Policy) -> list[str]:
    return policy.local_groups.list_names if policy.local_groups else []


def build_schedd_map(
    policy: Policy, listings: Mapping[str, Listing], expiry: Mapping[str, int], domain: str
) -> MapFile:
    """A list that has never been read is absent from `listings`, and so from the map."""
    people = People(policy, listings, domain)
    states_dns = bool(policy.identity.trusted_services)
    tokens: set[str] = set()
    file = MapFile()

    def add(table: str, names: Iterable[str], value: str) -> None:
        keys = []
        for name in sorted(names):
            if not is_dn(name):
                keys.append(name)
            elif states_dns:  # otherwise no job's submitter is a DN
                spelled = spellings(DN(name))
                keys += spelled if name in spelled else [name, *spelled]
        tokens.update(filter(is_token, keys))
        file.add(table, keys, value)

    file.comment("list -> the Unix time at which it stops admitting new jobs")
    for name in sorted({*allow_lists(policy), *group_lists(policy)}.intersection(listings)):
        file.add("until", [name], str(expiry[name]))

    file.comment("submitter -> the lists that admit them, and the sites that those lists reach")
    admitted = {name: people.admitted_by(name) for name in allow_lists(policy) if name in listings}
    for lists, names in _by_membership(admitted).items():
        sites = {r.site for r in policy.routes.values() if not set(r.allow).isdisjoint(lists)}
        file.add_pattern(f"sites:{','.join(lists)}", f"/{_any_word(sorted(sites))}\\b/", "yes")
        add("lists", names, ",".join(lists))

    file.comment("banned people, whose routed jobs are stopped")
    add("banned", people.banned, "yes")

    for list_name in filter(listings.__contains__, group_lists(policy)):
        file.comment(f"submitter -> their groups on {list_name}")
        for groups, members in _by_groups(people, list_name, listings[list_name]).items():
            add(f"groups:{list_name}", members, groups)

    file.comment("account or token -> the person's first DN")
    for name, dn in people.first_dns():
        add("dn", [name], dn)

    file.comment("the tokens above; any other token's jobs go by their account")
    for token in sorted(tokens):
        file.add("token", [token], token)
    return file


def _by_membership(admitted: Mapping[str, set[str]]) -> dict[tuple[str, ...], set[str]]:
    """Split everyone by the exact set of lists that they are on."""
    classes: dict[tuple[str, ...], set[str]] = {}
    for list_name, names in admitted.items():
        for lists, members in list(classes.items()):
            if both := members & names:
                classes[(*lists, list_name)] = both
                members.difference_update(both)
                names.difference_update(both)
        classes[(list_name,)] = names
    return {lists: members for lists, members in classes.items() if members}


def _by_groups(people: People, list_name: str, listing: Listing) -> dict[str, list[str]]:
    groups_of: dict[str, set[str]] = defaultdict(set)
    for member, groups in listing.groups.items():
        for name in people.resolve(member, list_name):
            groups_of[name].update(groups)
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(groups_of.keys() - people.banned):
        alike["".join(f",{group}" for group in sorted(groups_of[name]))].append(name)
    return alike


def _any_word(words: list[str]) -> str:
    """A pattern for sorted site names. Shared beginnings are factored out, so it fails fast."""
    branches = [
        first and first.replace(".", "\\.") + _any_word([word[1:] for word in alike])
        for first, alike in groupby(words, key=lambda word: word[:1])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"
