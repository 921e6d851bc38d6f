"""Pilots that a person starts."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import UsageError
from poolgate.files import write_whole
from poolgate.frontend.credentials import mint_token
from poolgate.frontend.setup import collector_of
from poolgate.policy.frontend import EntrySpec, Frontend
from poolgate.policy.loading import from_options
from poolgate.policy.schema import Policy
from poolgate.site_lists.listing import is_dn, is_username, parse_member
from poolgate.site_lists.people import People, stored_people
from poolgate.startd_hooks.packaging import zipapp
from poolgate.startd_hooks.specs import TARBALL, pilot_spec
from poolgate.startd_hooks.worker.config import admission, admission_config
from poolgate.startd_hooks.worker.spec import PilotSpec

_NO_SITE = "local"


def make_spec(
    policy: Policy, host: Host, options: Mapping[str, str | None]
) -> tuple[PilotSpec, Path | None]:
    """The spec, and the tarball if there is one. `options` are named as the entry's keys are."""
    given = {key: value for key, value in options.items() if value}
    name, address = given.pop("entry", None), given.pop("collector", None)
    base = policy.entry(name) if name else None
    parsed = from_options(EntrySpec, {"site": _NO_SITE, "backend": {"type": "local"}, **given})
    entry = base.model_copy(update={key: getattr(parsed, key) for key in given}) if base else parsed
    collector = from_options(Frontend, {"collector": address}).collector if address else None
    people = _people(policy, host)
    serves = None
    if entry.allow:
        serves = [name for each in entry.allow for name in people.admitted_by(each)]
    spec = pilot_spec(
        policy, name or "by-hand", entry, collector or collector_of(policy, host), people, serves
    )
    if not base and "site" not in given:
        del spec.clauses[0]
    if not spec.htcondor_dir and (master := host.find("condor_master")):
        spec.htcondor_dir = None if entry.tarball else str(Path(master).resolve().parent.parent)
    return spec, entry.tarball


def describe(spec: PilotSpec, user_dn: str | None) -> str:
    return admission_config(*admission(spec, user_dn))


def write_bundle(folder: Path, spec: PilotSpec, tarball: Path | None) -> None:
    write_whole(folder / "pilot.json", spec.to_json())
    write_whole(folder / "pilot.pyz", [zipapp()], mode=0o755)
    if tarball:
        shutil.copy(tarball, folder / TARBALL)


def submitter_named(policy: Policy, host: Host, text: str) -> str:
    """What the stamps say of all this person's jobs: their first DN, if they have one."""
    try:
        name = parse_member(text.strip())
    except ValueError as reason:
        raise UsageError(f"{text!r}: {reason}") from None
    if is_username(name) and "@" not in name:
        name = f"{name}@{host.knob('UID_DOMAIN')}"
    people = _people(policy, host)
    if name in people.banned:
        raise UsageError(f"{name} is banned")
    return min(filter(is_dn, people.names_of(name)), default=name)


def write_token(
    policy: Policy, host: Host, submitter: str | None, path: Path, lifetime: int | None
) -> None:
    settings = policy.frontend or Frontend()
    settings = settings.model_copy(update={"token_lifetime": lifetime} if lifetime else {})
    write_whole(path, mint_token(host, settings, submitter), mode=0o600)


def _people(policy: Policy, host: Host) -> People:
    return stored_people(policy, host.knob_if_installed("UID_DOMAIN"))
