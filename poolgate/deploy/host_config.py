"""Where our files go in a host's HTCondor config."""

import pwd
import re
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.deploy.roles import Role
from poolgate.errors import PoolgateError
from poolgate.files import exists


def config_dir(host: Host) -> Path:
    named = split_list(host.knob("LOCAL_CONFIG_DIR"))
    if not named:
        raise PoolgateError(
            f"HTCondor has no config.d; set LOCAL_CONFIG_DIR in {host.root_config()}"
        )
    return Path(named[-1])  # earlier ones hold the packages' defaults


def mapfiles_dir(host: Host) -> Path | None:
    """The first folder that the authentication map includes."""
    mapfile = Path(host.knob("CERTIFICATE_MAPFILE"))
    text = mapfile.read_text("utf-8", "replace") if exists(mapfile) and mapfile.is_file() else ""
    included = (
        mapfile.parent / name for name in re.findall(r'(?m)^\s*@include\s+"?([^\s"]+)', text)
    )
    return next((path for path in included if path.is_dir()), None)


def folders(role: Role, host: Host) -> tuple[Path, Path | None]:
    return config_dir(host), mapfiles_dir(host) if role == "ce" else None


def has_account(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True
