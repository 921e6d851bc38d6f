"""What to offer a client: its share of what the plan leaves once all glideins are counted."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from poolgate.condor.expressions import Attrs, Expr
from poolgate.frontend.lanes import ANY_WORKER
from poolgate.frontend.plan import make_plan
from poolgate.frontend.pyglidein.ledger import Account, Glideins, Kind
from poolgate.frontend.snapshot import Entry, Shape, Slot, Snapshot, Waiting
from poolgate.policy.overflow import PyglideinClient
from poolgate.startd_hooks.specs import MEGABYTE
from poolgate.startd_hooks.worker.clauses import names_site

# The protocol's sizes for a job that asks for none.
DEFAULT_MEMORY, DEFAULT_DISK = 2000, 10000
_ANY_KIND = "any"
_HAS_ITS_KIND = "stringListMember(TARGET.PoolgateKind, MY.PoolgateKinds)"


@dataclass
class Offer:
    glideins: list[Glideins]
    asked_as: list[Kind]  # for each: a whole node is asked for by the size of a job in it
    unmatched: int


def kind_of(shape: Shape) -> Kind:
    """HTCondor's own requests are expressions that start at the size of the executable."""
    cpus, memory, gpus = shape.size
    disk = -(-shape.disk // 1000)
    if isinstance(shape.attrs.get("requestmemory", Expr()), Expr):
        memory = max(memory, DEFAULT_MEMORY)
    if isinstance(shape.attrs.get("requestdisk", Expr()), Expr):
        disk = max(disk, DEFAULT_DISK)
    return cpus, memory, gpus, disk


def largest(client: PyglideinClient) -> Kind:
    gpus = (0 if client.whole_node else 8) if client.gpus is None else client.gpus
    return client.cpus, client.memory // MEGABYTE, gpus, client.disk // MEGABYTE


def _takes(client: PyglideinClient, kind: Kind) -> bool:
    least = (
        client.min_cpus,
        client.min_memory // MEGABYTE,
        client.min_gpus,
        client.min_disk // MEGABYTE,
    )
    return all(a <= b <= c for a, b, c in zip(least, kind, largest(client), strict=True))


def expected_slot(client: PyglideinClient, kind: Kind, sites_attribute: str) -> Attrs:
    cpus, memory, gpus, disk = kind
    attrs = {
        **ANY_WORKER,
        **dict.fromkeys(("Cpus", "GLIDEIN_CPUS"), cpus),
        **dict.fromkeys(("Memory", "GLIDEIN_MaxMemMBs"), memory),
        **dict.fromkeys(("GPUs", "GLIDEIN_GPUs"), gpus),
        "Disk": disk * 1000,
        "PoolgateKind": _ANY_KIND if client.whole_node else _word(kind),
        **client.expects,
    }
    if client.site:
        attrs |= dict.fromkeys(("GLIDEIN_Site", "GLIDEIN_CMSSite"), client.site)
        attrs["START"] = Expr(names_site(sites_attribute, required=False))
    return {name.lower(): value for name, value in attrs.items()}


@dataclass
class Dealer:
    clients: Mapping[str, PyglideinClient]
    accounts: Mapping[str, Account]
    sites_attribute: str

    def offer(self, name: str, shapes: Sequence[Shape], slots: list[Slot], now: float) -> Offer:
        """Also enters the offer in the client's account."""
        client, account = self.clients[name], self.accounts[name]
        kinds = list(map(kind_of, shapes))
        fitting = [kind for kind in set(kinds) if _takes(client, kind)]
        # The client's own order: most memory first.
        wanted = (
            [largest(client)] if client.whole_node else sorted(fitting, key=lambda k: (-k[1], k))
        )
        entries = self._entries(name, wanted, sum(shape.count for shape in shapes), now)
        marked = [
            replace(s, attrs=s.attrs | {"poolgatekinds": f"{_ANY_KIND},{_word(kind)}"})
            for s, kind in zip(shapes, kinds, strict=True)
        ]
        plan = make_plan(Snapshot(marked, list(entries.values()), _HAS_ITS_KIND, slots))
        granted = {
            k: found for k in wanted if (found := plan.entries[entries[name, k].name]).pilots
        }
        # A client may take GPU jobs only, or none, and its report would not say which it launched.
        classes = {bool(kind[2]) for kind in granted}
        if classes:
            account.was_offered_gpus = (
                not account.was_offered_gpus if classes == {True, False} else True in classes
            )
        offer, planned = Offer([], [], plan.jobs["no_entry"]), 0
        ways = 1 + sum(self._is_due(other, name, now) for other in self.clients if other != name)
        for kind, each in granted.items():
            if bool(kind[2]) != account.was_offered_gpus:
                continue
            # Rounded over the running sum, so that many kinds of one job each are shared too.
            count = math.ceil((planned + each.pilots) / ways) - math.ceil(planned / ways)
            planned += each.pilots
            if count:
                offer.glideins.append(Glideins(kind, count, now))
                offer.asked_as.append(kinds[max(each.jobs, key=each.jobs.__getitem__)])
        account.offer(offer.glideins, now)
        account.has_passed = not planned and bool(plan.jobs["over_limits"])
        return offer

    def _entries(
        self, asking: str, wanted: list[Kind], cap: int, now: float
    ) -> dict[tuple[str, Kind], Entry]:
        waiting: dict[tuple[str, Kind], Counter[bool]] = {(asking, k): Counter() for k in wanted}
        for name, client in self.clients.items():
            for each in self.accounts[name].on_their_way(client, now):
                is_stalled = each.since < now - client.patience
                waiting.setdefault((name, each.kind), Counter())[is_stalled] += each.count
        return {
            (name, kind): Entry(
                f"{name}/{_word(kind)}",
                expected_slot(self.clients[name], kind, self.sites_attribute),
                cap if name == asking else 0,
                shared=True,
                # A client's own stalled glideins are no reason to queue more behind them.
                waiting=[Waiting(n, None, stalled and name != asking) for stalled, n in by.items()],
            )
            for (name, kind), by in waiting.items()
        }

    def _is_due(self, name: str, asking: str, now: float) -> bool:
        """Whether to leave a share for another client. One that does not come loses it."""
        account = self.accounts[name]
        return (
            account.polled_at >= self.accounts[asking].polled_at
            and not account.has_passed
            and not account.on_their_way(self.clients[name], now)
        )


def _word(kind: Kind) -> str:
    return "-".join(map(str, kind))
