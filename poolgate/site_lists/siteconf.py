"""A SITECONF tree: each site's local-users.txt and local-groups.txt."""

import re
from collections import defaultdict
from pathlib import Path

from poolgate.site_lists.bounds import read_file
from poolgate.site_lists.guard import has_halved
from poolgate.site_lists.line_formats import lines_of, report, without_comment
from poolgate.site_lists.listing import GROUP, USERNAME, Listing, SourceError

_SITE = re.compile(r"\w[\w.-]*", re.ASCII)


def read_siteconf(root: Path, only_site: str | None, max_size: int, last: Listing) -> Listing:
    """A member's groups are the sites that list them.

    Each site is guarded by itself, as the loss of one would not show in the whole.
    """
    # `local` is a link to the worker's own site.
    sites = {p.name for p in root.iterdir() if _SITE.fullmatch(p.name) and p.name != "local"}
    if not sites or (only_site and only_site not in sites):
        raise SourceError(f"it holds no {only_site or 'site'}; is CVMFS mounted?")
    had: dict[str, list[str]] = defaultdict(list)
    for user, its_sites in last.groups.items():
        for site in its_sites:
            had[site].append(user)
    listing = Listing()
    for site in [only_site] if only_site else sorted(sites | had.keys()):
        try:
            users = _read(root / site, "local-users.txt", USERNAME, max_size, listing)
            groups = _read(root / site, "local-groups.txt", GROUP, max_size, listing)
            lost = len(set(had[site]).difference(users))
            if not only_site and ((lost and not users) or has_halved(had[site], lost)):
                raise SourceError(
                    f"it has lost {lost} of its {len(had[site])} users; if that is right, "
                    "refresh this list with --accept-shrink"
                )
        except (OSError, SourceError) as error:
            if only_site:
                raise
            listing.problems.append(f"{site} keeps its last good users and groups: {error}")
            users, groups = had[site], last.site_groups.get(site, [])
        for user in users:
            listing.groups.setdefault(user, []).append(site)
        if groups:
            listing.site_groups[site] = groups
    listing.members = list(listing.groups)
    return listing


def _read(
    site: Path, name: str, valid: re.Pattern[str], max_size: int, listing: Listing
) -> list[str]:
    try:
        # Names are ASCII, so any other byte is in a comment or on a line that gets reported.
        text = read_file(site / "GlideinConfig" / name, max_size).decode("utf-8-sig", "replace")
    except FileNotFoundError, NotADirectoryError:
        return []
    found = Listing()
    for number, line in lines_of(text):
        if valid.fullmatch(word := without_comment(line)):
            found.members.append(word)
        else:
            report(found, number, line, "expected one name")
    listing.remarks += [f"{site.name}/GlideinConfig/{name} {problem}" for problem in found.problems]
    return list(dict.fromkeys(found.members))
