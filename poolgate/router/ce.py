"""Admission at the CE: who authenticates as which account, and which accounts may submit.

Both are one file, which the schedd reads as an authentication map and as a userMap. If it goes
missing, nobody is mapped to our accounts.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from poolgate.policy.routes import CePriority, ComputeElement
from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import Listing, is_token, is_username, spelled
from poolgate.site_lists.map_file import MapFile
from poolgate.site_lists.people import UNKNOWN_DOMAIN, People
from poolgate.text.quoting import map_prefix_pattern

MAP = "PoolgateCE"


def reserved_accounts(ce: ComputeElement, super_users: Iterable[str] = ()) -> set[str]:
    """No list can give these: in a VO's listing, people may have chosen their own usernames."""
    priority = [ce.priority.account] if ce.priority else []
    names = ("root", "condor", *super_users, ce.refused_account, *priority)
    return {name.partition("@")[0].lower() for name in names}


def own_accounts(
    ce: ComputeElement, listings: Mapping[str, Listing], reserved: Container[str]
) -> dict[str, list[str]]:
    """Member -> their accounts on the CE; the first is used. HTCondor has no pool accounts."""
    found: dict[str, list[str]] = defaultdict(list)
    for name in ce.accounts:
        for member, accounts in listings[name].accounts.items():
            bare = (account.partition("@")[0] for account in accounts)
            found[member] += [a for a in bare if a[:1] != "." and a.lower() not in reserved]
    return {member: accounts for member, accounts in found.items() if accounts}


def build_ce_map(
    policy: Policy,
    listings: Mapping[str, Listing],
    expiry: Mapping[str, int],
    former_accounts: Iterable[str] = (),
    names_carry_fqans: bool = False,
    super_users: Iterable[str] = (),
) -> tuple[MapFile, list[str]]:
    """The map, and the accounts that it governs.

    An account stays governed when it leaves the lists: its IDTOKEN and open sessions outlive that.
    """
    ce = policy.ce
    assert ce is not None
    people = People(policy, listings, UNKNOWN_DOMAIN)
    accounts = own_accounts(ce, listings, reserved_accounts(ce, super_users))
    admitted: dict[str, int] = {}
    for name in sorted(filter(listings.__contains__, ce.allow), key=expiry.__getitem__):
        admitted |= dict.fromkeys(people.admitted_by(name), expiry[name])

    mapped: dict[str, list[str]] = defaultdict(list)
    until: dict[str, int] = {}
    file = MapFile()
    if ce.priority:
        _add_priority(file, ce.priority, people, expiry, until)
    for member in sorted({*admitted, *accounts, *people.banned}):
        if is_username(member):
            continue
        own = next(
            (accounts[n][0] for n in (member, *people.names_of(member)) if n in accounts), None
        )
        account = (own or ce.shared_account) if member in admitted else None
        # Those whom we refuse get an account too, so that they get as far as a readable refusal.
        mapped[account or ce.refused_account].append(member)
        if account:  # its users cannot be told apart, so the first list to expire closes it
            until[account] = min(admitted[member], until.get(account, admitted[member]))
    listed = {account for each in accounts.values() for account in each}
    named = filter(None, [ce.shared_account, ce.priority.account if ce.priority else None])
    governed = sorted({*former_accounts, *listed, *named})

    file.comment("our accounts -> the Unix time until which they may submit")
    until[ce.refused_account] = 0
    for account in sorted({*governed, ce.refused_account}):
        file.add("until", [account], str(until.get(account, 0)))
    file.comment("banned people's own accounts, DNs and tokens; their jobs are stopped")
    banned = sorted(people.banned)
    theirs = {account for name in banned for account in accounts.get(name, ())}
    others = {a for member, each in accounts.items() if member not in people.banned for a in each}
    file.add("banned", sorted(theirs - others - until.keys()), "yes")
    file.add("banned", [*spelled(banned), *filter(is_token, banned)], "yes")
    file.comment("authentication")
    _add_authentication(file, ce, mapped, names_carry_fqans)
    return file, governed


def _add_priority(
    file: MapFile,
    priority: CePriority,
    people: People,
    expiry: Mapping[str, int],
    until: dict[str, int],
) -> None:
    """These lines come first: the same DN may also send ordinary pilots, without the FQAN."""
    names = [name for name in priority.allow if name in expiry]
    members = [member for name in names for member in people.admitted_by(name)]
    until[priority.account] = min((expiry[name] for name in names), default=0)
    file.comment("priority pilots")
    file.add("SCITOKENS", list(filter(is_token, members)), priority.account)
    if not priority.fqan:
        file.add("SSL", spelled(members), priority.account)
    for dn in spelled(members):
        # The first FQAN, in its short or its long form.
        ending = "(/Role=NULL)?(/Capability=NULL)?(,|$)" if priority.fqan else ""
        pattern = map_prefix_pattern(f"{_in_fqan_string(dn)},{priority.fqan or '/'}", ending)
        file.add_pattern("SSL", pattern, priority.account)


def _in_fqan_string(dn: str) -> str:
    return dn.replace("&", "&amp;").replace(",", "&comma;")


def _add_authentication(
    file: MapFile, ce: ComputeElement, mapped: Mapping[str, list[str]], names_carry_fqans: bool
) -> None:
    if "proxy" in ce.credentials:
        for account, members in mapped.items():
            file.add("SSL", spelled(members), account)
        # With USE_VOMS_ATTRIBUTES, a VOMS proxy's name is "DN,FQAN,...". The FQANs prove nothing.
        for account, members in mapped.items() if names_carry_fqans else ():
            for dn in spelled(members):
                file.add_pattern("SSL", map_prefix_pattern(f"{_in_fqan_string(dn)},/"), account)
        if ce.exclusive:
            file.add_pattern("SSL", map_prefix_pattern("/"), ce.refused_account)
    if "scitoken" in ce.credentials:
        issuers: set[str] = set()
        for account, members in mapped.items():
            tokens = list(filter(is_token, members))
            file.add("SCITOKENS", tokens, account)
            issuers.update(token.partition(",")[0] for token in tokens)
        for issuer in sorted(issuers) if ce.exclusive else ():
            file.add_pattern("SCITOKENS", map_prefix_pattern(f"{issuer},"), ce.refused_account)
