"""Give an entry's machines back: a downtime that also tells its pilots to leave."""

import logging
import time

from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.downtimes import Downtime, change_downtimes
from poolgate.frontend.lanes import Lane
from poolgate.frontend.setup import Setup
from poolgate.frontend.steering.verdicts import publish_verdicts
from poolgate.startd_hooks.worker.verdict import NO_DEADLINE

log = logging.getLogger(__name__)


def drain_now(
    setup: Setup, name: str, within: int | None, reason: str, dry_run: bool
) -> list[Lane]:
    now = time.time()
    drain = Downtime(name, now, None, reason, int(now) + within if within else NO_DEADLINE)
    change_downtimes(setup.policy, name, drain, dry_run)
    lanes = [lane for lane in setup.lanes() if drain.covers(lane)]
    if not dry_run:
        _tell(setup, lanes)
    return lanes


def end_drain(setup: Setup, name: str, dry_run: bool) -> None:
    change_downtimes(setup.policy, name, None, dry_run, only_drains=True)


def wait_until_drained(setup: Setup, lanes: list[Lane]) -> None:
    last = None
    while True:
        try:
            pilots = [p for lane in lanes for p in setup.backend(setup.memory_of(lane)).pilots()]
            if not (left := sum(not pilot.has_ended for pilot in pilots)):
                return
            _tell(setup, lanes)
            said = f"{left} pilot(s) left"
        except (PoolgateError, OSError) as error:
            said = on_one_line(error)
        if said != last:
            log.info("%s", last := said)
        time.sleep(min(setup.frontend.interval, 15))


def _tell(setup: Setup, lanes: list[Lane]) -> None:
    """The frontend would do so too, if it is running."""
    publish_verdicts(setup, {lane.name: {} for lane in lanes}, {})
