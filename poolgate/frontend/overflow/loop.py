"""Send pilots while the user's jobs need them, and clear up afterwards."""

import logging
import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.act import Actor
from poolgate.frontend.batches import discard_batches
from poolgate.frontend.lease import only_frontend, running_pid
from poolgate.frontend.observe import LaneView, Observation, observe
from poolgate.frontend.overflow.checks import token_identity
from poolgate.frontend.overflow.jobs import read_rest
from poolgate.frontend.overflow.setup import ENTRY, OverflowSetup, Run, gateway_options
from poolgate.frontend.plan import Plan, make_plan
from poolgate.router.quotas import limits_key, read_limits, read_queue
from poolgate.signals import Signals
from poolgate.text.quoting import classad_string
from poolgate.waiting import wait_for

log = logging.getLogger(__name__)

_NAME = "`poolgate overflow`"


@dataclass
class Progress:
    jobs: dict[str, int]
    pilots: dict[str, int]
    limit: str | None  # what keeps jobs from getting a pilot
    state: str
    detail: str
    is_done: bool


def look(setup: OverflowSetup) -> tuple[Observation, Plan, Progress]:
    pilots = {pilot.name for memory in setup.memory.lanes for pilot in memory.pilots}
    # Before and after the demand, so that a job that starts or stops meanwhile is not missed.
    before = read_rest(setup.host, setup.run.settings, pilots)
    seen = observe(setup, {})
    (view,), (entry,) = seen.lanes, seen.snapshot.entries
    _heed_gateway_and_token(setup, view)
    entry.cap, entry.limit = view.health.cap, view.health.limit
    plan = make_plan(seen.snapshot)
    rest = read_rest(setup.host, setup.run.settings, pilots | {p.name for p in view.memory.pilots})
    jobs = {
        "waiting": plan.jobs["idle"] - plan.jobs["no_entry"],
        "running_away": rest.running_away,
        "kept_home": rest.kept_home,
        "fit_no_pilot": plan.jobs["no_entry"],
    }
    states = Counter(pilot.state for pilot in view.memory.pilots)
    counts = {"new": plan.entries[ENTRY].pilots} | {s: states[s] for s in ("queued", "running")}
    health = view.health
    is_busy = (
        jobs["waiting"]
        or any(each.running_away or each.more_may_come for each in (before, rest))
        or (view.memory.paused and jobs["fit_no_pilot"])  # they fit, but get no pilot for now
        or seen.snapshot.unknown
        or health.state == "unknown"
    )
    if view.memory.paused:
        jobs["waiting"], jobs["fit_no_pilot"] = plan.jobs["idle"], 0
    limit = plan.entries[ENTRY].limit
    return seen, plan, Progress(jobs, counts, limit, health.state, health.detail, not is_busy)


def _heed_gateway_and_token(setup: OverflowSetup, view: LaneView) -> None:
    run, health, gateway = setup.run, view.health, gateway_options(setup.run.settings)
    try:
        token_identity(run.settings, setup.host)
    except PoolgateError as error:
        health.close("token unusable", str(error))
    if not health.cap or not run.institution:
        return
    if not (limits := read_limits(setup.host, *gateway).get(limits_key(run.institution))):
        health.close("gateway closed", f"it has no limits for {run.institution}; tell its admin")
        return
    ours = f"PoolgateInstitution =?= {classad_string(run.institution)}"
    queue = read_queue(setup.host, *gateway, where=ours)
    idle = Counter(pilot.user for pilot in queue if pilot.state in ("idle", "held"))
    # Under an even share, our pilots displace those of whoever has more.
    even_share = limits.max_idle // len(idle.keys() | {run.person})
    institutions_room = max(limits.max_idle - idle.total(), even_share - idle[run.person])
    for name, room in (
        ("the gateway's limit for you", limits.max_idle_per_user - idle[run.person]),
        (f"the gateway's limit for {run.institution}", institutions_room),
    ):
        if room < health.cap:
            health.cap, health.limit = max(0, room), name


def run_overflow(
    run: Run, host: Host, once: bool, show: Callable[[Progress], None]
) -> Progress | None:
    """The last progress; None if the user stopped it."""
    signals = Signals(reload_on=None)
    with only_frontend(OverflowSetup(run, host).folder, host.timeout, _NAME) as lock:
        run.write()
        setup = OverflowSetup(run, replace(host, inherited=(lock,)))
        for memory in [] if once else setup.memory.lanes:  # the user may have mended the cause
            memory.retry_at = 0
        while not signals.should_stop:
            next_cycle = time.monotonic() + run.settings.interval
            try:
                seen, plan, progress = look(setup)
                if signals.should_stop:
                    break
                Actor(setup, seen, plan).act()
                show(progress)
                if progress.is_done and not once:
                    clear_up(setup, running_too=True)
                if progress.is_done or once:
                    return progress
            except (PoolgateError, OSError) as error:
                if once:
                    raise
                if not signals.should_stop:  # Ctrl-C also ends the command that was running
                    log.warning("this cycle is skipped: %s", on_one_line(error))
            signals.sleep_until(next_cycle)
        log.info("%s", clear_up(setup, running_too=False))
    return None


def stop_overflow(run: Run, host: Host, running_too: bool) -> str:
    folder = OverflowSetup(run, host).folder
    if pid := running_pid(folder):
        os.kill(pid, signal.SIGTERM)
        wait_for(f"process {pid} to stop", lambda: not running_pid(folder), 2 * host.timeout)
    with only_frontend(folder, host.timeout, _NAME):
        return clear_up(OverflowSetup(run, host), running_too)


def clear_up(setup: OverflowSetup, running_too: bool) -> str:
    """Says what is left."""
    left: list[str] = []
    for memory in setup.memory.lanes:
        backend = setup.backend(memory)
        try:
            pilots = backend.pilots()
            backend.withdraw([pilot.name for pilot in pilots if pilot.state == "queued"])
            backend.remove([pilot.name for pilot in pilots if running_too or pilot.has_ended])
            memory.pilots, memory.unseen = setup.backend(memory).pilots(), {}
        except PoolgateError as error:
            raise PoolgateError(f"{error}\nTry `poolgate overflow stop` again later.") from None
        left += [pilot.name for pilot in memory.pilots if pilot.state == "running"]
    setup.memory.write(setup.folder)
    discard_batches(setup.folder, [])  # the gateway has its own copies
    if not left:
        return "no pilot is left"
    return (
        f"no pilot is queued; {len(left)} running go on with your jobs, and leave when idle. "
        "`poolgate overflow stop --now` ends them too"
    )
