"""What the result of a refresh depends on, for the note that lets the next one be skipped."""

import time
from pathlib import Path

import poolgate
from poolgate.condor.host import STOCK_CE_CONFIG, Host, NoHTCondorError, split_list
from poolgate.errors import PoolgateError
from poolgate.idle import Note
from poolgate.site_lists.refresh import Refresher
from poolgate.site_lists.sources import SIGNATURE_SUFFIX

MAX_SECONDS = 3600  # for what no file shows, such as a new host name
_STATE = ("lists", "maps", "gateway/stopped.json", "tags/learnt.json")


def watch_host(note: Note, host: Host) -> None:
    """poolgate itself, and HTCondor's config, which names the policy and the roles."""
    note.watch(poolgate.__file__, "/etc/condor", STOCK_CE_CONFIG)
    for each in (host, host.compute_element()):
        try:
            note.watch(*split_list(each.knob("LOCAL_CONFIG_DIR")))
            sources = each.config_sources()
        except NoHTCondorError:
            continue
        except PoolgateError:  # the refresh will report it
            note.give_up()
            continue
        if any(source.endswith("|") for source in sources):  # a command's output
            note.give_up()
        note.watch(*sources)


def watch_sources(note: Note, refresher: Refresher, names: list[str]) -> None:
    for name in filter(refresher.is_local, names):
        spec = refresher.policy.all_lists[name]
        note.watch(spec.source[0])
        if spec.public_key:
            note.watch(spec.public_key, f"{spec.source[0]}{SIGNATURE_SUFFIX}")


def watch_state(note: Note, state_dir: Path) -> None:
    note.watch(*(state_dir / name for name in _STATE))


def next_due(refresher: Refresher, names: list[str]) -> float:
    """Only a whole run confirms a file, and that must come well before it looks stale."""
    ages = (refresher.policy.all_lists[name].max_age for name in filter(refresher.is_local, names))
    soon = time.time() + min([MAX_SECONDS, *(age / 4 for age in ages if age)])
    return min([soon, *map(refresher.due_at, names)])
