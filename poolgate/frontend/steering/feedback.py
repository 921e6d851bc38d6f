"""Size an entry by how its pilots are used.

A pilot's occupancy is the greatest share in use of any of its resources, and its suitability the
least. CPU efficiency is one of those shares.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from poolgate.frontend.steering.usage import Usage, efficiency
from poolgate.policy.network import Feedback, Resource

GROWTH = 1.5


@dataclass
class Reading:
    occupancy: float
    suitability: float


@dataclass
class FeedbackState:
    target: int | None = None  # pilots that the entry should have at most, draining ones aside
    changed_at: float = 0
    joined_at: dict[str, float] = field(default_factory=dict)
    unsuitable_since: dict[str, float] = field(default_factory=dict)
    draining: list[str] = field(default_factory=list)
    pilots: int = 0  # that have joined, and are not draining
    had_jobs: bool = True  # waiting for the entry, in the last cycle
    # For COBalD, as of `read_at`.
    read_at: float = 0
    supply: int = 0  # with those on their way
    occupancy: float | None = None
    suitability: float | None = None


def read_pilot(usage: Usage, resources: Sequence[Resource], young: float) -> Reading:
    """Jobs under `young` seconds old have no efficiency yet."""
    shares = []
    for index, name in enumerate(("cpus", "memory", "gpus")):
        used = sum(job.size[index] for job in usage.jobs)
        if name in resources and (total := used + usage.free[index]):
            shares.append(used / total)
    measured = efficiency(job for job in usage.jobs if job.age >= young)
    if "efficiency" in resources and measured is not None:
        shares.append(measured)
    shares = shares or [float(bool(usage.jobs))]
    return Reading(max(shares), min(shares))


def mean_of(readings: Sequence[Reading]) -> Reading | None:
    if not readings:
        return None
    return Reading(fmean(r.occupancy for r in readings), fmean(r.suitability for r in readings))


def follow(
    state: FeedbackState, settings: Feedback, readings: Mapping[str, Reading], now: float
) -> dict[str, Reading]:
    """Take in the joined pilots' readings; those of pilots that are old enough to judge."""
    state.joined_at = {name: state.joined_at.get(name, now) for name in readings}
    state.draining = [name for name in state.draining if name in readings]
    active = {name: each for name, each in readings.items() if name not in state.draining}
    state.unsuitable_since = {
        name: state.unsuitable_since.get(name, now)
        for name, each in active.items()
        if each.suitability < settings.min_suitability
    }
    judged = {n: r for n, r in active.items() if state.joined_at[n] <= now - settings.settle}
    mean = mean_of(list(judged.values()))
    state.read_at, state.pilots = now, len(active)
    state.occupancy, state.suitability = (
        (mean.occupancy, mean.suitability) if mean else (None, None)
    )
    return judged


def regulate(
    state: FeedbackState, settings: Feedback, judged: Mapping[str, Reading], now: float
) -> None:
    if state.target is None and not settings.sees_the_queue:
        state.target = 1
    if now < state.changed_at + settings.settle or not (mean := mean_of(list(judged.values()))):
        return
    overdue = [n for n, since in state.unsuitable_since.items() if since <= now - settings.settle]
    # One pilot has to stay, to show when jobs come.
    if not settings.sees_the_queue and state.pilots == 1 and not mean.occupancy:
        overdue = []
    # Those that are draining still load the link, so the rest may yet recover.
    room = math.ceil((state.pilots + len(state.draining)) / 2) - len(state.draining)
    chosen = least_suitable(overdue, judged, room)
    state.draining += chosen
    is_reached = state.target is not None and len(judged) >= state.target
    if chosen and mean.suitability < settings.min_suitability:
        state.target = max(1, state.pilots - len(chosen))
    elif is_reached and not state.unsuitable_since and mean.occupancy >= settings.min_occupancy:
        state.target = math.ceil(len(judged) * GROWTH)
    elif not chosen:
        return
    state.changed_at = now


def note_demand(
    state: FeedbackState, readings: Mapping[str, Reading], has_jobs: bool, now: float
) -> None:
    """When jobs come again, the empty pilots get a whole `settle` to take them."""
    if has_jobs and not state.had_jobs:
        empty = (name for name in state.unsuitable_since if not readings[name].occupancy)
        state.unsuitable_since |= dict.fromkeys(empty, now)
    state.had_jobs = has_jobs


def least_suitable(names: Sequence[str], readings: Mapping[str, Reading], count: int) -> list[str]:
    known = [name for name in names if name in readings]
    return sorted(known, key=lambda name: readings[name].suitability)[: max(0, count)]
