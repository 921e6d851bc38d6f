"""What the sources share during one look."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.deploy.roles import DROP_INS, Role, host_for, version_knob
from poolgate.errors import PoolgateError
from poolgate.frontend.pool import Pool, pool_address
from poolgate.memo import Memo
from poolgate.monitor.report import Report
from poolgate.policy.schema import Policy


@dataclass
class Look:
    policy: Policy
    policy_path: Path
    host: Host
    report: Report
    for_events: bool = False
    slot_lines: list[str] | None = None  # see slots.rows()
    _memo: Memo = field(default_factory=Memo)

    @property
    def pool(self) -> Pool:
        section = self.policy.frontend or self.policy.pyglidein
        named = section.collector if section else None
        return self._memo.get(
            "pool", lambda: Pool(self.host, pool_address(self.host, named, "frontend.collector"))
        )

    @property
    def knows_the_pool(self) -> bool:
        """A CE or a worker may share the policy, and belong to another pool."""
        policy = self.policy
        is_named = policy.frontend and policy.frontend.collector
        is_in_it = self.is_installed("schedd") or self.is_installed("central-manager")
        return bool(is_named or is_in_it or policy.pyglidein or policy.monitor.events)

    def config(self, role: Role) -> dict[str, str]:
        """The knobs that concern us, as the role's config files have them."""
        host = host_for(role, self.host)
        pattern = "^(POOLGATE_.*_VERSION|DAEMON_LIST|LOCAL_CONFIG_DIR|SCHEDD_NAME|FULL_HOSTNAME)$"
        return self._memo.get(("files", host == self.host), lambda: host.knobs(pattern))

    def own_schedd(self) -> str:
        """Its name in the collector."""
        knobs = self.config("schedd")
        name, machine = knobs.get("SCHEDD_NAME", ""), knobs.get("FULL_HOSTNAME", "")
        return name if "@" in name or name == machine else f"{name}@{machine}".lstrip("@")

    def daemons(self, role: Role) -> list[str]:
        return split_list(self.config(role).get("DAEMON_LIST", "").upper())

    def is_installed(self, role: Role) -> bool:
        return any(version_knob(part) in self.config(role) for part in DROP_INS[role])

    def live_knobs(self, role: Role, schedd: str | None = None) -> dict[str, str] | None:
        """A running schedd's: the role's own, or a named one."""
        host = host_for(role, self.host)
        name = f"schedd {schedd}" if schedd else "schedd" if host == self.host else "CE"

        def read() -> dict[str, str]:
            options = self.pool.reach([schedd])[schedd] if schedd else []
            return host.live_knobs("POOLGATE_", *options)

        return self.ask(name, read, key=("live", name))

    def ask[T](self, daemon: str, query: Callable[[], T], key: object = None) -> T | None:
        """None if the daemon does not answer, which is noted once."""
        try:
            found = self._memo.get(key or object(), query)
        except PoolgateError as error:
            self.report.daemons[daemon] = False
            cause = f"does not answer: {str(error)[:300]}"
            self._memo.get(daemon, lambda: self.report.note("critical", "daemons", daemon, cause))
            return None
        self.report.daemons.setdefault(daemon, True)
        return found
