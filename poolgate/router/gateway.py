"""Who may send pilots to a gateway, and for which institution."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import Listing, is_dn, is_token
from poolgate.site_lists.map_file import MapFile
from poolgate.site_lists.people import CE_DOMAIN, People

MAP = "PoolgateGateway"
TRANSFORM = "PoolgateGateway"
STOPPED = "stopped by the gateway's admin"
REMOVAL_REASON = "poolgate: the submitter may no longer use this gateway"
# The limits and the report go by these, so only the schedd may write them.
SCHEDD_FACTS = (
    "ShadowBday",
    "WallClockCheckpoint",
    "JobCurrentStartDate",
    "JobFinishedHookDone",
    "MachineAttrGLIDEIN_CMSSite0",
    "MachineAttrGLIDEIN_Site0",
)


def gateway_lists(policy: Policy) -> list[str]:
    return sorted({name for each in policy.institutions.values() for name in each.allow})


def job_names(names: Collection[str]) -> list[str]:
    """Those that a job can prove, accounts first."""
    provable = (name for name in names if not is_dn(name) and not name.endswith(CE_DOMAIN))
    return sorted(provable, key=lambda name: (is_token(name), name))


def build_gateway_map(
    policy: Policy,
    listings: Mapping[str, Listing],
    expiry: Mapping[str, int],
    domain: str,
    stopped: Collection[str],
) -> MapFile:
    """`stopped` has institutions, and people by any of their names."""
    people = People(policy, listings, domain)
    institution_of: dict[str, str] = {}
    until: dict[str, int] = {}
    for institution, settings in policy.institutions.items():
        for list_name in filter(listings.__contains__, settings.allow):
            for name in job_names(people.admitted_by(list_name)):
                if institution_of.setdefault(name, institution) == institution:
                    until[name] = max(until.get(name, 0), expiry[list_name])
    refused = {name: STOPPED for each in stopped for name in job_names(people.names_of(each))}
    refused |= dict.fromkeys(job_names(people.banned), "banned")

    tables: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted({*institution_of, *refused}):
        # One name for a person, so that a second account or token brings no second quota.
        tables["person", job_names(people.names_of(name))[0]].append(name)
    for name, institution in institution_of.items():
        tables["institution", institution].append(name)
        tables["until", str(until[name])].append(name)
    for name, reason in sorted(refused.items()):
        tables["refused", reason].append(name)
    for institution, settings in policy.institutions.items():
        tables["group", settings.accounting_group or institution].append(institution)
    file = MapFile()
    file.comment("by account, token or institution; `refused` wins over the other tables")
    for (table, value), keys in sorted(tables.items()):
        file.add(table, keys, value)
    return file
