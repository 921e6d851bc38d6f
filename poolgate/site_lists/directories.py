"""Listings by person, in JSON: INDIGO IAM (SCIM), VOMS Admin and CRIC."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from poolgate.policy.lists import ListSpec
from poolgate.site_lists.listing import GROUP, USERNAME, Listing, SourceError, parse_member
from poolgate.site_lists.paging import GetPage, all_rows, read_json
from poolgate.text.dn import parse_dn

IAM_PAGE = 100  # its largest
VOMS_PAGE = 1000
_INDIGO_USER = "urn:indigo-dc:scim:schemas:IndigoUser"


@dataclass
class Person:
    username: str | None
    dns: list[str]
    groups: list[str]
    subject: str | None = None
    suspended: bool = False
    suspended_dns: list[str] = field(default_factory=list)


def read_directory(spec: ListSpec, get_page: GetPage, is_ban: bool) -> Listing:
    """A ban list keeps suspended people and bare usernames: leaving them out would let them in."""
    try:
        if spec.format == "iam-scim":
            people = _iam(get_page)
        elif spec.format == "voms-admin":
            people = _voms_admin(get_page, is_ban)
        else:
            people = _cric(read_json(get_page({})))
        return _listing(spec, list(people), is_ban)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise SourceError(f"the reply is not shaped like {spec.format} ({error!r})") from None


def _iam(get_page: GetPage) -> Iterator[Person]:
    for user in all_rows(get_page, 1, {"count": IAM_PAGE}, "Resources", "totalResults"):
        yield Person(
            username=user["userName"],
            dns=[c["subjectDn"] for c in user.get(_INDIGO_USER, {}).get("certificates") or []],
            groups=["/" + group["display"].lstrip("/") for group in user.get("groups") or []],
            subject=user["id"],
            suspended=user["active"] is not True,
        )


def _voms_admin(get_page: GetPage, is_ban: bool) -> Iterator[Person]:
    for user in all_rows(get_page, 0, {"pageSize": VOMS_PAGE}, "result", "count"):
        if not is_ban and not isinstance(user.get("suspended"), bool):
            raise SourceError(
                "VOMS Admin hides who is suspended from this certificate; "
                "ask the VO to let it read personal information"
            )
        certificates = [c for c in user["certificates"] if is_ban or not c.get("suspended")]
        attributes = {a["name"]: a["value"] for a in user.get("attributes") or []}
        yield Person(
            username=attributes.get("nickname"),
            dns=[certificate["subjectString"] for certificate in certificates],
            groups=[fqan.partition("/Role=")[0] for fqan in user.get("fqans") or []],
            suspended=bool(user.get("suspended")),
            suspended_dns=[c["subjectString"] for c in user["certificates"] if c.get("suspended")],
        )


def _cric(reply: Any) -> Iterator[Person]:
    if "desc" in reply and "result" in reply:
        dns_of: dict[str, list[str]] = {}  # a person has a row for each DN
        for values in reply["result"]:
            row = dict(zip(reply["desc"]["columns"], values, strict=False))
            dns = [row["dn"]] if row["dn"] else []
            if username := (row["username"] or "").strip():
                dns_of.setdefault(username, []).extend(dns)
            else:
                yield Person(None, dns, [])
        yield from (Person(username, dns, []) for username, dns in dns_of.items())
        return
    for group, details in reply.items():
        for user in details["users"]:
            yield Person(user["login"], [], [group])


def _listing(spec: ListSpec, people: list[Person], is_ban: bool) -> Listing:
    listing = Listing()
    named = [_names(person, spec.issuer) for person in people]
    holders = Counter(name for names in named for name in {*names.credentials, *names.suspended})
    listing.remarks = [f"{name} is on {n} people's records" for name, n in holders.items() if n > 1]
    wanted = (spec.group or "").lstrip("/")
    for person, (username, credentials, suspended, flaws) in zip(people, named, strict=True):
        if spec.group and wanted not in (group.lstrip("/") for group in person.groups):
            continue
        # A record is the VO's to mend, but in a ban list a flawed one may let someone in.
        (listing.problems if is_ban else listing.remarks).extend(flaws)
        # A robot's certificate may be on several people's records. It joins none of them.
        own = [name for name in credentials if holders[name] == 1]
        if not is_ban and (person.suspended or suspended):  # a ban on any of these is theirs
            once_own = [name for name in suspended if holders[name] == 1]
            listing.former_people.append([*own, *once_own, *filter(None, [username])])
            if person.suspended:
                continue
        for name in own if username else ():
            listing.accounts.setdefault(name, []).append(username)
        # CRIC's groups hold nothing but usernames.
        by_name = is_ban or spec.domain or (spec.format == "cric" and person.groups)
        usernames = [username] if username and by_name else []
        listing.members += credentials + usernames
        if len(own + usernames) > 1:
            listing.people.append(own + usernames)
        _add_groups(listing, credentials + usernames, person.groups)
    listing.remarks = list(dict.fromkeys(listing.remarks))
    return listing


def _add_groups(listing: Listing, names: list[str], groups: list[str]) -> None:
    valid = set(filter(GROUP.fullmatch, groups))
    listing.remarks += [f"{g[:120]!r} is not a group name" for g in groups if g not in valid]
    for name in names if valid else ():
        listing.groups[name] = sorted(valid.union(listing.groups.get(name, ())))


class _Names(NamedTuple):
    username: str
    credentials: list[str]  # DNs, and a token's issuer and subject
    suspended: list[str]
    flaws: list[str]


def _names(person: Person, issuer: str | None) -> _Names:
    username, flaws = (person.username or "").strip(), []

    def parsed(parse: Callable[[str], str], texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            try:
                yield parse(text.strip())
            except ValueError as reason:
                flaws.append(f"user {username[:120]!r}: {reason}: {text[:120]!r}")

    tokens = [f"{issuer},{person.subject or ''}"] if issuer else []
    credentials = dict.fromkeys([*parsed(parse_dn, person.dns), *parsed(parse_member, tokens)])
    suspended = list(parsed(parse_dn, person.suspended_dns))
    if username and not USERNAME.fullmatch(username):
        flaws.append(f"{username[:120]!r} is not a username")
        username = ""
    return _Names(username, list(credentials), suspended, list(dict.fromkeys(flaws)))
