"""Turn the stored lists into maps, and have the daemons and the queued jobs follow them."""

from dataclasses import asdict, dataclass, field
from hashlib import sha256
from importlib.metadata import version as package_version
from pathlib import Path

from poolgate.condor.host import Host, split_list
from poolgate.deploy import queue
from poolgate.deploy.roles import Role, host_for, installed_version
from poolgate.deploy.stops import read_stops
from poolgate.errors import PoolgateError
from poolgate.files import RESERVE, exists, keep_reserve, read_state, write_state
from poolgate.policy.schema import Policy
from poolgate.router.ce import build_ce_map
from poolgate.router.gateway import build_gateway_map, gateway_lists
from poolgate.router.schedd_map import allow_lists, build_schedd_map, group_lists
from poolgate.router.tags.store import read_learnt
from poolgate.site_lists.store import Store

_LEAST_RESERVE = 2**20


@dataclass
class Published:
    """STATE/maps/ROLE.json. `loaded` is set last, so that an interrupted run is taken up again."""

    inputs: str = ""
    version: str = ""
    size_and_mtime: list[int] = field(default_factory=list)
    loaded: str = ""
    accounts: list[str] = field(default_factory=list)  # every account that the CE has governed


def identity_lists(policy: Policy, role: Role) -> list[str]:
    """Without all of these, a ban could miss."""
    at_ce = policy.ce.accounts if role == "ce" and policy.ce else []
    return [*policy.identity.ban, *policy.identity.accounts, *at_ce]


def lists_used(policy: Policy, role: Role) -> list[str]:
    if role == "schedd":
        own = allow_lists(policy) + group_lists(policy)
    elif role == "ce" and policy.ce:
        own = policy.ce.allow + (policy.ce.priority.allow if policy.ce.priority else [])
    elif role == "gateway" and policy.gateway:
        own = gateway_lists(policy)
    else:
        return []
    return list(dict.fromkeys(identity_lists(policy, role) + own))


class Publisher:
    """Callers hold the lock."""

    def __init__(self, policy: Policy, store: Store, role: Role, host: Host) -> None:
        self._policy, self._store, self._role = policy, store, role
        self._host = host_for(role, host)
        self._map = policy.map_path(role)
        self._record = self._map.with_suffix(".json")

    def publish(self) -> bool:
        """Whether the daemons had to be told."""
        self.write_map()
        if self._read_record().loaded == self._wanted():
            return False
        try:
            self._host.reconfig()
            self.follow_in_queue()
        except PoolgateError as error:
            raise PoolgateError(
                f"{self._map} is up to date, but the {self._role} has not taken it up: {error}. "
                "The next refresh tries again."
            ) from None
        return True

    def is_taken_up(self) -> bool:
        """Whether the map is as it was written, and the daemons have been told of it."""
        record = self._read_record()
        is_intact = record.size_and_mtime == _size_and_mtime(self._map)
        return is_intact and record.loaded.partition(" ")[0] == record.version

    def write_map(self) -> None:
        policy, role = self._policy, self._role
        if role != "schedd" and not getattr(policy, role):
            raise PoolgateError(
                f"the policy has lost its `{role}` section; `uninstall --role {role}` first"
            )
        statuses = {name: self._store.status(name) for name in lists_used(policy, role)}
        if unread := [name for name in identity_lists(policy, role) if not statuses[name].digest]:
            raise PoolgateError(
                f"nothing is published for the {role} until {', '.join(unread)} has been read: "
                "without it, a banned person could be let in"
            )
        read = {name: status for name, status in statuses.items() if status.digest}
        expiry = self._expiry({n: s.expires(policy.all_lists[n]) for n, s in read.items()})
        setting = self._host_setting()
        super_users = split_list(self._host.knob("QUEUE_SUPER_USERS")) if role == "ce" else []
        digests = [status.digest for status in read.values()]
        stops = read_stops(policy) if role == "gateway" else []
        learnt = read_learnt(policy.state_dir) if role == "schedd" and policy.tagging else {}
        sources = (policy, digests, expiry, setting, super_users, stops, learnt)
        inputs = sha256(repr((package_version("poolgate"), *sources)).encode()).hexdigest()
        record = self._read_record()
        intact = record.size_and_mtime == _size_and_mtime(self._map)
        if record.inputs == inputs and intact:
            return
        listings = {name: self._store.listing(name) for name in read}
        if role == "schedd":
            file = build_schedd_map(policy, listings, expiry, setting, learnt)
        elif role == "gateway":
            file = build_gateway_map(policy, listings, expiry, setting, stops)
        else:
            file, record.accounts = build_ce_map(
                policy,
                listings,
                expiry,
                record.accounts,
                names_carry_fqans=bool(setting),
                super_users=super_users,
            )
        if file.version != record.version or not intact:
            file.write(self._map)
            record.loaded = ""
        record.inputs, record.version = inputs, file.version
        record.size_and_mtime = _size_and_mtime(self._map)
        self._write_record(record)

    def follow_in_queue(self) -> None:
        """After a reconfig."""
        record = self._read_record()
        if self._role == "schedd":
            queue.follow_map(self._policy, self._host, record.version)
        elif self._role == "gateway":
            queue.follow_gateway_map(self._policy, self._host, record.version)
        else:  # a schedd takes commands in turn, so once it answers, it has reloaded
            self._host.run("condor_reconfig", "-schedd")
            self._host.live_knob("UID_DOMAIN")
        record.loaded = self._wanted()
        self._write_record(record)
        self._keep_room_for_a_ban()

    def _keep_room_for_a_ban(self) -> None:
        """A full disk must not keep anyone in. Files are replaced one at a time."""
        state = self._policy.state_dir
        files = [*state.glob("lists/*.json"), *state.glob("maps/*.map")]
        largest = max((path.stat().st_size for path in files), default=0)
        keep_reserve(state / RESERVE, _LEAST_RESERVE + 2 * largest)

    def _wanted(self) -> str:
        return f"{self._read_record().version} {installed_version(self._role, self._host)}"

    def _expiry(self, own: dict[str, int]) -> dict[str, int]:
        """A list admits only while the lists that say who is who are current too."""
        bans = self._policy.identity.ban
        joining = [own[n] for n in identity_lists(self._policy, self._role) if n not in bans]
        return {name: min([until, *joining]) for name, until in own.items() if name not in bans}

    def _host_setting(self) -> str:
        """The one thing in HTCondor's config that the role's map depends on."""
        if self._role != "ce":
            return self._host.knob("UID_DOMAIN")
        return "fqans" if self._host.is_true("USE_VOMS_ATTRIBUTES") else ""

    def _read_record(self) -> Published:
        return read_state(self._record, lambda stored: Published(**stored)) or Published()

    def _write_record(self, record: Published) -> None:
        write_state(self._record, asdict(record))


def _size_and_mtime(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns] if exists(path) else [0, 0]
