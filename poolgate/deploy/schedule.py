"""The cron file or systemd timer that runs `lists refresh --due`."""

import re
import subprocess
import sys
from importlib.resources import files as package_files
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.deploy.render import Files, changes, write_files
from poolgate.errors import PoolgateError

TIMER = "poolgate-refresh.timer"
_PLACES = {
    "cron": {"poolgate.cron": "cron.d/poolgate"},
    "systemd": {name: f"systemd/system/{name}" for name in ("poolgate-refresh.service", TIMER)},
}
_PACKAGED_COMMAND = "/opt/poolgate/bin/poolgate"
_INHERITED = ("CONDOR_CONFIG", "POOLGATE_CE_CONFIG", "POOLGATE_STATE_DIR")


def _etc(host: Host) -> Path:
    return Path(host.environment.get("POOLGATE_ETC", "/etc"))


def no_schedule(host: Host) -> Files:
    return {_etc(host) / place: None for places in _PLACES.values() for place in places.values()}


def is_scheduled(host: Host) -> bool:
    return bool(changes(no_schedule(host)))


def schedule_files(kind: str, policy_path: Path, host: Host) -> Files:
    """The refresh finds the same policy and the same HTCondor as this run did."""
    tools = [
        Path(host.find(tool) or "/usr/bin/x").parent for tool in ("condor_q", "condor_reconfig")
    ]
    settings = {name: host.environment[name] for name in _INHERITED if name in host.environment}
    settings["PATH"] = ":".join(dict.fromkeys([*map(str, tools), "/usr/bin", "/bin"]))
    words = ["/usr/bin/env", *(f"{name}={value}" for name, value in settings.items())]
    # -P: or a stray yaml.py in the folder that cron starts in would be imported.
    words += [sys.executable, "-P", "-m", "poolgate", "-c", str(policy_path)]
    for word in words:
        # cron, the shell and systemd each have their own special characters.
        if not re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
            raise PoolgateError(f"cannot put {word!r} in a {kind} file; use a plainer path")
    files = no_schedule(host)
    for name, place in _PLACES[kind].items():
        text = (package_files("poolgate.deploy") / "units" / name).read_text()
        files[_etc(host) / place] = text.replace(_PACKAGED_COMMAND, " ".join(words))
    return files


def apply_schedule(files: Files) -> None:
    timer = Path("/etc", _PLACES["systemd"][TIMER])  # a timer anywhere else is not systemd's
    if timer in files and timer.exists() and not files[timer]:
        _systemctl("disable", "--now", TIMER)
    write_files(files)
    if files.get(timer):
        _systemctl("daemon-reload")
        _systemctl("enable", "--now", TIMER)


def _systemctl(*arguments: str) -> None:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise PoolgateError(f"systemctl {' '.join(arguments)} failed: {done.stderr.strip()}")
