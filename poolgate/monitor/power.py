"""Each host's power draw, from its BMC."""

import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.policy.monitor import Monitor, PowerRule

MAX_HOSTS, _THREADS = 5000, 32
_READINGS = {"watts": "Instantaneous", "max_watts": "Maximum", "average_watts": "Average"}


def read_power(settings: Monitor, hosts: Collection[str], here: Host) -> list[dict[str, object]]:
    """The first rule that matches a host counts."""
    rules = {name: next((r for r in settings.power if r.bmc_of(name)), None) for name in hosts}
    asked = sorted((name, rule) for name, rule in rules.items() if rule)[:MAX_HOSTS]
    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(lambda pair: _read(pair[0], pair[1], here), asked))


def _read(name: str, rule: PowerRule, here: Host) -> dict[str, object]:
    record: dict[str, object] = {"event": "power", "host": name}
    where = ["-I", "lanplus", "-H", str(rule.bmc_of(name)), "-p", str(rule.port), "-R", "2"]
    try:
        if not here.find("ipmitool"):
            raise PoolgateError("ipmitool is not on PATH; install it")
        # Not by -f, with which ipmitool would take a byte order mark for part of the password.
        password = rule.password_file.read_text("utf-8-sig", "replace").rstrip("\r\n")
        secret = replace(here, environment=here.environment | {"IPMI_PASSWORD": password})
        said = secret.run("ipmitool", *where, "-U", rule.user, "-E", "dcmi", "power", "reading")
        if "deactivated" in said or "Instantaneous" not in said:
            raise PoolgateError("the BMC measures no power")
    except (PoolgateError, OSError) as error:
        return record | {"error": on_one_line(error)[:200]}
    found = {
        key: re.search(rf"{word}[^:]*:\s*(\d+) Watts", said) for key, word in _READINGS.items()
    }
    return record | {key: int(match[1]) for key, match in found.items() if match}
