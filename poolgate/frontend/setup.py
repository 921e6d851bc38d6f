"""What a frontend works with: the policy, the pool, its account and its memory."""

import os
import pwd
from dataclasses import replace

from poolgate.condor.expressions import load_maps
from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError
from poolgate.files import exists
from poolgate.frontend.backends import backend_for
from poolgate.frontend.backends.interface import Backend, Context
from poolgate.frontend.credentials import mint_token
from poolgate.frontend.demand import Identifier, Submitters
from poolgate.frontend.lanes import PRIORITY_SUFFIX, Lane, lanes_of
from poolgate.frontend.memory import LaneMemory, Memory
from poolgate.frontend.pool import Pool, pool_address
from poolgate.memo import Memo
from poolgate.policy.backends import CloudSettings, LocalSettings, SlurmSettings, stored_backend
from poolgate.policy.lists import SITECONF_LIST
from poolgate.policy.schema import Policy
from poolgate.router import identity
from poolgate.site_lists.store import Store


def collector_of(policy: Policy, host: Host) -> str:
    named = policy.frontend.collector if policy.frontend else None
    return pool_address(host, named, "frontend.collector")


class Setup:
    gives_verdicts = True

    def __init__(self, policy: Policy, host: Host) -> None:
        if not policy.frontend or not policy.frontend.entries:
            raise UsageError("the policy has no frontend.entries; see `poolgate init --dry-run`")
        self.policy, self.frontend = policy, policy.frontend
        self.check_host()
        self.folder = policy.state_dir / "frontend"
        self.host = replace(host, timeout=self.frontend.timeout)
        self.pool = Pool(self.host, collector_of(policy, host))
        self.memory = Memory.read(self.folder)
        self.submitter = replace(self.host, account=self._account())

    def check_host(self) -> None:
        if not exists(self.policy.map_path("schedd")):
            raise PoolgateError(
                "the frontend tells users apart by the schedd's map: "
                "run `poolgate install --role schedd` on this host"
            )

    def submitters(self) -> Identifier:
        load_maps({identity.MAP: self.policy.map_path("schedd")})
        return Submitters(self.policy)

    def schedds(self) -> dict[str, list[str]]:
        return self.pool.reach(self.frontend.schedds)

    def token_for(self, submitter: str | None) -> str:
        return mint_token(self.host, self.frontend, submitter)

    def lanes(self) -> list[Lane]:
        has_siteconf = SITECONF_LIST in self.policy.all_lists
        store = Store(self.policy.state_dir)
        return lanes_of(
            self.policy, store.listing(SITECONF_LIST).site_groups if has_siteconf else {}
        )

    def memory_of(self, lane: Lane) -> LaneMemory:
        memory = self.memory.of(lane.name, lane.entry.backend.written)
        memory.site, memory.link = lane.entry.site, lane.entry.link
        return memory

    def backend(self, memory: LaneMemory, memo: Memo | None = None) -> Backend:
        entry = self.frontend.entries.get(memory.lane.removesuffix(PRIORITY_SUFFIX))
        is_current = entry and entry.backend.written == memory.backend
        settings = entry.backend if entry and is_current else stored_backend(memory.backend)
        folder = self.folder / "backends" / memory.lane
        host = self.submitter
        if isinstance(settings, SlurmSettings) and settings.account and os.geteuid() == 0:
            host = replace(host, account=_look_up(settings.account))
        context = Context(self.memory.tag, memory.lane, host, folder, memo or Memo())
        return backend_for(settings, context)

    def _account(self) -> pwd.struct_passwd | None:
        """Who submits pilots, if not we ourselves. HTCondor takes no job from root."""
        is_root, named = os.geteuid() == 0, self.frontend.account
        for name, entry in self.frontend.entries.items():
            backend = entry.backend
            own_account = isinstance(backend, SlurmSettings) and backend.account
            if isinstance(backend, LocalSettings) or (
                isinstance(backend, SlurmSettings) and not (backend.ssh or entry.container)
            ):
                self._check_local(name, backend.account, entry.shared)
            elif is_root and not (named or isinstance(backend, CloudSettings) or own_account):
                raise UsageError("set frontend.account: root cannot submit pilots itself")
        return _look_up(named) if is_root and named else None

    def _check_local(self, name: str, account: str | None, shared: bool) -> None:
        """Payloads can read whatever the pilot's account can."""
        key = f"frontend.entries.{name}.backend"
        if os.geteuid() == 0:
            if not account or account == self.frontend.account or _look_up(account).pw_uid == 0:
                raise UsageError(f"{key} needs an `account` of its own to run pilots in")
        elif not shared or (account and _look_up(account).pw_uid != os.geteuid()):
            raise UsageError(
                f"{key}: without root, pilots run as you, and jobs can read your files and keys; "
                "if you trust the users, set `shared: true` and no `account`"
            )


def _look_up(account: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(account)
    except KeyError:
        raise UsageError(f"this host has no account {account}; create it") from None
