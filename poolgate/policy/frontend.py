"""The `frontend` section."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    model_validator,
)

from poolgate.policy import values
from poolgate.policy.backends import BackendSettings, read_backend
from poolgate.policy.network import Feedback, Link
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Name, Several

MAX_SUSPENSION = 7 * 86400
# An advertised attribute is also a knob of the pilot's config.
_RESERVED = (
    "start",
    "rank",
    "requirements",
    "name",
    "cpus",
    "memory",
    "disk",
    "gpus",
    "arch",
    "opsys",
    "log",
    "spool",
    "execute",
    "lock",
    "run",
    "master",
    "startd",
    "starter",
    "collector_host",
    "condor_host",
    "ccb_address",
    "daemon_list",
    "local_dir",
    "release_dir",
    "num_cpus",
    "preempt",
    "suspend",
    "kill",
)
_RESERVED_PREFIXES = ("poolgate", "sec_", "allow_", "deny_", "startd_", "starter_", "master_")
_RESERVED_GLIDEIN = ("cpus", "maxmemmbs", "gpus", "todie", "toretire", "user", "cmssite")


class CredentialFile(Section):
    proxy: values.File | None = None
    token: values.File | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if bool(self.proxy) == bool(self.token):
            raise ValueError("needs either `proxy` or `token`, the path of a file")
        return self


class PriorityPilots(Section):
    credential: CredentialFile | None = None
    max_pilots: values.Limit
    groups: Several[values.Group] = []


def _advertisable(name: str) -> str:
    lowered = name.lower()
    is_ours = (
        lowered.startswith("glidein_") and lowered.removeprefix("glidein_") in _RESERVED_GLIDEIN
    )
    if lowered in _RESERVED or is_ours or lowered.startswith(_RESERVED_PREFIXES):
        raise ValueError("the pilot sets this attribute; to tell the plan its value, use `expects`")
    return name


class PilotSettings(Section):
    """What pilots are like, wherever they go."""

    cpus: Annotated[values.Limit, Field(ge=1)] = 1
    memory: Annotated[values.Bytes, Field(ge=1024**2)] = 2 * 1024**3
    gpus: values.Limit = 0
    disk: values.Bytes = 20 * 1024**3
    walltime: values.Seconds = 86400
    max_pilots: values.Limit = 100
    max_waiting_pilots: values.Limit = 100
    expects: dict[values.Attribute, values.AttributeValue] = {}
    default_job_time: values.Seconds | None = None
    idle_timeout: values.Seconds = 600
    max_short_jobs: Annotated[values.Limit, Field(ge=1)] | None = None
    htcondor_dir: values.RemotePath | None = None
    tarball: values.File | None = None

    @model_validator(mode="after")
    def _can_run_jobs(self) -> Self:
        if self.default_job_time and self.default_job_time >= self.walltime:
            raise KeyProblemError("must be under `walltime`, or no job fits", "default_job_time")
        if self.tarball and self.htcondor_dir:
            raise KeyProblemError("cannot go with `htcondor_dir`; keep one", "tarball")
        return self


Bind = Annotated[
    str,
    values.matching(
        r"/[\w./+-]*(:/[\w./+-]*(:r[ow])?)?", "/PATH, /PATH:/INSIDE or /PATH:/INSIDE:ro"
    ),
]
BackgroundMode = Literal["off", "always", "drain", "adaptive"]


class Container(Section):
    image: values.RemotePath
    holds: Literal["each-job", "pilot"] = "each-job"
    binds: Several[Bind] = []
    cvmfs: Several[values.Domain] = []
    cvmfs_dir: values.RemotePath = "/cvmfs"
    apptainer: values.RemotePath | None = None


class Background(Section):
    mode: BackgroundMode = "adaptive"
    settle: values.Seconds = 60


class EntrySpec(PilotSettings):
    site: values.Site
    backend: Annotated[BackendSettings, PlainValidator(read_backend)]
    credential: CredentialFile | None = None
    priority: PriorityPilots | None = None
    shared: bool = False
    allow: Several[Name] = []
    vos: Several[values.Domain] = []
    require_site: bool = True
    start: values.Expression | None = None
    attributes: dict[
        Annotated[values.Attribute, AfterValidator(_advertisable)], values.AttributeValue
    ] = {}
    warm_up: values.Seconds = 60
    queue_time: values.Seconds = 86400
    patience: values.Seconds = 1800
    accepts: Literal["all", "cpu"] = "all"
    link: Name | None = None
    feedback: Feedback | None = None
    price: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    benchmark_after: values.SecondsOrNever = 300
    container: Container | None = None
    background: Background | None = None
    suspendable: Annotated[values.Seconds, Field(le=MAX_SUSPENSION)] | None = None

    @property
    def longest_life(self) -> int:
        return self.walltime + (self.suspendable or 0)

    @property
    def is_blind(self) -> bool:
        """Whether its pilots are sent with no look at the queue."""
        return bool(self.feedback and not self.feedback.sees_the_queue)

    @model_validator(mode="after")
    def _knows_whom_it_serves(self) -> Self:
        if self.is_blind and (not self.shared or self.allow or self.vos or self.priority):
            raise KeyProblemError(
                "sees no queue, so its pilots must serve anyone: set `shared: true`, and no "
                "`allow`, `vos` or `priority`",
                "feedback",
                "mode",
            )
        return self

    @model_validator(mode="after")
    def _suits_its_backend(self) -> Self:
        if self.backend.type == "cloud" and self.tarball:
            raise KeyProblemError("cannot reach a VM; put HTCondor in its image", "tarball")
        if self.backend.type == "slurm" and not (self.container or self.shared):
            raise KeyProblemError(
                "runs all pilots in one account, where jobs could read other users' tokens: give "
                "the entry a `container`, or set `shared: true` if its users trust each other",
                "backend",
            )
        return self

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if self.priority and not self.priority.credential and self.backend.type == "ce":
            raise KeyProblemError("needs a `credential` of its own for the CE", "priority")
        if (
            self.priority
            and self.priority.credential
            and self.priority.credential == self.credential
        ):
            raise KeyProblemError("must differ from the entry's own", "priority", "credential")
        return self


Kinds = Annotated[Several[values.AttributeValue], Field(min_length=1)]


class Umbrella(Section):
    """One site name for many opportunistic entries."""

    takes: Annotated[dict[values.Attribute, Kinds], Field(min_length=1)]


class Frontend(Section):
    entries: dict[Name, EntrySpec] = {}
    umbrellas: dict[values.Site, Umbrella] = {}
    links: dict[Name, Link] = {}
    verdict_lifetime: values.Seconds = 300
    account: values.Account | None = None
    collector: values.Collectors | None = None
    schedds: Several[values.ScheddName] = []
    signing_key: Name = "POOL"
    token_lifetime: values.Seconds = 14 * 86400
    jobs: values.Expression | None = None
    match: values.Expression | None = None
    max_pilots: values.Limit | None = None
    max_pilots_per_site: dict[values.Site, values.Limit] = {}
    interval: values.Seconds = 60
    timeout: values.Seconds = 60
    back_off: values.Seconds = 120
    join_timeout: values.Seconds = 3600

    @model_validator(mode="after")
    def _links_exist(self) -> Self:
        for name, entry in self.entries.items():
            if entry.link and entry.link not in self.links:
                problem = f"`links` has no {entry.link!r}; {suggest(entry.link, self.links)}"
                raise KeyProblemError(problem, "entries", name, "link")
        if self.links and self.verdict_lifetime < 3 * self.interval:
            raise KeyProblemError("must be at least three times `interval`", "verdict_lifetime")
        return self

    @model_validator(mode="after")
    def _sites_exist(self) -> Self:
        sites = {entry.site for entry in self.entries.values()}
        for key in ("max_pilots_per_site", "umbrellas"):
            for site in getattr(self, key).keys() - sites:
                problem = f"no entry has this site; {suggest(site, sorted(sites))}"
                raise KeyProblemError(problem, key, site)
        return self
