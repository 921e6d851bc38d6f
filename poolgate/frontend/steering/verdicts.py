"""Verdicts as ads in the collector, which only daemons may publish and pilots fetch."""

import json
from collections.abc import Mapping

from poolgate.frontend.pool import Pool
from poolgate.frontend.steering.link_control import LinkState
from poolgate.startd_hooks.worker.verdict import AD_TYPE, pilot_attribute

LINK_AD_TYPE = "PoolgateLink"
_LINK_AD_SECONDS = 86400


def verdict_name(tag: str, lane: str) -> str:
    return f"{tag}/{lane}"


def publish_verdicts(
    pool: Pool,
    tag: str,
    verdicts: Mapping[str, Mapping[str, int]],
    links: Mapping[str, LinkState],
    until: int,
) -> None:
    """`verdicts` is by lane, then by pilot."""
    ads: list[dict[str, str | int]] = [
        {
            "MyType": AD_TYPE,
            "Name": verdict_name(tag, lane),
            "Until": until,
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
        pool.advertise(ads)


def read_spells(pool: Pool) -> dict[str, list[list[float]]]:
    """By link: when it starved its jobs."""
    ads = pool.ads(f"-subsystem {LINK_AD_TYPE}", "isString(Starved)", "Link", "Starved")
    return {str(ad["link"]): json.loads(str(ad["starved"])) for ad in ads}
