"""The routes that a host's router would have beside ours."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from poolgate.condor.host import Host, split_list

_SKIPS_TRANSFORMS = r"(?m)^Route +: *$"


@dataclass(frozen=True)
class TheirRoute:
    name: str
    is_on: bool
    is_old_style: bool  # from JOB_ROUTER_ENTRIES; no pre- or post-route transform applies to it
    text: str


def their_routes(host: Host) -> list[TheirRoute]:
    """As the router reads them: whether it takes old-style ones depends on its version."""
    table = host.attempt("condor_job_router_info", "-config").stdout
    on, _, off = table.partition("\nDisabled routes:\n")
    pattern = r'(?ms)^Name +: "(.*?)"$(.*?)(?=^Name +: |\Z)'
    return [
        TheirRoute(name, part is on, bool(re.search(_SKIPS_TRANSFORMS, text)), text)
        for part in (on, off)
        for name, text in re.findall(pattern, part)
        if not name.startswith("Poolgate")
    ]


def switched_off(host: Host, routes: list[TheirRoute]) -> Iterator[str]:
    """The router runs only the named routes once any is named."""
    named = split_list(host.knob("JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER"))
    lost = [route.name for route in routes if not route.is_on]
    if lost and all(name.startswith("Poolgate") for name in named):
        yield (
            "ours would switch off JOB_ROUTER_ENTRIES; to keep its routes, write in a file of "
            f"your own, numbered below 99: JOB_ROUTER_ROUTE_NAMES = {' '.join(lost)}"
        )
