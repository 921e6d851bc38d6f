"""A cycle in figures: for `frontend plan`, and as an ad for `status` on any host."""

import json
import socket
import time
from base64 import b64decode, b64encode
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from poolgate.files import read_state, write_state
from poolgate.frontend.pool import Pool
from poolgate.startd_hooks.worker.token_domains import is_from_a_pilot
lazy from poolgate.frontend.credentials import validity
lazy from poolgate.frontend.service import Cycle

FORMAT_VERSION = 1
_DETAILS = "details.json"
AD_TYPE = "PoolgateCycle"
_PUBLISHED = ("state", "present", "waiting", "wanted", "granted", "limit")


def summarise(cycle: Cycle) -> dict[str, Any]:
    result, steering = cycle.plan.to_json(), cycle.steering
    for view in cycle.seen.lanes:
        name, health, feedback = view.lane.name, view.health, view.memory.feedback
        result["entries"][name] |= {
            "state": health.state,
            "detail": health.detail,
            "present": health.pilots,
            "waiting": sum(each.count for each in health.waiting),
        }
        if name in steering.readings:
            result["entries"][name] |= {
                "occupancy": feedback.occupancy,
                "suitability": feedback.suitability,
                "draining": feedback.draining,
                "usage": {pilot: asdict(each) for pilot, each in steering.readings[name].items()},
            }
    links = {name: asdict(link) for name, link in steering.links.items()}
    return result | {"links": links, "unknown_schedds": cycle.seen.snapshot.unknown}


def publish_summary(pool: Pool, tag: str, folder: Path, cycle: Cycle) -> None:
    """A state's details can name people, so they stay on this host."""
    summary = summarise(cycle)
    details = {name: [each["state"], each["detail"]] for name, each in summary["entries"].items()}
    write_state(folder / _DETAILS, {"entries": details})
    summary["entries"] = {
        view.lane.name: {key: summary["entries"][view.lane.name][key] for key in _PUBLISHED}
        | {"credential": validity(view.lane.credential)}
        for view in cycle.seen.lanes
        if view.health.state != "other frontend"
    }
    summary |= {"time": int(time.time()), "host": socket.gethostname()}
    # It outlives the frontend, so that `status` can say since when that has been silent.
    ad: dict[str, str | int] = {
        "MyType": AD_TYPE,
        "Name": tag,
        "Format": FORMAT_VERSION,
        "ClassAdLifetime": 7 * 86400,
    }
    pool.advertise([{**ad, "Summary": b64encode(json.dumps(summary).encode()).decode()}])


def read_details(folder: Path) -> dict[str, list[str]]:
    """Each entry's last state and its detail, if the frontend runs here."""
    return read_state(folder / _DETAILS, lambda stored: dict(stored["entries"])) or {}


def read_summaries(pool: Pool) -> list[dict[str, Any]]:
    """Of each frontend's last cycle, oldest first."""
    is_ours = f"Format =?= {FORMAT_VERSION} && !{is_from_a_pilot()}"
    ads = pool.ads(f"-subsystem {AD_TYPE}", is_ours, "Summary")
    return sorted((json.loads(b64decode(str(ad["summary"]))) for ad in ads), key=itemgetter("time"))
