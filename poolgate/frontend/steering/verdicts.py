"""Verdicts as ads in the collector, which only daemons may publish and pilots fetch."""

import json
import time
from collections.abc import Mapping

from poolgate.frontend.downtimes import read_downtimes
from poolgate.frontend.lanes import lanes_of
from poolgate.frontend.pool import Pool
from poolgate.frontend.setup import Setup
from poolgate.frontend.steering.link_control import LinkState
from poolgate.frontend.switches import Switches, read_switches
from poolgate.startd_hooks.worker.verdict import (
    AD_TYPE,
    BACKGROUND,
    DRAIN_BY,
    FOREGROUND,
    pilot_attribute,
)

LINK_AD_TYPE = "PoolgateLink"
_LINK_AD_SECONDS = 86400


def verdict_name(tag: str, lane: str) -> str:
    return f"{tag}/{lane}"


def _orders(setup: Setup) -> dict[str, dict[str, str | int]]:
    """By lane: what the admin has told all of its pilots."""
    drains = [each for each in read_downtimes(setup.policy) if each.drain_by]
    switches = read_switches(setup.policy)
    return {
        lane.name: {
            DRAIN_BY: min((each.drain_by for each in drains if each.covers(lane)), default=0),
            FOREGROUND: int(switches.get(lane.entry_name, Switches()).foreground),
            BACKGROUND: switches.get(lane.entry_name, Switches()).background or "",
        }
        for lane in lanes_of(setup.policy, {})
    }


def publish_verdicts(
    setup: Setup, verdicts: Mapping[str, Mapping[str, int]], links: Mapping[str, LinkState]
) -> None:
    """`verdicts` is by lane, then by pilot."""
    tag, orders = setup.memory.tag, _orders(setup)
    until = int(time.time()) + setup.frontend.verdict_lifetime
    ads: list[dict[str, str | int]] = [
        {
            "MyType": AD_TYPE,
            "Name": verdict_name(tag, lane),
            "Until": until,
            **orders[lane],
            **{pilot_attribute(name): value for name, value in by_pilot.items() if value},
        }
        for lane, by_pilot in verdicts.items()
    ]
    ads += [
        {
            "MyType": LINK_AD_TYPE,
            "Name": verdict_name(tag, name),
            "Link": name,
            "Limit": state.limit,
            "Starved": json.dumps([list(map(round, spell)) for spell in state.spells]),
            "ClassAdLifetime": _LINK_AD_SECONDS,
        }
        for name, state in links.items()
    ]
    if ads:
        setup.pool.advertise(ads)


def read_spells(pool: Pool) -> dict[str, list[list[float]]]:
    """By link: when it starved its jobs."""
    ads = pool.ads(f"-subsystem {LINK_AD_TYPE}", "isString(Starved)", "Link", "Starved")
    return {str(ad["link"]): json.loads(str(ad["starved"])) for ad in ads}
