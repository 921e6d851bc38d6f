"""The map that the schedd and its router decide by."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import Listing, is_token, spelled
from poolgate.site_lists.map_file import MapFile
from poolgate.site_lists.people import CE_DOMAIN, People


def allow_lists(policy: Policy) -> list[str]:
    return sorted({name for _, names in policy.allow_keys() for name in names})


def group_lists(policy: Policy) -> list[str]:
    return policy.local_groups.list_names if policy.local_groups else []


def build_schedd_map(
    policy: Policy,
    listings: Mapping[str, Listing],
    expiry: Mapping[str, int],
    domain: str,
    learnt: Mapping[str, str] | None = None,
) -> MapFile:
    """A list that has never been read is absent from `listings`, and so from the map."""
    people = People(policy, listings, domain)
    states_dns = bool(policy.identity.trusted_services)
    tokens: set[str] = set()
    file = MapFile()

    def add(table: str, names: Sequence[str], value: str) -> None:
        keys = [name for name in names if name[0] != "/"]
        tokens.update(filter(is_token, keys))
        if states_dns:  # otherwise no job's submitter is a DN
            keys += spelled(names, with_canonical=True)
        file.add(table, keys, value)

    file.comment("list -> the Unix time at which it stops admitting new jobs")
    for name in sorted({*allow_lists(policy), *group_lists(policy)}.intersection(listings)):
        file.add("until", [name], str(expiry[name]))

    file.comment("submitter -> the lists that admit them, and the sites that those lists reach")
    admitted = {name: people.admitted_by(name) for name in allow_lists(policy) if name in listings}
    for lists, names in _by_membership(admitted).items():
        each = set(lists.split(","))
        sites = {route.site for route in policy.routes.values() if each.intersection(route.allow)}
        if sites:
            file.add_pattern(f"sites:{lists}", f"/{_any_word(sorted(sites))}\\b/", "yes")
        add("lists", names, lists)

    file.comment("banned people, whose routed jobs are stopped")
    add("banned", sorted(name for name in people.banned if not name.endswith(CE_DOMAIN)), "yes")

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

    if learnt:
        file.comment("workflow -> the tag that its history gives it")
        for tag in ("cpu", "io"):
            file.add("tag", [workflow for workflow, its in learnt.items() if its == tag], tag)
    return file


def _by_membership(admitted: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Split everyone by the exact lists that they are on, such as "a,b"."""
    if len(admitted) == 1:
        return {name: members for name, members in admitted.items() if members}
    lists_of: dict[str, str] = {}
    for list_name, names in admitted.items():
        for name in names:
            lists_of[name] = f"{lists_of[name]},{list_name}" if name in lists_of else list_name
    classes: dict[str, list[str]] = defaultdict(list)
    for name, lists in lists_of.items():
        classes[lists].append(name)
    return classes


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
