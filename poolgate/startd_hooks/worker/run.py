"""A pilot's entry point."""

from __future__ import annotations

import argparse
import os
import re
import sys
import tempfile
import uuid
from pathlib import Path

from poolgate.startd_hooks.worker.config import admission
from poolgate.startd_hooks.worker.daemons import Daemons
from poolgate.startd_hooks.worker.life import Life
from poolgate.startd_hooks.worker.spec import CRASHED, PilotError, PilotSpec, say
from poolgate.startd_hooks.worker.supervisor import Supervisor

SITE_CONFIG = "/etc/poolgate/pilot.conf"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run one poolgate pilot.")
    parser.add_argument("spec", type=Path)
    parser.add_argument("token", type=Path, help="a file with the pilot's IDTOKEN")
    parser.add_argument("--name", help="unique in the pool; letters, digits, - and _")
    arguments = parser.parse_args()
    try:
        spec = PilotSpec.read(arguments.spec)
        tarball = arguments.spec.with_name(spec.tarball) if spec.tarball else None
        sys.exit(run_pilot(spec, arguments.token, tarball, arguments.name))
    except (PilotError, OSError) as error:
        say(str(error))
        sys.exit(getattr(error, "status", CRASHED))


def run_pilot(spec: PilotSpec, token: Path, tarball: Path | None, name: str | None = None) -> int:
    """Returns the exit status."""
    name = name or uuid.uuid4().hex[:12]
    admission(spec, os.environ.get("USER_DN"))  # refuses a bad USER_DN before anything starts
    if os.geteuid() == 0:
        raise PilotError(
            "a pilot runs other people's jobs under its own uid: do not start it as root"
        )
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise PilotError(f"{name!r} cannot be a pilot's name")
    site_file = Path(os.environ.get("POOLGATE_PILOT_CONFIG", SITE_CONFIG))
    try:
        site_config = site_file.read_text("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):  # one that is out of reach stops the pilot
        if "POOLGATE_PILOT_CONFIG" in os.environ:
            raise
        site_config = ""
    life = Life(spec)
    supervisor = Supervisor(spec, name, life)
    with tempfile.TemporaryDirectory(prefix="poolgate-pilot-") as scratch:
        daemons = Daemons(spec, Path(scratch), tarball)
        daemons.configure(name, token, life, site_config)
        return supervisor.run(daemons)
