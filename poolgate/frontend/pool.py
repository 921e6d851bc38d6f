"""What the collector knows: schedds, free slots, and which pilots have joined."""

import re
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from poolgate.condor.expressions import Attrs, Expr, source_of
from poolgate.condor.host import Host, split_list
from poolgate.errors import PoolgateError, UsageError
from poolgate.frontend.snapshot import Slot
from poolgate.router.pilot_tokens import may_use_slot
from poolgate.startd_hooks.worker.clauses import BACKGROUND_SLOT, OPENS_AT

SLOTS = ""  # the default: since 23.9, -startd gives an ad for each daemon instead
# A slot that is claimed but idle is about to run a job that the schedd still calls idle.
_IS_FREE = '(State == "Unclaimed" || State == "Claimed") && Activity == "Idle" && Cpus > 0'
IS_FOREGROUND = f"{BACKGROUND_SLOT} =!= true"
_PROBE_SECONDS, _CHOICE_SECONDS = 10, 30


def pool_address(host: Host, named: str | None, key: str) -> str:
    if not (found := named or ",".join(split_list(host.knob_if_installed("COLLECTOR_HOST")))):
        raise UsageError(f"which pool? Set {key} in the policy")
    return found


@dataclass
class Pool:
    host: Host
    address: str  # a collector's, or several
    _live: list[str] = field(default_factory=list)
    _probed: float = 0

    def collectors(self) -> list[str]:
        """Those that answer. The first has been up the longest, and so knows the most."""
        if "," not in self.address:
            return [self.address]
        if not (live := self._live) or time.monotonic() > self._probed + _CHOICE_SECONDS:
            quick, every = replace(self.host, timeout=_PROBE_SECONDS), self.address.split(",")

            def started(collector: str) -> float | None:
                with suppress(PoolgateError):
                    return Pool(quick, collector).started() or time.time()
                return None

            with ThreadPoolExecutor() as threads:
                answers = zip(threads.map(started, every), every, strict=True)
            self._live = live = [each for _, each in sorted(pair for pair in answers if pair[0])]
            self._probed = time.monotonic()
        if not live:
            raise PoolgateError(f"no collector answers: {self.address}")
        return live

    def ads(self, kind: str, constraint: str, *attributes: str) -> list[Attrs]:
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        return self._ask(self.host.ads, *kind.split(), "-constraint", constraint, *projection)

    def slot_lines(self, *attributes: str) -> list[str]:
        """Each slot's values between tabs, which is far quicker than its ad."""
        return self._ask(self.host.run, "-sort", "false", "-af:t", *attributes).split("\n")[:-1]

    def _ask[T](self, run: Callable[..., T], *query: str) -> T:
        collector = self.collectors()[0]
        try:
            return run("condor_status", "-pool", collector, *query)
        except PoolgateError:
            self._live = []
            if (other := self.collectors()[0]) == collector:
                raise
            return run("condor_status", "-pool", other, *query)

    def reach(self, schedds: list[str]) -> dict[str, list[str]]:
        """condor_q's options for each of these schedds or, with none, for all in the pool."""
        names = schedds or sorted(str(ad["name"]) for ad in self.ads("-schedd", "true", "Name"))
        return {name: ["-pool", self.collectors()[0], "-name", name] for name in names}

    def advertise(self, ads: Iterable[Mapping[str, str | int]]) -> None:
        """Ads of our own types, to each collector. That takes the DAEMON permission."""
        ours = {"Machine": socket.gethostname(), "MyAddress": "<127.0.0.1:0>"}
        text = "\n".join(
            "".join(f"{name} = {source_of(value)}\n" for name, value in {**ours, **ad}.items())
            for ad in ads
        )
        for collector in self.collectors():
            command = ("condor_advertise", "-multiple", "-pool", collector, "UPDATE_AD_GENERIC")
            self.host.attempt(*command, stdin=text)

    def started(self) -> float | None:
        """When the collector started; None until it has an ad of its own."""
        names = ("StatsLastUpdateTime", "StatsLifetime")  # its ad has no DaemonStartTime
        has_times = "isInteger(StatsLastUpdateTime - StatsLifetime)"
        ads = self.ads("-collector", has_times, *names, "AuthenticatedIdentity")
        ads = [ad for ad in ads if "authenticatedidentity" not in ad] or ads  # not a backup's
        return max(
            (int(ad["statslastupdatetime"]) - int(ad["statslifetime"]) for ad in ads), default=None
        )

    def joined_pilots(self) -> set[str]:
        ads = self.ads(SLOTS, "isString(PoolgatePilot) && DynamicSlot =!= true", "PoolgatePilot")
        return {str(ad["poolgatepilot"]) for ad in ads}

    def free_slots(self) -> list[Slot]:
        return [Slot(_as_offered(ad)) for ad in self.ads(SLOTS, f"{_IS_FREE} && {IS_FOREGROUND}")]


def _as_offered(ad: Attrs) -> Attrs:
    """With all that stands between the slot and a job as its START.

    Its Requirements are START and the test for room, or false if it is draining.
    """
    requirements = re.sub(  # written out, so that the matcher can split them
        r"(?i)(?<![\w.\"])(START|WithinResourceLimits)\b",
        lambda name: f"({source_of(ad.get(name[0].lower(), False))})",
        source_of(ad.get("requirements", False)),
        count=4,
    )
    offer = ad | {"start": Expr(f"({requirements}) && {may_use_slot('MY', 'TARGET')}")}
    offer[OPENS_AT.lower()] = 0  # a pilot that is warming up will be there in a moment
    offer.pop("user", None)  # a forged slot would spend that user's allowance
    return offer
