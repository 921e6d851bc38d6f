"""Listings by person, in JSON: INDIGO IAM (SCIM), VOMS Admin and CRIC."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from poolgate.policy.lists import ListSpec
from poolgate.site_lists.listing import GROUP, USERNAME, Listing, SourceError, decode, parse_member
from poolgate.text.dn import parse_dn

IAM_PAGE = 100  # its largest
VOMS_PAGE = 1000  # its order has ties, so rows can slip at each page's edge
MAX_PAGES = 10_000
_INDIGO_USER = "urn:indigo-dc:scim:schemas:IndigoUser"

GetPage = Callable[[dict[str, int]], bytes]


@dataclass
class Person:
    username: str | None
    dns: list[str]
    groups: list[str]
    subject: str | None = None
    suspended: bool = False


def read_directory(spec: ListSpec, get_page: GetPage, is_ban: bool) -> Listing:
    """A ban list keeps suspended people and bare usernames: leaving them out would let them in."""
    try:
        if spec.format == "iam-scim":
            people = _iam(get_page)
        elif spec.format == "voms-admin":
            people = _voms_admin(get_page, is_ban)
        else:
            people = _cric(_json(get_page({})))
        return _listing(spec, people, is_ban)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise SourceError(f"the reply is not shaped like {spec.format} ({error!r})") from None


def _json(content: bytes) -> Any:
    try:
        return json.loads(decode(content))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"the reply is not whole JSON: {error}") from None


def _paged(
    get_page: GetPage, first: int, size: dict[str, int], rows: str, total: str
) -> Iterable[Any]:
    found: dict[object, Any] = {}
    expected = None
    for _ in range(MAX_PAGES):
        page = _json(get_page({"startIndex": first + len(found), **size}))
        if expected not in (None, page[total]):  # rows have moved between pages
            raise SourceError("the listing changed while it was read; the next refresh will retry")
        expected, before = page[total], len(found)
        found |= {row["id"]: row for row in page.get(rows) or []}
        if len(found) >= expected:
            return found.values()
        if len(found) == before or len(found) - before != len(page[rows]):
            break
    raise SourceError(f"the listing is cut short: {len(found)} of {expected} people")


def _iam(get_page: GetPage) -> Iterator[Person]:
    for user in _paged(get_page, 1, {"count": IAM_PAGE}, "Resources", "totalResults"):
        yield Person(
            username=user["userName"],
            dns=[c["subjectDn"] for c in user.get(_INDIGO_USER, {}).get("certificates") or []],
            groups=["/" + group["display"].lstrip("/") for group in user.get("groups") or []],
            subject=user["id"],
            suspended=user["active"] is not True,
        )


def _voms_admin(get_page: GetPage, is_ban: bool) -> Iterator[Person]:
    for user in _paged(get_page, 0, {"pageSize": VOMS_PAGE}, "result", "count"):
        if "suspended" not in user and not is_ban:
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


def _listing(spec: ListSpec, people: Iterable[Person], is_ban: bool) -> Listing:
    listing = Listing()
    named = [(person, _credentials(listing, person, spec.issuer)) for person in people]
    holders = Counter(name for _, names in named for name in set(names))
    for person, credentials in named:
        username = (person.username or "").strip()
        if username and not USERNAME.fullmatch(username):
            listing.problems.append(f"{username[:120]!r} is not a username")
            username = ""
        # A robot's certificate may be on several people's records. It joins none of them.
        own = [name for name in credentials if holders[name] == 1]
        in_group = not spec.group or spec.group.lstrip("/") in (
            g.lstrip("/") for g in person.groups
        )
        if not in_group:
            continue
        if person.suspended and not is_ban:
            listing.former_people.append([*own, *filter(None, [username])])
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
    listing.remarks = [f"{name} is on {n} people's records" for name, n in holders.items() if n > 1]
    listing.problems = list(dict.fromkeys(listing.problems))
    return listing


def _add_groups(listing: Listing, names: list[str], groups: list[str]) -> None:
    valid = list(filter(GROUP.fullmatch, groups))
    listing.problems += [f"{g[:120]!r} is not a group name" for g in groups if g not in valid]
    for name in names if valid else ():
        listing.groups[name] = sorted({*listing.groups.get(name, ()), *valid})


def _credentials(listing: Listing, person: Person, issuer: str | None) -> list[str]:
    texts: list[tuple[Callable[[str], str], str]] = [(parse_dn, dn.strip()) for dn in person.dns]
    if issuer:
        texts.append((parse_member, f"{issuer},{person.subject}"))
    names = []
    for parse, text in texts:
        try:
            names.append(parse(text))
        except ValueError as reason:
            listing.problems.append(f"user {person.username!r}: {reason}: {text[:120]!r}")
    return names
