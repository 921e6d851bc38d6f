"""The HTCondor config of a pilot, and the part of it that a static worker shares."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from poolgate.startd_hooks.worker import clauses, verdict
from poolgate.startd_hooks.worker.spec import PilotSpec
from poolgate.text.quoting import classad_string

STARTD_PREFIX = "glidein_"
_PLUMBING = """\
LOCAL_CONFIG_DIR =
LOCAL_CONFIG_FILE =
LOCK = $(LOG)
RUN = $(LOG)
DAEMON_LIST = MASTER STARTD
CCB_ADDRESS = $(COLLECTOR_HOST)
CCB_RECONNECT_TIME = 10
USE_SHARED_PORT = false
# Nothing is shared with anyone, whatever this host's names are.
MASTER_NAME = $(STARTD_NAME)
PRIVATE_NETWORK_NAME = $(STARTD_NAME)
UID_DOMAIN = $(STARTD_NAME)
FILESYSTEM_DOMAIN = $(STARTD_NAME)
# A collector on the same host would refuse the family session, and the pilot never appear.
SEC_USE_FAMILY_SESSION = false
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_TOKEN_SYSTEM_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/spool
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
use FEATURE : PartitionableSlot
STARTD_DETECT_GPUS =
RUNBENCHMARKS = false
PREEN =
DOCKER =
MAIL = /bin/true
MOUNT_UNDER_SCRATCH =
BASE_CGROUP =
UPDATE_INTERVAL = 60
# A graceful shutdown lets jobs finish; the pilot ends it when its time is up.
MAXJOBRETIREMENTTIME = 31536000
SHUTDOWN_GRACEFUL_TIMEOUT = 31536000
"""


_STEERING = f"""\
UPDATE_INTERVAL = $(POOLGATE_VERDICT_INTERVAL)
PID_SNAPSHOT_INTERVAL = $(POOLGATE_SAMPLE_INTERVAL)
MACHINE_RESOURCE_{clauses.IO_RESOURCE} = $(NUM_CPUS)
STARTD_CRON_JOBLIST = POOLGATE
STARTD_CRON_POOLGATE_EXECUTABLE = /bin/cat
STARTD_CRON_POOLGATE_ARGS = "'$(LOCAL_DIR)/{verdict.FILE}'"
STARTD_CRON_POOLGATE_PERIOD = $(POOLGATE_RELAY_INTERVAL)s
"""


def end_of_life(walltime: int) -> tuple[int, int]:
    """Seconds from the start to GLIDEIN_ToRetire and to GLIDEIN_ToDie.

    The pilot leaves a little early, so that it is never the batch system that kills it.
    """
    margin = min(300, walltime // 50)
    return walltime - 2 * margin, walltime - margin


def admission(spec: PilotSpec, user_dn: str | None) -> tuple[dict[str, str], list[str]]:
    """The attributes to advertise, and the clauses of START."""
    attributes, start = dict(spec.attributes), list(spec.clauses)
    if user_dn is not None:
        dn, restriction = clauses.for_user_dn(user_dn, spec)
        attributes["GLIDEIN_USER"] = classad_string(dn)
        start += restriction
    elif spec.serves is not None:
        start += clauses.is_one_of(spec.serves, spec.trusted_services)
    return attributes, [*start, clauses.ADMIN_KNOB]


def admission_config(attributes: Mapping[str, str], start: list[str]) -> str:
    lines = [f"{name} = {value}" for name, value in attributes.items()]
    lines.append(f"STARTD_ATTRS = $(STARTD_ATTRS) {' '.join(attributes)}")
    lines.append("START = " + clauses.all_of(start, between=" \\\n    "))
    return "\n".join(lines) + "\n"


def pilot_config(
    spec: PilotSpec,
    name: str,
    folder: Path,
    release_dir: Path,
    started: int,
    user_dn: str | None,
    site_config: str,
) -> str:
    attributes, start = admission(spec, user_dn)
    to_retire, to_die = end_of_life(spec.walltime)
    attributes |= {
        "PoolgatePilot": classad_string(name),
        "GLIDEIN_ToRetire": str(started + to_retire),
        "GLIDEIN_ToDie": str(started + to_die),
        clauses.OPENS_AT: str(int(time.time()) + spec.warm_up),
    }
    if spec.warm_up:
        start.append(f"time() >= MY.{clauses.OPENS_AT}")
    if spec.verdicts:
        start.append(f"MY.{clauses.DRAINING} =!= true")
    libexec = release_dir / "libexec/condor"
    settings = {
        "RELEASE_DIR": release_dir,
        "LIBEXEC": libexec if libexec.is_dir() else libexec.parent,
        "LOCAL_DIR": folder,
        "COLLECTOR_HOST": spec.collector,
        "STARTD_NAME": STARTD_PREFIX + name,
        "NUM_CPUS": spec.cpus,
        "MEMORY": spec.memory_mb,
    }
    text = "".join(f"{knob} = {value}\n" for knob, value in settings.items()) + _PLUMBING
    if spec.verdicts:
        text += f"POOLGATE_VERDICT_INTERVAL = {spec.verdict_interval}\n"
        text += f"POOLGATE_SAMPLE_INTERVAL = {max(spec.verdict_interval, 2)}\n"
        text += f"POOLGATE_RELAY_INTERVAL = {min(spec.verdict_interval, 5)}\n{_STEERING}"
    if spec.gpus:
        text += "use FEATURE : GPUs\n"
    if spec.collector.startswith("127."):  # a pool on loopback could not reach any other address
        text += "NETWORK_INTERFACE = 127.0.0.1\nBIND_ALL_INTERFACES = false\nENABLE_IPV6 = false\n"
    # The site's settings come before START, so that they can add clauses but remove none.
    return f"{text}{site_config}\n{admission_config(attributes, start)}"
