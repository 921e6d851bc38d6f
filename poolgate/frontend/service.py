"""The frontend's loop."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.act import Actor
from poolgate.frontend.backends.user_data import program_ad
from poolgate.frontend.credentials import token_warnings
from poolgate.frontend.lease import ceded_entries, claim_entries, only_frontend
from poolgate.frontend.observe import Observation, observe
from poolgate.frontend.plan import Plan, make_plan
from poolgate.frontend.setup import Setup
from poolgate.frontend.steering.steer import Steerer, Steering
from poolgate.frontend.steering.verdicts import publish_verdicts
from poolgate.frontend.summary import publish_summary
from poolgate.policy.schema import Policy
from poolgate.signals import Signals

log = logging.getLogger(__name__)


@dataclass
class Cycle:
    seen: Observation
    steering: Steering
    plan: Plan


def look(setup: Setup, has_claimed: bool = False) -> Cycle:
    """What a cycle would see and decide."""
    seen = observe(setup, ceded_entries(setup, has_claimed))
    steering = Steerer(setup, seen).steer()
    return Cycle(seen, steering, make_plan(seen.snapshot))


def cycle(setup: Setup) -> Cycle:
    """Raises PoolgateError, having done nothing, if the collector does not answer."""
    setup.memory.write(setup.folder)  # the tag, before any ad or pilot carries it
    claim_entries(setup)
    done = look(setup, has_claimed=True)
    publish_verdicts(setup, done.steering.verdicts, setup.memory.links)
    if any(entry.backend.type == "cloud" for entry in setup.frontend.entries.values()):
        setup.pool.advertise([program_ad()])
    Actor(setup, done.seen, done.plan).act()
    publish_summary(setup.pool, setup.memory.tag, setup.folder, done)
    return done


def run_once(policy: Policy, host: Host) -> Cycle:
    first = Setup(policy, host)
    with only_frontend(first.folder, first.frontend.timeout) as lock:
        return cycle(Setup(policy, replace(host, inherited=(lock,))))


def run_for_ever(load: Callable[[], Policy], host: Host) -> None:
    """Signals are acted on between cycles: SIGHUP reloads, and the others stop. Pilots go on."""
    signals = Signals()
    first = Setup(policy := load(), host)
    states: dict[str, tuple[str, str]] = {}
    with only_frontend(first.folder, first.frontend.timeout) as lock:
        host = replace(host, inherited=(lock,))
        setup = _start(policy, host)
        while True:
            next_cycle = time.monotonic() + setup.frontend.interval
            try:
                _log_changes(cycle(setup).seen, states)
            except (PoolgateError, OSError) as error:
                log.warning("this cycle is skipped: %s", on_one_line(error))
            except Exception:  # jobs are anyone's input, and the next cycle may not meet this one
                log.exception("this cycle has failed")
            signals.sleep_until(next_cycle)
            if signals.should_stop:
                return
            if signals.take_reload():
                setup = _reload(load, host, setup)


def _start(policy: Policy, host: Host) -> Setup:
    setup = Setup(policy, host)
    log.info("Serving %d entries for %s", len(setup.frontend.entries), setup.pool.address)
    for warning in token_warnings(setup.frontend):
        log.warning("warning: %s", warning)
    return setup


def _reload(load: Callable[[], Policy], host: Host, current: Setup) -> Setup:
    try:
        if (policy := load()).state_dir != current.policy.state_dir:
            raise PoolgateError("a new state_dir needs a restart")
        return _start(policy, host)
    except PoolgateError as error:
        log.warning("the old policy stays: %s", error)
        return current


def _log_changes(seen: Observation, states: dict[str, tuple[str, str]]) -> None:
    for view in seen.lanes:
        name, state = view.lane.name, (view.health.state, view.health.detail)
        if state != states.get(name, ("ok", "")):
            log.warning("%s is now: %s", name, ": ".join(filter(None, state)))
        states[name] = state
