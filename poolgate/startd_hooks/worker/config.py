"""The HTCondor config of a pilot, and the part of it that a static worker shares."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.container import SANDBOXES, SHARED
from poolgate.startd_hooks.worker.life import Life
from poolgate.startd_hooks.worker.spec import PilotSpec
from poolgate.text.quoting import classad_string

STARTD_PREFIX = "glidein_"
RELAYED = "relayed"  # a file of attributes that change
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
# A graceful shutdown lets jobs finish; the pilot ends it when its time is up.
MAXJOBRETIREMENTTIME = 31536000
SHUTDOWN_GRACEFUL_TIMEOUT = 31536000
"""
_RELAY = f"""\
STARTD_CRON_JOBLIST = POOLGATE
STARTD_CRON_POOLGATE_EXECUTABLE = /bin/cat
STARTD_CRON_POOLGATE_ARGS = "'$(LOCAL_DIR)/{RELAYED}'"
"""
_BACKGROUND = f"""\
SLOT_TYPE_2_PARTITIONABLE = true
NUM_SLOTS_TYPE_2 = 1
SLOT2_EXECUTE = $(LOCAL_DIR)/background
MAXJOBRETIREMENTTIME = {clauses.BACKGROUND_SLOT} ? 0 : $(MAXJOBRETIREMENTTIME)
MachineMaxVacateTime = {clauses.BACKGROUND_SLOT} ? 30 : 600
"""
# Only the shared port daemon has to reach the collector, so starters need no token.
_BEHIND_ONE_PORT = f"""\
USE_SHARED_PORT = true
SHARED_PORT_PORT = 0
SHARED_PORT_DAEMON_AD_FILE = $(POOLGATE_FOLDER)/{SHARED}/shared_port_ad
SEC_USE_FAMILY_SESSION = true
"""
IN_CONTAINER = f"""\
LOCAL_DIR = {SANDBOXES}
LOG = {SANDBOXES}
SPOOL = {SANDBOXES}
USE_PROCD = false
SINGULARITY =
"""
_LOOPBACK = "NETWORK_INTERFACE = 127.0.0.1\nBIND_ALL_INTERFACES = false\nENABLE_IPV6 = false\n"
# Beyond a suspension, for everyone to find each other again.
RESUME_SECONDS = 1200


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


def base_config(spec: PilotSpec, name: str, folder: Path, release_dir: Path) -> str:
    """What a site's own settings can override."""
    is_packaged = release_dir == Path("/usr") or (release_dir / "libexec/condor").is_dir()
    text = _lines(
        RELEASE_DIR=release_dir,
        LIBEXEC=release_dir / ("libexec/condor" if is_packaged else "libexec"),
        POOLGATE_FOLDER=folder,
        LOCAL_DIR=folder,
        COLLECTOR_HOST=spec.collector,
        STARTD_NAME=STARTD_PREFIX + name,
        NUM_CPUS=spec.cpus,
        MEMORY=spec.memory_mb,
        UPDATE_INTERVAL=min(spec.verdict_interval, 60),
        STARTD_CRON_POOLGATE_PERIOD=f"{min(spec.verdict_interval, 5)}s",
    )
    text += _PLUMBING + _RELAY
    if spec.is_steered:
        text += f"PID_SNAPSHOT_INTERVAL = {max(spec.verdict_interval, 2)}\n"
        text += f"MACHINE_RESOURCE_{clauses.IO_RESOURCE} = {spec.cpus}\n"
    if spec.gpus:
        text += "use FEATURE : GPUs\n"
    if spec.background:
        text += _background_config(spec)
    if spec.contains_jobs:
        text += _BEHIND_ONE_PORT
    if spec.suspension:
        seconds = spec.suspension + RESUME_SECONDS
        text += _lines(NOT_RESPONDING_TIMEOUT=seconds, MAX_TIME_SKIP=seconds)
        # A shadow that misses three updates drops its connection, and then takes no output.
        text += _lines(STARTER_UPDATE_INTERVAL_MAX=seconds // 3)
    if spec.collector.startswith("127."):  # a pool on loopback could not reach any other address
        text += _LOOPBACK
    return text


def _background_config(spec: PilotSpec) -> str:
    """The second slot offers the same cores and memory once more."""
    only_foreground = [clauses.IO_RESOURCE] * spec.is_steered + ["GPUs"] * bool(spec.gpus)
    size = f"cpus={spec.cpus}, memory={spec.memory_mb}"
    foreground = [size, "disk=75%", *(f"{n}=100%" for n in only_foreground)]
    background = [size, "disk=25%", *(f"{n}=0" for n in only_foreground)]
    return _BACKGROUND + _lines(
        NUM_CPUS=2 * spec.cpus,
        MEMORY=2 * spec.memory_mb,
        SLOT_TYPE_1=", ".join(foreground),
        SLOT_TYPE_2=", ".join(background),
    )


def start_config(spec: PilotSpec, name: str, life: Life, user_dn: str | None) -> str:
    attributes, start = admission(spec, user_dn)
    frozen = f" + ({clauses.FROZEN_FOR} ?: 0)" if spec.suspension else ""
    attributes |= {
        "PoolgatePilot": classad_string(name),
        "GLIDEIN_ToRetire": f"{life.to_retire}{frozen}",
        "GLIDEIN_ToDie": f"{life.to_die}{frozen}",
        clauses.OPENS_AT: str(int(time.time()) + spec.warm_up),
        clauses.PHASE: clauses.phase(spec.default_job_time),
    }
    if spec.background:
        attributes[clauses.BACKGROUND_SLOT] = "SlotID =?= 2"
    if spec.suspension:
        attributes[clauses.SUSPENSION] = str(spec.suspension)
    if spec.warm_up:
        start.append(f"time() >= MY.{clauses.OPENS_AT}")
    return admission_config(attributes, [*start, *clauses.suits_slot()])


def _lines(**knobs: object) -> str:
    return "".join(f"{knob} = {value}\n" for knob, value in knobs.items())
