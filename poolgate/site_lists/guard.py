"""Tell a list that has changed from one that has gone wrong."""

from dataclasses import replace

from poolgate.site_lists.listing import Listing, is_dn

SHRINK_FLOOR = 20  # a smaller list may lose any share of its members


def doubt(last: Listing | None, new: Listing) -> str | None:
    """Why a fetched listing should not replace the last good one."""
    if not new.members:
        return None if last is not None and not last.members else "it is empty"
    if last is None:
        return None
    lost = set(last.members).difference(new.members)
    if len(last.members) >= SHRINK_FLOOR and len(lost) > len(last.members) / 2:
        return f"it has lost {len(lost)} of its {len(last.members)} members"
    if any(map(is_dn, last.members)) and not any(map(is_dn, new.members)):
        return f"it has no DN left, and starts with {new.members[0]!r}"
    # A file that was served while being written arrives whole, as far as HTTP knows.
    tail = new.members[-1]
    if any(member.startswith(tail) for member in lost) and tail not in last.members:
        return f"it seems cut short, at {tail!r}"
    return None


def with_old_bans(last: Listing | None, new: Listing) -> Listing:
    """A doubtful ban list adds bans, but lifts none."""
    if last is None:
        return new
    return replace(
        new,
        members=list(dict.fromkeys([*last.members, *new.members])),
        people=last.people + [person for person in new.people if person not in last.people],
    )
