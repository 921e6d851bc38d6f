"""The glideins that each client has on their way: STATE/pyglidein/clients.json.

A client reports only totals. It launches in the order that we list, and its oldest start first.
"""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from poolgate.files import read_state, write_state
from poolgate.policy.overflow import PyglideinClient

Kind = tuple[int, int, int, int]  # cores, MB of memory, GPUs, MB of disk


@dataclass(frozen=True)
class Glideins:
    kind: Kind
    count: int
    since: float


@dataclass(frozen=True)
class Report:
    """From `monitoring`. None is not reported."""

    launched: int | None
    idle: int | None  # before it launched
    longest_wait: int = 0  # in seconds, of the glideins in its queue


@dataclass
class Account:
    offered: list[Glideins] = field(default_factory=list)  # until it says how many it launched
    queued: list[Glideins] = field(default_factory=list)
    booting: list[Glideins] = field(default_factory=list)
    polled_at: float = 0
    has_passed: bool = False  # at its last poll there were jobs that it did not take
    counts_idle: bool = False
    has_reported: bool = False  # since its last poll
    was_offered_gpus: bool = False

    def on_their_way(self, client: PyglideinClient, now: float) -> list[Glideins]:
        self.booting = [each for each in self.booting if each.since > now - client.boot_time]
        if not self.counts_idle:  # nothing may ever say that they have started
            self.queued = [each for each in self.queued if each.since > now - client.patience]
        return [*self.booting, *self.queued, *self.offered]

    def offer(self, glideins: list[Glideins], now: float) -> None:
        self.queued += self.offered  # with no report, it may have launched them all
        self.offered, self.polled_at, self.has_reported = glideins, now, False

    def settle(self, report: Report, now: float) -> None:
        """A client says "0 idle" also when it has not counted: if its poll has failed, or it has
        no idle_cmd. A glidein that has waited since before the poll gives the latter away."""
        if self.has_reported:
            return
        offered, self.offered, self.has_reported = self.offered, [], True
        self.counts_idle |= bool(report.idle)
        is_belied = not self.counts_idle and report.longest_wait > now - self.polled_at + 1
        if report.idle is not None and not is_belied:
            started, self.queued = _split(self.queued, total(self.queued) - report.idle)
            self.booting += [replace(each, since=now) for each in started]
            self.queued += _more(self.queued or offered, report.idle - total(self.queued), now)
        launched = total(offered) if report.launched is None else report.launched
        # Each of its partitions gets the whole offer, so it can launch more.
        self.queued += _split(offered, launched)[0] + _more(offered, launched - total(offered), now)
        self.has_passed |= launched < total(offered)


def total(groups: list[Glideins]) -> int:
    return sum(each.count for each in groups)


def _split(groups: list[Glideins], count: int) -> tuple[list[Glideins], list[Glideins]]:
    """The first `count` glideins, and the rest."""
    first, rest = [], []
    for each in groups:
        taken = max(0, min(count, each.count))
        count -= taken
        first += [replace(each, count=taken)] * bool(taken)
        rest += [replace(each, count=each.count - taken)] * (taken < each.count)
    return first, rest


def _more(like: list[Glideins], count: int, now: float) -> list[Glideins]:
    """Glideins that we did not ask for are taken to be of the commonest kind."""
    if count <= 0 or not like:
        return []
    return [Glideins(max(like, key=lambda each: each.count).kind, count, now)]


def read_accounts(folder: Path) -> dict[str, Account]:
    def account(stored: dict[str, Any]) -> Account:
        for key in ("offered", "queued", "booting"):
            stored[key] = [Glideins(**g | {"kind": tuple(g["kind"])}) for g in stored[key]]
        return Account(**stored)

    def build(stored: dict[str, Any]) -> dict[str, Account]:
        return {name: account(each) for name, each in stored["clients"].items()}

    return read_state(folder / "clients.json", build) or {}


def write_accounts(folder: Path, accounts: dict[str, Account]) -> None:
    write_state(folder / "clients.json", {"clients": {n: asdict(a) for n, a in accounts.items()}})
