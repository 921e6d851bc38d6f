"""Stop a person or an institution at a gateway, and let them back."""

from poolgate.condor.host import Host
from poolgate.deploy.publish import Publisher
from poolgate.deploy.roles import installed_version
from poolgate.deploy.stops import read_stops, write_stops
from poolgate.errors import PoolgateError, UsageError
from poolgate.files import locked
from poolgate.policy.schema import Policy
from poolgate.policy.section import suggest
from poolgate.router.gateway import gateway_lists, job_names
from poolgate.router.quotas import read_queue
from poolgate.site_lists.listing import parse_member
from poolgate.site_lists.people import stored_people
from poolgate.site_lists.store import Store


def require_gateway(host: Host) -> None:
    if not installed_version("gateway", host):
        raise PoolgateError("this host is no gateway; run `poolgate install --role gateway`")


def set_stopped(
    policy: Policy, host: Host, text: str, stopped: bool, dry_run: bool
) -> tuple[str, int]:
    """Whom `text` names, and how many pilots they had."""
    require_gateway(host)
    pilots = [pilot for pilot in read_queue(host) if pilot.state != "ended"]
    with locked(policy.state_dir):
        stops = read_stops(policy)
        names = _names_for(policy, host, text, {*stops, *(pilot.user for pilot in pilots)})
        if not stopped and set(names).isdisjoint(stops):
            raise PoolgateError(f"{names[0]} is not stopped; these are: {', '.join(stops) or '-'}")
        if not dry_run:
            others = [name for name in stops if name not in names]
            write_stops(policy, others + names * stopped)
            Publisher(policy, Store(policy.state_dir), "gateway", host).publish()
    return names[0], sum(pilot.user in names or pilot.institution in names for pilot in pilots)


def _names_for(policy: Policy, host: Host, text: str, also_known: set[str]) -> list[str]:
    """An institution, or all that one person's pilots can go by."""
    lists = gateway_lists(policy)
    people = stored_people(policy, host.knob("UID_DOMAIN"), *lists)
    known = also_known.union(*(job_names(people.admitted_by(name)) for name in lists))
    try:
        member = parse_member(text.strip())
    except ValueError as reason:
        raise UsageError(f"{text!r}: {reason}") from None
    accounts = [name for name in known if name.startswith(f"{member}@")]
    found = {tuple(job_names(people.names_of(name))) for name in (member, *accounts)}
    found = {names for names in found if known.intersection(names)}
    if text in policy.institutions:
        return [text]
    if len(found) > 1:
        raise UsageError(f"{text} could be {' or '.join(sorted(f[0] for f in found))}; say which")
    if not found:
        hint = suggest(text, [*policy.institutions, *sorted(known)[:50]])
        raise UsageError(f"{text} is no institution, is on no list and has no pilot; {hint}")
    return list(found.pop())
