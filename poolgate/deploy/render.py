"""A role's files."""

import os
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.deploy.roles import AUTHENTICATION_MAP, DROP_INS, Role, version_knob
from poolgate.errors import UsageError
from poolgate.files import exists, write_whole
from poolgate.policy.schema import Policy
from poolgate.router import fragments, suspension
from poolgate.site_lists.people import stored_people
from poolgate.startd_hooks.static import static_config

HEADER = "# Written by poolgate. Edits are lost: change the policy, then install again.\n#\n"

Files = dict[Path, str | Path | None]  # text, a link's target, or None for "must not exist"


@dataclass(frozen=True)
class DropIn:
    part: str
    body: str

    @property
    def version(self) -> str:
        return sha256(self.body.encode()).hexdigest()[:16]

    @property
    def text(self) -> str:
        return f"{HEADER}{self.body}\n{version_knob(self.part)} = {self.version}\n"


def is_as_written(text: str) -> bool:
    """Whether a drop-in still fits its own version."""
    found = re.fullmatch(rf"(?s){re.escape(HEADER)}(.*)\nPOOLGATE_(\w+)_VERSION = \w+\n", text)
    return bool(found and DropIn(found[2], found[1]).text == text)


def drop_ins(
    policy: Policy, policy_path: Path, role: Role, stands_for: str | None = None
) -> dict[str, DropIn]:
    """By file name. A static worker can stand for an entry, and a central manager for a pool."""
    bodies = {}
    if role == "schedd":
        bodies["identity"] = fragments.identity_config(policy, policy_path, policy.map_path(role))
        if policy.flocking:
            bodies["flocking"] = fragments.flocking_config(policy)
        if policy.has_pilots:
            bodies["pilots"] = fragments.pilots_config()
        if suspension.longest_wait(policy):
            bodies["suspension"] = fragments.suspension_config(policy)
        if policy.routes:
            bodies["routes"] = fragments.routes_config(policy)
    elif role == "ce":
        if not policy.ce:
            raise UsageError(f"{policy_path} has no `ce` section; see `poolgate init --dry-run`")
        bodies["ce"] = fragments.ce_config(policy, policy_path, policy.map_path(role))
    elif role == "gateway":
        if not policy.gateway:
            raise UsageError(f"{policy_path} has no `gateway` section; see docs/gateway.md")
        bodies["gateway"] = fragments.gateway_config(policy, policy_path, policy.map_path(role))
    elif role == "startd":
        people = stored_people(policy, Host().knob_if_installed("UID_DOMAIN"))
        bodies["startd"] = static_config(policy, people, stands_for, os.environ.get("USER_DN"))
    elif stands_for or policy.has_pilots:
        if stands_for:
            bodies["restricted_pool"] = fragments.restricted_pool_config(policy, stands_for)
        if policy.has_pilots:
            bodies["collector"] = fragments.collector_config(policy)
    elif not policy.low_latency:
        raise UsageError(
            f"{policy_path} has no `frontend`, `overflow` or `low_latency` for a central manager; "
            "for one of the pools in `flocking`, name it with --pool"
        )
    for part in DROP_INS[role] if policy.low_latency else ():
        if part.endswith("timers"):
            bodies[part] = fragments.low_latency_config()
    return {DROP_INS[role][part]: DropIn(part, body) for part, body in bodies.items()}


def absent_files(role: Role, config_dir: Path, mapfiles_dir: Path | None) -> Files:
    files: Files = {config_dir / name: None for name in DROP_INS[role].values()}
    if role == "ce" and mapfiles_dir:
        files[mapfiles_dir / AUTHENTICATION_MAP] = None
    return files


def role_files(
    policy: Policy,
    policy_path: Path,
    role: Role,
    config_dir: Path,
    mapfiles_dir: Path | None,
    stands_for: str | None = None,
) -> Files:
    files = absent_files(role, config_dir, mapfiles_dir)
    parts = drop_ins(policy, policy_path, role, stands_for)
    files |= {config_dir / name: part.text for name, part in parts.items()}
    if role == "ce" and mapfiles_dir:
        # A link, since HTCondor allows no @include here and a refresh writes only to state_dir.
        files[mapfiles_dir / AUTHENTICATION_MAP] = policy.map_path(role)
    return files


def as_on_disk(files: Files) -> Files:
    def read(path: Path) -> str | Path | None:
        if path.is_symlink():
            return path.readlink()
        return path.read_text("utf-8", "replace") if exists(path) else None

    return {path: read(path) for path in files}


def changes(files: Files) -> Files:
    on_disk = as_on_disk(files)
    return {path: content for path, content in files.items() if content != on_disk[path]}


def write_files(files: Files) -> None:
    for path, content in changes(files).items():
        if content is None:
            path.unlink()
        else:
            write_whole(path, content)
