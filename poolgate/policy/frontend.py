"""The `frontend` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from poolgate.policy import values
from poolgate.policy.backends import BackendSettings, read_backend
from poolgate.policy.network import Feedback, Link
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Name, Several

MAX_SUSPENSION = 7 * 86400
# An advertised attribute is also a knob of the pilot's config.
_RESERVED = (
    "start", "rank", "requirements", "name", "cpus", "memory", "disk", "gpus", "arch", "opsys",
    "log", "spool", "execute", "lock", "run", "master", "startd", "starter", "collector_host",
    "condor_host", "ccb_address", "daemon_list", "local_dir", "release_dir", "num_cpus", "preempt",
    "suspend", "kill",
)  # fmt: skip
_RESERVED_PREFIXES = ("poolgate", "sec_", "allow_", "deny_", "startd_", "starter_", "master_")
_RESERVED_GLIDEIN = ("cpus", "maxmemmbs", "gpus", "todie", "toretire", "user", "cmssite")


class CredentialFile(Section):
    """One of the two, in a file that `frontend.account` owns."""

    proxy: values.File | None = None
    """An X.509 proxy, with its key."""
    token: values.File | None = None
    """A SciToken."""

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if bool(self.proxy) == bool(self.token):
            raise ValueError("needs either `proxy` or `token`, the path of a file")
        return self


class PriorityPilots(Section):
    """See [Priority pilots](frontend.md#priority-pilots)."""

    credential: CredentialFile | None = None
    """For a CE; it must differ from the entry's own."""
    max_pilots: values.Limit
    """These come on top of the ordinary pilots."""
    groups: Several[values.Group] = []
    """Further local groups."""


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

    cpus: values.Positive = 1
    """Of each pilot."""
    memory: Annotated[values.Bytes, Field(ge=1024**2)] = 2 * 1024**3
    """Of each pilot."""
    gpus: values.Limit = 0
    """Of each pilot."""
    disk: values.Bytes = 20 * 1024**3
    """What the plan assumes of each pilot."""
    walltime: values.Seconds = 86400
    """Of each pilot."""
    max_pilots: values.Limit = 100
    """In any state."""
    max_waiting_pilots: values.Limit = 100
    """That have not joined yet."""
    expects: values.Attributes = {}
    """What the plan should assume of workers besides x86-64 Linux, such as `{HasSingularity:
    true}`."""
    default_job_time: values.Seconds | None = None
    """For jobs that state none; by default, half of `walltime`, up to `8h`. With less than this
    left, a pilot is [draining](pilots.md#phases)."""
    idle_timeout: values.Seconds = 600
    """A pilot leaves after this with no job."""
    max_short_jobs: values.Positive | None = None
    """A pilot closes when this many jobs of under a minute end within a minute; by default, twice
    `cpus`, and at least 20."""
    htcondor_dir: values.RemotePath | None = None
    """HTCondor's folder on the worker."""
    tarball: values.File | None = None
    """Or a file from `poolgate pilot tarball`. With neither, an entry's pilots use the worker's own
    HTCondor, and overflow's take that of the user's host along."""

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
    """See [Containers](hpc.md#containers)."""

    image: values.RemotePath
    """A SIF file or an unpacked image, on the worker."""
    holds: Literal["each-job", "pilot"] = "each-job"
    """What runs in the image."""
    binds: Several[Bind] = []
    """Each `/PATH`, or `/PATH:/INSIDE` with an optional `:ro`."""
    cvmfs: Several[values.Domain] = []
    """Repositories to show under `/cvmfs`."""
    cvmfs_dir: values.RemotePath = "/cvmfs"
    """Where the worker has them mounted."""
    apptainer: values.RemotePath | None = None
    """The program, if it is not on the worker's PATH."""


class Background(Section):
    """See [Background jobs](background.md)."""

    mode: BackgroundMode = "adaptive"
    """When the slot is open."""
    settle: values.Seconds = 60
    """How long `adaptive` takes to follow a change in the foreground's load."""


class EntrySpec(PilotSettings):
    """A place and a size that pilots can be sent to."""

    site: values.Site
    """The name that a job must ask for."""
    backend: Annotated[BackendSettings, PlainValidator(read_backend)]
    """What starts its pilots. Its `type` says which keys it takes."""
    credential: CredentialFile | None = None
    """For a CE."""
    priority: PriorityPilots | None = None
    """Pilots for the site's local groups."""
    shared: bool = False
    """One pilot serves several users, who must trust each other."""
    allow: Several[Name] = []
    """Only members of these lists."""
    vos: Several[values.Domain] = []
    """Only people with the group `/VO`."""
    require_site: bool = True
    """`false` also takes jobs that name no site."""
    start: values.Expression | None = None
    """A further clause of START."""
    attributes: dict[
        Annotated[values.Attribute, AfterValidator(_advertisable)], values.AttributeValue
    ] = {}
    """For pilots to advertise."""
    warm_up: values.Seconds = 60
    """Behind a CE and in a cloud, the wait between HTCondor's start and the first job."""
    queue_time: values.Seconds = 86400
    """The longest wait that you expect, to check `token_lifetime` against."""
    patience: values.Seconds = 1800
    """After this, a queued pilot's jobs may get a pilot elsewhere."""
    accepts: Literal["all", "cpu"] = "all"
    """`cpu` takes only jobs with that [tag](network.md#tags)."""
    link: Name | None = None
    """The limited link that its workers read through."""
    feedback: Feedback | None = None
    """Drain pilots that are badly used."""
    price: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Of one pilot for an hour, for [the cost of its speed](monitoring.md#cpu-speed)."""
    benchmark_after: values.SecondsOrNever = 300
    """When a pilot first measures its CPU."""
    container: Container | None = None
    """An image for its jobs."""
    background: Background | None = None
    """A second slot, for idle cores."""
    suspendable: Annotated[values.Seconds, Field(le=MAX_SUSPENSION)] | None = None
    """How long its jobs [wait for a suspended VM](borrowed.md#suspension), up to `7d`."""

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
    """One site name for many opportunistic entries; see [Umbrella
    sites](frontend.md#umbrella-sites)."""

    takes: Annotated[dict[values.Attribute, Kinds], Field(min_length=1)]
    """Job attributes. A job needs one of the values for each."""


class Frontend(Section):
    """See [Frontend](frontend.md)."""

    entries: dict[Name, EntrySpec] = {}
    """Where pilots can be sent."""
    umbrellas: dict[values.Site, Umbrella] = {}
    """Sites that take only some kinds of job."""
    links: dict[Name, Link] = {}
    """Network paths that entries share."""
    verdict_lifetime: values.Seconds = 300
    """How long a link's verdict holds; at least three times `interval`."""
    account: values.Account | None = None
    """Who submits pilots when the frontend runs as root."""
    collector: values.Collectors | None = None
    """As workers reach it, with any backups; by default, `COLLECTOR_HOST`."""
    schedds: Several[values.ScheddName] = []
    """Those whose jobs count; by default, all in the pool."""
    signing_key: Name = "POOL"
    """A key in `SEC_PASSWORD_DIRECTORY`, here and on the collector."""
    token_lifetime: values.Seconds = 14 * 86400
    """Of a pilot's token."""
    jobs: values.Expression | None = None
    """A constraint on the jobs that count."""
    match: values.Expression | None = None
    """A further test; `MY` is the job and `TARGET` the entry. Pilots do not enforce it."""
    max_pilots: values.Limit | None = None
    """Ordinary pilots, at all entries together."""
    max_pilots_per_site: dict[values.Site, values.Limit] = {}
    """The same, by site."""
    interval: values.Seconds = 60
    """Between cycles."""
    timeout: values.Seconds = 60
    """For each query or submission."""
    back_off: values.Seconds = 120
    """The first pause of a failing entry."""
    join_timeout: values.Seconds = 3600
    """How long a pilot may run with no slot in the collector."""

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
