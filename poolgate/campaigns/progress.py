"""How far each step is. A running campaign shows this in its DAGMan job's ad, for the web page."""

import json
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from poolgate.campaigns.records import STATES, Record, Records, digest
from poolgate.errors import PoolgateError
from poolgate.files import locked
lazy from poolgate.condor.host import Host

CAMPAIGN, PROGRESS = "PoolgateCampaign", "PoolgateCampaignProgress"
MAX_STEPS = 100  # that the page shows


class StepProgress(TypedDict):
    after: list[str]
    states: dict[str, int]


Progress = dict[str, StepProgress]


def campaign_id(state_dir: Path) -> str:
    return digest(str(state_dir.resolve()))


def is_its_dagman(state_dir: Path) -> str:
    return f'{CAMPAIGN} =?= "{campaign_id(state_dir)}" && JobUniverse == 7'


def count_states(after: Mapping[str, list[str]], records: Iterable[tuple[str, Record]]) -> Progress:
    found = {n: StepProgress(after=a, states=dict.fromkeys(STATES, 0)) for n, a in after.items()}
    for key, record in records:
        found[key.partition("/")[0]]["states"][record.state] += 1
    return found


def running_records(store: Records) -> dict[str, Record]:
    """Of the tasks of the DAG's campaign, whatever its file now says."""
    known = store.all()
    keys = (
        f"{path.stem}/{name}"
        for path in store.folder.glob("run/tasks/*.json")
        for name in json.loads(path.read_bytes())["names"]
    )
    return {key: known.get(key, Record()) for key in keys}


def running_progress(store: Records, run: Mapping[str, Any]) -> Progress:
    after = {name: step["after"] for name, step in run["steps"].items()}
    return count_states(after, running_records(store).items())


def encode(name: str, progress: Progress) -> str:
    shown = dict(list(progress.items())[:MAX_STEPS])
    return '"' + b64encode(json.dumps([name, shown]).encode()).decode() + '"'


def decode(text: str) -> tuple[str, Progress] | None:
    """Any user can write this attribute."""
    with suppress(
        ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError
    ):
        name, steps = json.loads(b64decode(text))
        return str(name)[:64], {
            step[:64]: StepProgress(
                after=[str(other)[:64] for other in each["after"][:MAX_STEPS]],
                states={state: min(max(int(each["states"][state]), 0), 10**9) for state in STATES},
            )
            for step, each in list(steps.items())[:MAX_STEPS]
        }
    return None


def publish_progress(store: Records, run: Mapping[str, Any]) -> None:
    """The larger the campaign, the less often."""
    stamp, tasks = store.folder / "run/published", sum(s["tasks"] for s in run["steps"].values())
    if stamp.exists() and time.time() < stamp.stat().st_mtime + tasks // 200:
        return
    with suppress(PoolgateError, OSError), locked(store.folder / "run/locks/publish"):
        stamp.touch()
        value = encode(run["name"], running_progress(store, run))
        Host(timeout=20).attempt(
            "condor_qedit", "-constraint", is_its_dagman(store.folder), PROGRESS, value
        )
