"""The schema of poolgate.yaml. `make docs` turns its docstrings into docs/policy.md."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import model_validator

from poolgate.errors import UsageError
from poolgate.policy import values
from poolgate.policy.frontend import EntrySpec, Frontend
from poolgate.policy.gateway import Flock, Gateway, Institution
from poolgate.policy.lists import GROUPED_FORMATS, SITECONF_LIST, ListSpec, LocalGroups
from poolgate.policy.monitor import Monitor
from poolgate.policy.names import knob_name
from poolgate.policy.network import Tags
from poolgate.policy.overflow import Overflow, Pyglidein
from poolgate.policy.routes import ComputeElement, Credential, Route
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Name, Several

JOINING_FORMATS = ("grid-mapfile", "iam-scim", "voms-admin", "cric")


class TrustedService(Section):
    """An account that [submits for others](identity.md#a-service-that-submits-for-others)."""

    user: values.User
    """The service's `account@domain`."""
    dn_attribute: values.Attribute = "CRAB_UserDN"
    """The job attribute in which it states the person's DN."""


class Identity(Section):
    """Whose a job is; see [Identity](identity.md)."""

    accounts: Several[Name] = []
    """Lists that join accounts to DNs and tokens."""
    personal_accounts: Several[values.Account] = []
    """Accounts whose several DNs are one person."""
    all_accounts_personal: bool = False
    """The same for every account."""
    trusted_services: list[TrustedService] = []
    """Services that submit for others."""
    ban: Several[Name] = []
    """Lists of banned people."""

    def is_personal(self, account: str) -> bool:
        return self.all_accounts_personal or account.partition("@")[0] in self.personal_accounts


class Policy(Section):
    state_dir: values.File = Path("/var/lib/poolgate")
    """Stored lists, maps and the change log. All users must be able to read it."""
    lists: dict[Name, ListSpec] = {}
    """Lists of people."""
    identity: Identity = Identity()
    """Joins, bans and trusted services."""
    routes: dict[Name, Route] = {}
    """Where members' jobs are sent."""
    ce: ComputeElement | None = None
    """Who may submit to this CE."""
    local_groups: LocalGroups | None = None
    """The groups that are stamped on jobs."""
    frontend: Frontend | None = None
    """Pilots for waiting jobs."""
    tags: Tags | None = None
    """Telling CPU jobs from I/O jobs."""
    overflow: Overflow | None = None
    """Users' defaults for `poolgate overflow`."""
    gateway: Gateway | None = None
    """Who may send pilots to this schedd, and how many."""
    flocking: dict[Name, Flock] = {}
    """Pools that only some users may flock to."""
    pyglidein: Pyglidein | None = None
    """The clients that `poolgate serve` answers."""
    monitor: Monitor = Monitor()
    """Status, the page and events."""
    walltime_attribute: values.Attribute = "MaxWallTimeMins"
    """The job attribute with its run time in minutes."""
    sites_attribute: values.Attribute = "DESIRED_Sites"
    """The job attribute that names sites."""
    low_latency: bool = False
    """[Shorter timers](routing.md#low-latency)."""

    @cached_property
    def all_lists(self) -> dict[str, ListSpec]:
        return self.lists | (self.local_groups.siteconf_list() if self.local_groups else {})

    @property
    def entries(self) -> dict[str, EntrySpec]:
        return self.frontend.entries if self.frontend else {}

    @property
    def has_pilots(self) -> bool:
        """Whether poolgate's pilots join this pool."""
        return bool(self.frontend or self.overflow)

    @property
    def tagging(self) -> Tags | None:
        """Entries that go by tags bring the defaults."""
        is_needed = any(entry.link or entry.accepts == "cpu" for entry in self.entries.values())
        return self.tags or (Tags() if is_needed else None)

    @property
    def institutions(self) -> dict[str, Institution]:
        return self.gateway.institutions if self.gateway else {}

    @property
    def groups_attribute(self) -> str:
        return (self.local_groups or LocalGroups()).attribute

    @property
    def credentials_sent(self) -> set[Credential]:
        """The kinds that this schedd's routed jobs and pilots show to a CE."""
        kinds = {kind for route in self.routes.values() for kind in route.usable_credentials}
        for entry in self.entries.values():
            files = (entry.credential, entry.priority.credential if entry.priority else None)
            kinds.update("proxy" if file.proxy else "scitoken" for file in files if file)
        return kinds

    def entry(self, name: str) -> EntrySpec:
        if name not in self.entries:
            raise UsageError(f"the policy has no entry {name!r}; {suggest(name, self.entries)}")
        return self.entries[name]

    def flock(self, name: str) -> Flock:
        if name not in self.flocking:
            raise UsageError(f"`flocking` has no pool {name!r}; {suggest(name, self.flocking)}")
        return self.flocking[name]

    def map_path(self, role: str) -> Path:
        return self.state_dir / "maps" / f"{role}.map"

    def allow_keys(self) -> Iterator[tuple[tuple[str, ...], list[str]]]:
        """Each key that admits a schedd's jobs by list, and its lists."""
        for name, route in self.routes.items():
            yield ("routes", name, "allow"), route.allow
        for name, entry in self.entries.items():
            yield ("frontend", "entries", name, "allow"), entry.allow
        for name, flock in self.flocking.items():
            yield ("flocking", name, "allow"), flock.allow

    def _gateway_keys(self) -> Iterator[tuple[tuple[str, ...], list[str]]]:
        for name, institution in self.institutions.items():
            yield ("gateway", "institutions", name, "allow"), institution.allow

    def _references(self) -> Iterator[tuple[tuple[str, ...], list[str], tuple[str, ...]]]:
        """Each key that names lists, the names, and the formats that it needs."""
        yield ("identity", "accounts"), self.identity.accounts, JOINING_FORMATS
        yield ("identity", "ban"), self.identity.ban, ()
        for key, names in (*self.allow_keys(), *self._gateway_keys()):
            yield key, names, ()
        if self.ce and self.ce.priority:
            yield ("ce", "priority", "allow"), self.ce.priority.allow, ()
        if self.ce:
            yield ("ce", "allow"), self.ce.allow, ()
            yield ("ce", "accounts"), self.ce.accounts, JOINING_FORMATS
        if self.local_groups:
            yield ("local_groups", "lists"), self.local_groups.lists, GROUPED_FORMATS

    @model_validator(mode="after")
    def _lists_fit_their_use(self) -> Self:
        _refuse_look_alikes(self.lists, "lists")
        _refuse_look_alikes(self.routes, "routes")
        _refuse_look_alikes(self.institutions, "gateway", "institutions")
        if self.local_groups and self.local_groups.siteconf and SITECONF_LIST in self.lists:
            raise KeyProblemError("local_groups uses this name; rename it", "lists", SITECONF_LIST)
        for key, names, formats in self._references():
            for name in names:
                if name not in self.lists:
                    raise KeyProblemError(f"no list {name!r}; {suggest(name, self.lists)}", *key)
                if formats and self.lists[name].format not in formats:
                    needed = ", ".join(formats)
                    raise KeyProblemError(f"{name!r} needs one of these formats: {needed}", *key)
                if name in self.identity.ban and key != ("identity", "ban"):
                    raise KeyProblemError(f"{name!r} is a ban list; remove it here", *key)
        return self

    @model_validator(mode="after")
    def _dns_can_be_proved(self) -> Self:
        if self.identity.accounts or self.identity.trusted_services:
            return self
        for key, names in (*self.allow_keys(), *self._gateway_keys()):
            for spec in (self.lists[allowed] for allowed in names):
                if not (spec.domain or spec.issuer or spec.format == "tokens"):
                    raise KeyProblemError(
                        "allows by DN, but nothing proves a job's DN (the schedd does not verify "
                        "proxies). There are two ways: `identity.accounts`, a list such as a "
                        "grid-mapfile that joins accounts to DNs; or `identity.trusted_services`, "
                        "for a service like CRAB that submits for others and states their DN. "
                        "A list of usernames needs only its `domain`, one of tokens "
                        "`format: tokens`",
                        *key,
                    )
        return self

    @model_validator(mode="after")
    def _groups_can_be_proved(self) -> Self:
        for name, entry in {} if self.local_groups else self.entries.items():
            for key in ("priority", "vos"):
                if getattr(entry, key):
                    problem = "goes by a job's groups, which only `local_groups` proves; add that"
                    raise KeyProblemError(problem, "frontend", "entries", name, key)
        return self


def _refuse_look_alikes(names: Iterable[str], *section: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(knob_name(name).lower(), name)) != name:
            raise KeyProblemError(
                f"is the same as {other!r} to HTCondor; rename it", *section, name
            )
