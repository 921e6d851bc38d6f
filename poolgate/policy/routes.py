"""The two ends of a route: the `routes` and `ce` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from poolgate.condor.expressions import mentions
from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section
from poolgate.policy.values import ListNames, Name, Several

Credential = Literal["proxy", "scitoken", "idtoken"]
_RESERVED_ATTRIBUTES = ("owner", "user", "clusterid", "procid", "jobuniverse", "gridresource")


class Edits(Section):
    set: values.Attributes = {}
    """Attributes to set in the routed copy, such as `{MaxWallTimeMins: 1440}`."""
    set_expressions: dict[values.Attribute, values.Expression] = {}
    """The same with expressions, as in `{maxMemory: RequestCpus * 2000}`. One that uses its own
    attribute is evaluated once."""
    delete: Several[values.Attribute] = []
    """Attributes to take out of the copy."""

    @model_validator(mode="after")
    def _edits_are_allowed(self) -> Self:
        seen: set[str] = set()
        for key in ("set", "set_expressions", "delete"):
            for name in getattr(self, key):
                if name.lower() in _RESERVED_ATTRIBUTES or "poolgate" in name.lower():
                    raise KeyProblemError("HTCondor or poolgate sets this attribute", key, name)
                if name.lower() in seen:
                    raise KeyProblemError("is edited twice (names ignore case)", key, name)
                seen.add(name.lower())
        return self


class Route(Edits):
    """See [Routes](routing.md)."""

    site: values.Site
    """The name that a job must ask for."""
    allow: ListNames
    """Lists; being on one is enough."""
    ce: values.Address | None = None
    """The CE that is its [destination](routing.md#destinations-and-credentials)."""
    schedd: values.ScheddName | None = None
    """The CE's schedd, if it is not named after its host; a schedd in `pool`; or `local`."""
    pool: values.Address | None = None
    """The collector of `schedd`."""
    credentials: Several[Credential] | None = None
    """The job needs one of these; `idtoken` lifts the test. For a CE, `[proxy, scitoken]` by
    default."""
    requirements: values.Expression | None = None
    """A further test of the job. It cannot use knobs or `TARGET`."""
    max_jobs: values.Limit = 1000
    """Its copies in any state."""
    max_idle_jobs: values.Limit = 200
    """Its copies that are not running."""
    enabled: bool = True
    """Whether it takes new jobs."""

    @property
    def grid_resource(self) -> str | None:
        """Where Condor-C takes the job; None if it stays in this schedd."""
        if self.ce:
            return f"condor {self.schedd or self.ce.rpartition(':')[0]} {self.ce}"
        return f"condor {self.schedd} {self.pool}" if self.pool else None

    @property
    def usable_credentials(self) -> list[Credential]:
        if self.credentials is None:
            return ["proxy", "scitoken"] if self.ce else []
        return self.credentials

    @model_validator(mode="after")
    def _can_route(self) -> Self:
        if self.requirements and mentions(self.requirements, "TARGET"):
            raise KeyProblemError("sees only the job itself; remove TARGET.", "requirements")
        if not self.ce and not self.schedd:
            raise ValueError("has no destination; add `ce: HOST:PORT`, or `schedd`")
        if self.pool and (self.ce or self.schedd == "local"):
            raise KeyProblemError("goes with the name of another schedd only; remove it", "pool")
        if not self.ce and not self.pool and self.schedd != "local":
            raise KeyProblemError(
                "needs `pool: HOST:PORT`, its collector; `schedd: local` is this schedd", "schedd"
            )
        return self


class CePriority(Section):
    """The CE's side of [priority pilots](frontend.md#priority-pilots)."""

    allow: ListNames
    """Lists of their credentials."""
    fqan: values.Group | None = None
    """What their proxy's first FQAN must be."""
    account: values.Account
    """The account that they run in, and nobody else."""
    accounting_group: values.Account
    """The group that they get, and nobody else."""


class ComputeElement(Edits):
    """See [The CE](routing.md#the-ce). It needs `accounts`, `shared_account` or both."""

    allow: ListNames
    """Lists of those who may submit."""
    accounts: Several[Name] = []
    """Lists that give each person's account on the CE; the first on a line is used."""
    shared_account: values.Account | None = None
    """The account of members who have none."""
    refused_account: values.Account = "nobody"
    """An existing account that is never admitted."""
    priority: CePriority | None = None
    """An account and a group for priority pilots."""
    exclusive: bool = False
    """Refuse everyone else."""
    credentials: Annotated[Several[Credential], Field(min_length=1)] = ["proxy", "scitoken"]
    """What the CE accepts; `idtoken` rules out `shared_account`."""
    batch: Literal["condor", "slurm", "pbs", "lsf", "sge"] = "condor"
    """The batch system behind the CE."""

    @model_validator(mode="after")
    def _has_accounts(self) -> Self:
        if not self.accounts and not self.shared_account:
            raise ValueError(
                "names no accounts; add `accounts: [LIST]`, a grid-mapfile with an account for "
                "each person, or `shared_account: NAME`"
            )
        if self.priority and self.priority.account in (self.shared_account, self.refused_account):
            raise KeyProblemError("must be for priority pilots alone", "priority", "account")
        if self.shared_account == self.refused_account:
            raise KeyProblemError("is also refused_account; name another", "shared_account")
        if "idtoken" in self.credentials and self.shared_account:
            raise KeyProblemError(
                "an IDTOKEN names only an account, so with shared_account nobody could be "
                "taken off the list; give each person an account",
                "credentials",
            )
        return self
