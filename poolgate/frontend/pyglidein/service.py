"""pyglidein's two methods, on the live pool."""

import hmac
import logging
import threading
import time
from collections import defaultdict
from dataclasses import replace

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError
from poolgate.frontend.demand import asked_of_jobs, read_schedds
from poolgate.frontend.pool import Pool, pool_address
from poolgate.frontend.pyglidein.ledger import Account, Kind, Report, read_accounts, write_accounts
from poolgate.frontend.pyglidein.offers import Dealer
from poolgate.frontend.snapshot import Shape, Slot
from poolgate.policy.schema import Policy
from poolgate.policy.secrets import read_secret

log = logging.getLogger(__name__)

QUERY_SECONDS = 15  # the client gives up after 60
# Given no row, a client does not count its glideins. This one is too large for it to submit.
_NO_GLIDEIN: Kind = (10**6, 10**9, 0, 10**9)
_Seen = tuple[list[Shape], list[Slot]]


class Service:
    def __init__(self, policy: Policy, host: Host) -> None:
        assert policy.pyglidein
        self.folder = policy.state_dir / "pyglidein"
        self._settings = settings = policy.pyglidein
        self._secrets = {
            name: read_secret(f"pyglidein.clients.{name}.secret_file", client.secret_file)
            for name, client in settings.clients.items()
        }
        if len(set(self._secrets.values())) < len(self._secrets):
            raise UsageError("pyglidein.clients: two have the same secret; give each its own")
        host = replace(host, timeout=QUERY_SECONDS)
        self._pool = Pool(host, pool_address(host, settings.collector, "pyglidein.collector"))
        self._accounts = defaultdict(Account, read_accounts(self.folder))
        self._dealer = Dealer(settings.clients, self._accounts, policy.sites_attribute)
        self._lock = threading.Lock()
        self._seen: _Seen | str = [], []  # or why the pool was not seen
        self._seen_until = 0.0

    def client_with(self, secret: str) -> str | None:
        given = secret.encode()
        return next((n for n, s in self._secrets.items() if hmac.compare_digest(s, given)), None)

    def get_state(self, name: str) -> list[dict[str, int | None]]:
        with self._lock:
            shapes, slots = self._look()
            offer = self._dealer.offer(name, shapes, slots, time.time())
            write_accounts(self.folder, self._accounts)
            rows = [_row(k, g.count) for k, g in zip(offer.asked_as, offer.glideins, strict=True)]
            log.info(
                "%s: offered %d glidein(s); %d idle job(s) do not match it",
                name,
                sum(each.count for each in offer.glideins),
                offer.unmatched,
            )
            return rows or [_row(_NO_GLIDEIN, 0)] * bool(self._accounts[name].queued)

    def monitoring(self, name: str, report: Report) -> None:
        with self._lock:
            self._accounts[name].settle(report, time.time())
            write_accounts(self.folder, self._accounts)

    def _look(self) -> _Seen:
        """A failure stands for an interval too, or each client in turn would wait out a hang."""
        if time.monotonic() >= self._seen_until:
            try:
                self._seen = self._read_pool()
            except PoolgateError as error:
                self._seen = str(error)
            self._seen_until = time.monotonic() + self._settings.interval
        if isinstance(self._seen, str):
            raise PoolgateError(self._seen)
        return self._seen

    def _read_pool(self) -> _Seen:
        pool, settings = self._pool, self._settings
        slots = pool.free_slots()
        # By `user`, one person's costly expressions bar nobody else's jobs.
        names = {"user", self._dealer.sites_attribute.lower()} | asked_of_jobs(
            s.attrs for s in slots
        )
        schedds = pool.reach(settings.schedds)
        return read_schedds(pool.host, schedds, settings.jobs or "true", names)[0], slots


def _row(kind: Kind, count: int) -> dict[str, int | None]:
    cpus, memory, gpus, disk = kind
    return {"cpus": cpus, "memory": memory, "disk": disk, "gpus": gpus, "os": None, "count": count}
