"""From the policy to what a pilot is told."""

from collections.abc import Iterable, Sequence

from poolgate.policy.frontend import Container, EntrySpec
from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import is_dn
from poolgate.site_lists.people import People
from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.spec import (
    BackgroundSpec,
    ContainerSpec,
    PilotSpec,
    ReadersSpec,
    dn_key,
)
from poolgate.text.quoting import classad_value

MEGABYTE = 1024**2
TARBALL = "htcondor.tar.gz"


def entry_attributes(name: str, entry: EntrySpec) -> dict[str, str | int | float | bool]:
    """What the entry's pilots advertise."""
    return {
        "IS_GLIDEIN": True,
        "GLIDEIN_Entry_Name": name,
        "GLIDEIN_CMSSite": entry.site,
        "GLIDEIN_Site": entry.site,
        "GLIDEIN_ResourceName": entry.site,
        "GLIDEIN_REQUIRED_OS": "any",
        "GLIDEIN_CPUS": entry.cpus,
        "GLIDEIN_MaxMemMBs": entry.memory // MEGABYTE,
        "GLIDEIN_GPUs": entry.gpus,
        "GLIDEIN_Max_Walltime": entry.walltime,
        "GLIDEIN_Max_Idle": entry.idle_timeout,
        **({clauses.LINK: entry.link} if entry.link else {}),
        **entry.attributes,
    }


def _default_minutes(entry: EntrySpec) -> int:
    return (entry.default_job_time or min(entry.walltime // 2, 8 * 3600)) // 60


def fits_life(policy: Policy, entry: EntrySpec) -> str:
    return clauses.fits_remaining_life(policy.walltime_attribute, _default_minutes(entry))


def entry_clauses(policy: Policy, entry: EntrySpec, has_end: bool = True) -> list[str]:
    found = [clauses.names_site(policy.sites_attribute, entry.require_site)]
    if has_end:
        found.append(fits_life(policy, entry))
    if umbrella := policy.frontend and policy.frontend.umbrellas.get(entry.site):
        found += [clauses.is_of_kind(*each) for each in umbrella.takes.items()]
    if entry.accepts == "cpu":
        found.append(clauses.IS_CPU)
    elif entry.link:
        found.append(clauses.link_can_feed())
    if entry.vos:
        groups = [f"/{vo}" for vo in entry.vos]
        found.append(clauses.in_any_group(policy.groups_attribute, groups))
    return found + ([entry.start] if entry.start else [])


def pilot_spec(
    policy: Policy,
    name: str,
    entry: EntrySpec,
    collector: str,
    people: People,
    serves: Sequence[str] | None = None,
) -> PilotSpec:
    return PilotSpec(
        collector=collector,
        cpus=entry.cpus,
        memory_mb=entry.memory // MEGABYTE,
        gpus=entry.gpus,
        walltime=entry.walltime,
        idle_timeout=entry.idle_timeout,
        max_short_jobs=entry.max_short_jobs or max(20, 2 * entry.cpus),
        attributes={k: classad_value(v) for k, v in entry_attributes(name, entry).items()},
        clauses=entry_clauses(policy, entry),
        serves=None if serves is None else list(serves),
        trusted_services=[service.user for service in policy.identity.trusted_services],
        people=people_by_dn(people, people.joined_names() if serves is None else serves),
        htcondor_dir=entry.htcondor_dir,
        tarball=TARBALL if entry.tarball else None,
        default_job_time=60 * _default_minutes(entry),
        benchmark_after=entry.benchmark_after,
        readers=ReadersSpec(**dict(workers)) if (workers := policy.monitor.workers) else None,
        suspension=entry.suspendable or 0,
        container=_container_spec(entry.container) if entry.container else None,
        background=BackgroundSpec(**dict(entry.background)) if entry.background else None,
    )


def _container_spec(container: Container) -> ContainerSpec:
    cvmfs = [f"{container.cvmfs_dir}/{name}:/cvmfs/{name}:ro" for name in container.cvmfs]
    return ContainerSpec(
        container.image,
        container.holds == "pilot",
        [*container.binds, *cvmfs],
        container.apptainer or "apptainer",
    )


def people_by_dn(people: People, names: Iterable[str]) -> dict[str, list[str]]:
    """For USER_DN, which is set where there is no policy to ask."""
    table: dict[str, list[str]] = {}
    for name in set(names) - people.banned:
        person = people.names_of(name)
        accounts = sorted(other for other in person if not is_dn(other))
        table |= {dn_key(dn): accounts for dn in person if is_dn(dn)}
    return table
