"""Tell a list that has changed from one that has gone wrong."""

from dataclasses import dataclass, field, replace

from poolgate.site_lists.listing import Listing, is_dn

SHRINK_FLOOR = 20  # a smaller list may lose any share of its members


@dataclass
class Change:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def compare(last: Listing | None, new: Listing) -> Change:
    """Also drops repeats from `new`, and keeps the old order if only the order has changed."""
    unseen = dict.fromkeys(new.members, True)
    new.members = list(unseen)
    removed = [member for member in last.members if not unseen.pop(member, False)] if last else []
    if last and not removed and not unseen:
        new.members = last.members
    return Change(list(unseen), removed)


def doubt(last: Listing | None, new: Listing, change: Change) -> str | None:
    """Why a fetched listing should not replace the last good one."""
    if not new.members:
        return None if last is not None and not last.members else "it is empty"
    if last is None:
        return None
    lost = change.removed
    if len(last.members) >= SHRINK_FLOOR and len(lost) > len(last.members) / 2:
        return f"it has lost {len(lost)} of its {len(last.members)} members"
    if any(map(is_dn, last.members)) and not any(map(is_dn, new.members)):
        return f"it has no DN left, and starts with {new.members[0]!r}"
    # A file that was served while being written arrives whole, as far as HTTP knows.
    tail = new.members[-1]
    if change.added[-1:] == [tail] and any(member.startswith(tail) for member in lost):
        return f"it seems cut short, at {tail!r}"
    return None


def with_old_bans(last: Listing, new: Listing) -> Listing:
    """A doubtful ban list adds bans, but lifts none."""
    return replace(
        new,
        members=last.members + new.members,
        people=last.people + [person for person in new.people if person not in last.people],
    )
