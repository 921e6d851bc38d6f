"""Take a role's files out again, and strand no job."""

import logging

from poolgate.condor.host import Host
from poolgate.deploy import host_config, queue
from poolgate.deploy.render import Files, absent_files, write_files
from poolgate.deploy.roles import DROP_INS, ROLES_WITH_MAPS, Role, host_for, version_knob
from poolgate.errors import PoolgateError
from poolgate.router import routes
from poolgate.waiting import wait_for

log = logging.getLogger(__name__)

CLOSING = "99-poolgate-uninstalling.conf"
RECALL_SECONDS = 300


def plan_uninstall(role: Role, host: Host) -> Files:
    host = host_for(role, host)
    config_dir, mapfiles_dir = host_config.folders(role, host)
    closing: Files = {config_dir / CLOSING: None} if role == "schedd" else {}
    return absent_files(role, config_dir, mapfiles_dir) | closing


def uninstall(role: Role, host: Host, files: Files, recall_running: bool) -> None:
    host = host_for(role, host)
    is_up = host.attempt("condor_config_val", "-master", "UID_DOMAIN").returncode == 0
    if role == "schedd" and host.knob(version_knob("routes")):
        if not is_up:
            raise PoolgateError(
                "start HTCondor first: jobs that are routed now could never run again. If its "
                f"queue is of no more use, delete *poolgate* in {host_config.config_dir(host)}."
            )
        bring_jobs_home(host, recall_running)
    write_files(files)
    if is_up:
        host.reconfig()
        for part in DROP_INS[role] if role in ROLES_WITH_MAPS else ():
            _wait_until_unset(host, version_knob(part))


def _wait_until_unset(host: Host, knob: str) -> None:
    wait_for("the schedd to drop our config", lambda: not host.live_knob(knob), 60)


def bring_jobs_home(host: Host, recall_running: bool) -> None:
    """A job that the router still manages when its route goes would stay idle for ever."""
    if not recall_running and (running := host.values(f"{routes.IS_COPY} && JobStatus == 2", [])):
        raise PoolgateError(
            f"{len(running)} routed job(s) are running. Set {routes.ALL_ENABLED} = false, reconfig "
            "and let them finish; or put them back in the queue with `uninstall --recall-running`."
        )
    write_files({host_config.config_dir(host) / CLOSING: f"{routes.ALL_ENABLED} = false\n"})
    host.reconfig()
    wait_for("the routes to close", lambda: host.live_knob(routes.ALL_ENABLED) == "false", 60)
    router = host.knob("JOB_ROUTER_NAME", "JOB_ROUTER")
    log.info("Recalling routed jobs")

    def all_home() -> bool:
        queue.remove_copies(host, "true", "poolgate: the routes are being removed")
        managed = host.values(
            f'Managed =?= "External" && ManagedManager =?= "{router}"',
            ['strcat(ClusterId, ".", ProcId)'],
        )
        on_other_routes = f"isString(RoutedFromJobId) && !({routes.IS_COPY})"
        theirs = host.values(on_other_routes, ["RoutedFromJobId"])
        return not host.has_job(routes.IS_COPY) and set(managed) <= set(theirs)

    wait_for(
        "routed jobs to come home. The routes stay closed. Is the job router running? "
        "If a CE is down, remove its copies "
        f"with condor_rm -forcex -constraint '{routes.IS_COPY}' and uninstall again",
        all_home,
        RECALL_SECONDS,
    )
