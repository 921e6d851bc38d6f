"""Put a role's files in place, in an order that is safe at every step."""

import logging
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.deploy import host_config, queue
from poolgate.deploy.conflicts import conflicts
from poolgate.deploy.exercise import exercise
from poolgate.deploy.publish import Publisher, lists_used
from poolgate.deploy.render import (
    Files,
    as_on_disk,
    drop_ins,
    role_files,
    write_files,
)
from poolgate.deploy.roles import DROP_INS, ROLES_WITH_MAPS, Role, host_for, version_knob
from poolgate.deploy.uninstall import CLOSING, bring_jobs_home
from poolgate.errors import PoolgateError
from poolgate.files import exists, locked
from poolgate.policy.schema import Policy
from poolgate.router import identity, warden
from poolgate.site_lists.refresh import Refresher
from poolgate.site_lists.store import Store
from poolgate.waiting import wait_for

log = logging.getLogger(__name__)


def plan_install(
    policy: Policy, policy_path: Path, role: Role, host: Host, stands_for: str | None = None
) -> Files:
    """The role's files, once HTCondor's tools have passed them, alone and beside the host's own."""
    host = host_for(role, host)
    files = role_files(policy, policy_path, role, *host_config.folders(role, host), stands_for)
    if role == "schedd":
        files[host_config.config_dir(host) / CLOSING] = None
    problems = exercise(policy, role, host) + conflicts(policy, role, host, files)
    if problems:
        raise PoolgateError("\n".join([*problems, "Nothing was changed."]))
    return files


def install(policy: Policy, policy_path: Path, role: Role, host: Host, files: Files) -> None:
    host = host_for(role, host)
    if role not in ROLES_WITH_MAPS:
        write_files(files)
        host.reconfig()
        return
    host.live_knob("UID_DOMAIN")  # fails if there is no schedd to confirm with
    if role == "gateway" and not host.live_knob(version_knob(role)) and host.has_job("true"):
        raise PoolgateError(
            "a gateway takes every job for a pilot, so it needs a schedd of its own, and this one "
            "has jobs already. Nothing was installed."
        )
    store = Store(policy.state_dir)
    _read_lists(policy, store, role)
    publisher = Publisher(policy, store, role, host)
    versions = {d.part: d.version for d in drop_ins(policy, policy_path, role).values()}
    with locked(policy.state_dir):
        publisher.write_map()
        _check_readable(policy.map_path(role))
        before, started = as_on_disk(files), time.time()
        try:
            if role == "schedd":
                if not policy.routes and host.live_knob(version_knob("routes")):
                    bring_jobs_home(host, recall_running=False)  # the router may be about to stop
                later = (DROP_INS[role]["routes"], CLOSING)
                loaded_transform = _watch_transform(host)
                first = {path: content for path, content in files.items() if path.name not in later}
                _load(host, first, {"identity": versions["identity"]})
                wait_for("the schedd to log that it loaded our transform", loaded_transform, 30)
                log.info("The schedd has loaded the identity transform; restamping the queue")
                publisher.follow_in_queue()
            _load(host, files, versions)
            if role != "schedd":
                publisher.follow_in_queue()
            if role == "gateway":
                _confirm_gateway(host, started)
        except BaseException:
            log.warning("Putting the previous config back")
            write_files(before)
            with suppress(PoolgateError):
                host.reconfig()
            raise


def _read_lists(policy: Policy, store: Store, role: Role) -> None:
    unread = []
    for outcome in Refresher(policy, store).refresh(lists_used(policy, role)):
        for problem in filter(None, [outcome.error, *outcome.problems, *outcome.warnings]):
            log.warning("list %s: %s", outcome.name, problem)
        if not store.status(outcome.name).digest:
            unread.append(outcome.name)
    if unread:
        raise PoolgateError(f"cannot read the list {', '.join(unread)}. Nothing was installed.")


def _check_readable(path: Path) -> None:
    """The gridmanager reads the map as the job's owner."""
    for folder in path.parents if os.geteuid() == 0 else ():
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise PoolgateError(f"users cannot enter {folder}; choose another state_dir")


def _load(host: Host, files: Files, versions: dict[str, str]) -> None:
    write_files(files)
    host.reconfig()
    wait_for(
        "the schedd to load the new config (does it read the same CONDOR_CONFIG as this shell?)",
        lambda: all(host.live_knob(version_knob(part)) == v for part, v in versions.items()),
        queue.RECONFIG_SECONDS,
    )


def _confirm_gateway(host: Host, since: float) -> None:
    def has_run() -> bool:
        run = warden.last_run(host)
        return bool(run and run.started > since and not run.error)

    log.info("Waiting for HTCondor's master to start `poolgate gateway admit`")
    try:
        wait_for("HTCondor's master to run `poolgate gateway admit`", has_run, 60)
    except PoolgateError as error:
        run = warden.last_run(host)
        raise PoolgateError(f"{error}: {(run and run.error) or _last_exit(host)}") from None


def _last_exit(host: Host) -> str:
    path = Path(host.knob("MASTER_LOG", "MASTER"))
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    exits = re.findall(r"The POOLGATE_ADMIT \(pid \d+\) (.+)", text)
    return f"it {exits[-1]}; see {path}" if exits else f"see {path}"


def _watch_transform(host: Host) -> Callable[[], bool]:
    """The schedd skips a transform that it cannot parse, and only its log says so."""
    path = Path(host.live_knob("SCHEDD_LOG"))
    if not (exists(path) and path.is_file()):
        # SYSLOG. The schedd's own version of the parser has passed the text.
        return lambda: True
    start, inode = path.stat().st_size, path.stat().st_ino
    wanted = f"JOB_TRANSFORM_{identity.TRANSFORM} setup as transform rule".encode()

    def has_loaded() -> bool:
        for candidate in (path, Path(f"{path}.old")):  # the log may rotate meanwhile
            with suppress(FileNotFoundError), candidate.open("rb") as file:
                is_watched = os.fstat(file.fileno()).st_ino == inode
                file.seek(start if is_watched else 0)
                if (is_watched or candidate == path) and wanted in file.read():
                    return True
        return False

    return has_loaded
