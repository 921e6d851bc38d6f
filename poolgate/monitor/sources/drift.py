"""Installed config that differs from the policy, and daemons that are down or lack it."""

from pathlib import Path

from poolgate.condor.host import split_list
from poolgate.deploy import host_config
from poolgate.deploy.publish import Publisher
from poolgate.deploy.render import absent_files, as_on_disk, is_as_written, role_files
from poolgate.deploy.roles import DROP_INS, ROLES, ROLES_WITH_MAPS, Role, host_for, version_knob
from poolgate.errors import UsageError
from poolgate.monitor.sources.look import Look
from poolgate.site_lists.store import Store

_UP = ("Alive", "Startup", "WaitForStartup", "WaitForStartupFile")


def read(look: Look) -> None:
    roles = list(filter(look.is_installed, ROLES))
    for role in roles:
        _compare_files(look, role)
        _compare_daemons(look, role)
    for role in {host_for(role, look.host) == look.host: role for role in roles}.values():
        _check_running(look, role)
    if set(roles).isdisjoint(ROLES_WITH_MAPS) and (missing := _expected_role(look)):
        _note(look, missing, "is not installed")


def _expected_role(look: Look) -> Role | None:
    """Hosts may share a policy, so this is the likeliest for a schedd that has none."""
    policy = look.policy
    needed: dict[Role, object] = {
        "schedd": policy.routes or policy.has_pilots or policy.flocking,
        "gateway": policy.gateway,
        "ce": policy.ce,
    }
    role = next(filter(needed.get, needed), None)
    return role if role and "SCHEDD" in look.daemons(role) else None


def _note(look: Look, role: Role, text: str, remedy: str = "") -> None:
    remedy = remedy or f"run `poolgate install --role {role}`"
    look.report.note("critical", "config", f"role {role}", f"{text}; {remedy}")


def _compare_files(look: Look, role: Role) -> None:
    folder = Path(split_list(look.config(role).get("LOCAL_CONFIG_DIR", "."))[-1])
    found = as_on_disk(absent_files(role, folder, None))
    edited = [path for path, text in found.items() if text and not is_as_written(str(text))]
    for path in edited:
        _note(look, role, f"{path} has been edited by hand")
    # These depend on the options that they were installed with.
    if role == "startd" or (
        version_knob("restricted_pool") in look.config(role) and (role == "central-manager")
    ):
        return
    mapfiles = host_config.mapfiles_dir(host_for(role, look.host)) if role == "ce" else None
    try:
        wanted = role_files(look.policy, look.policy_path, role, folder, mapfiles)
    except UsageError:
        _note(
            look, role, "the policy has nothing for it", f"run `poolgate uninstall --role {role}`"
        )
        return
    for path, content in as_on_disk(wanted).items():
        if content != wanted[path] and path not in edited:
            _note(look, role, f"{path} {'differs from the policy' if content else 'is missing'}")


def _compare_daemons(look: Look, role: Role) -> None:
    host, knobs = host_for(role, look.host), list(map(version_knob, DROP_INS[role]))
    if role in ROLES_WITH_MAPS:
        daemon, live = "schedd", look.live_knobs(role)
        if not Publisher(look.policy, Store(look.policy.state_dir), role, host).is_taken_up():
            text = "its map is missing, altered or not yet loaded; run `poolgate lists refresh`"
            look.report.note("warning", "config", f"role {role}", text)
    else:  # the master passes each reconfig on, and is the one daemon that is surely this host's
        daemon = "master"
        live = look.ask(daemon, lambda: host.live_knobs("POOLGATE_", daemon=daemon), key="knobs")
    if live is not None and any(live.get(k) != look.config(role).get(k) for k in knobs):
        _note(look, role, f"the {daemon} has not loaded its config", "run `condor_reconfig`")


def _check_running(look: Look, role: Role) -> None:
    host = host_for(role, look.host)
    states = host.daemon_states()
    for daemon in set(look.daemons(role)) & states.keys() - {"MASTER", "SCHEDD", "COLLECTOR"}:
        name = "CE's " * (host != look.host) + daemon.lower().replace("_", " ")
        look.report.daemons[name] = is_up = states[daemon] in _UP
        if not is_up:
            look.report.note("critical", "daemons", name, f"its master says {states[daemon]}")
