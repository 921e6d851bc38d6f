"""A SITECONF tree: each site's local-users.txt and local-groups.txt."""

import re
from pathlib import Path

from poolgate.site_lists.bounds import read_file
from poolgate.site_lists.line_formats import lines_of, report, without_comment
from poolgate.site_lists.listing import GROUP, USERNAME, Listing, SourceError, decode

_SITE = re.compile(r"\w[\w.-]*", re.ASCII)


def read_siteconf(root: Path, only_site: str | None, max_size: int, last: Listing) -> Listing:
    """A member's groups are the sites that list them. An unreadable site stays as in `last`."""
    # `local` is a link to the worker's own site.
    sites = sorted(p.name for p in root.iterdir() if _SITE.fullmatch(p.name) and p.name != "local")
    if not sites or (only_site and only_site not in sites):
        raise SourceError(f"it holds no {only_site or 'site'}; is CVMFS mounted?")
    listing = Listing()
    for site in [only_site] if only_site else sites:
        try:
            users = _read(root, site, "local-users.txt", USERNAME, max_size, listing)
            groups = _read(root, site, "local-groups.txt", GROUP, max_size, listing)
        except (OSError, SourceError) as error:
            if only_site:
                raise
            listing.problems.append(f"{site} keeps its last good users and groups: {error}")
            users = [user for user, its_sites in last.groups.items() if site in its_sites]
            groups = last.site_groups.get(site, [])
        for user in users:
            listing.groups.setdefault(user, []).append(site)
        if groups:
            listing.site_groups[site] = groups
    listing.members = list(listing.groups)
    return listing


def _read(
    root: Path, site: str, name: str, valid: re.Pattern[str], max_size: int, listing: Listing
) -> list[str]:
    try:
        text = decode(read_file(root / site / "GlideinConfig" / name, max_size))
    except (FileNotFoundError, NotADirectoryError):
        return []
    found = Listing()
    for number, line in lines_of(text):
        if valid.fullmatch(word := without_comment(line)):
            found.members.append(word)
        else:
            report(found, number, line, "expected one name")
    listing.problems += [f"{site}/GlideinConfig/{name} {problem}" for problem in found.problems]
    return list(dict.fromkeys(found.members))
