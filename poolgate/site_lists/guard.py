"""Tell a list that has changed from one that has gone wrong."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from poolgate.site_lists.listing import Listing, is_dn, is_username

SHRINK_FLOOR = 20  # a smaller list may lose any share of its members


@dataclass
class Change:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    # Members who stay, with their new accounts and groups.
    changed: dict[str, dict[str, list[str]]] = field(default_factory=dict)


def compare(last: Listing | None, new: Listing) -> Change:
    """Also drops repeats from `new`, and keeps the old order if only the order has changed."""
    unseen = dict.fromkeys(new.members, True)
    new.members = list(unseen)
    if last is None:
        return Change(added=list(unseen))
    removed = [member for member in last.members if not unseen.pop(member, False)]
    if not removed and not unseen:
        new.members = last.members
    changed: dict[str, dict[str, list[str]]] = {}
    gone = set(removed)
    for kind in ("accounts", "groups"):
        before, after = getattr(last, kind), getattr(new, kind)
        for member in before | after if before != after else ():
            if before.get(member) != after.get(member) and not (member in unseen or member in gone):
                changed.setdefault(member, {})[kind] = after.get(member, [])
    return Change(list(unseen), removed, changed)


def has_halved(before: Collection[str], lost: int) -> bool:
    return len(before) >= SHRINK_FLOOR and lost >= len(before) / 2


def doubt(last: Listing | None, new: Listing, change: Change, by_line: bool) -> str | None:
    """Why a fetched listing should not replace the last good one."""
    if not new.members:
        return None if last is not None and not last.members else "it is empty"
    if last is None:
        return None
    lost = change.removed
    if has_halved(last.members, len(lost)):
        return f"it has lost {len(lost)} of its {len(last.members)} members"
    if any(map(is_dn, last.members)) and not any(map(is_dn, new.members)):
        return f"it has no DN left, and starts with {new.members[0]!r}"
    for kind in ("accounts", "groups"):  # as when a server hides them from our credential
        before, after = getattr(last, kind), getattr(new, kind)
        if (before and not after) or has_halved(before, len(before) - len(after)):
            return f"its members have lost their {kind}"
    tail = new.members[-1]
    if by_line and lost and change.added[-1:] == [tail]:
        if len(new.members) == 1 and is_username(tail):  # as "Forbidden" would be
            return f"it is now just the word {tail!r}"
        # A file that was served while being written arrives whole, as far as HTTP knows.
        if any(member.startswith(tail) for member in lost):
            return f"it seems cut short, at {tail!r}"
    return None


def with_old_bans(last: Listing, new: Listing) -> Listing:
    """A doubtful ban list adds bans, but lifts none."""
    return replace(new, members=last.members + new.members)
