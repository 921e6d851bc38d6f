"""The settings of each kind of backend."""

from typing import Annotated, Any, Literal, Self
lazy from importlib.metadata import entry_points

from pydantic import PrivateAttr, ValidationInfo, model_validator

from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section, suggest
from poolgate.policy.values import Several

BACKEND_ENTRY_POINTS = "poolgate.backends"


class BackendSettings(Section):
    """Each kind of backend extends this."""

    type: str
    _written: dict[str, Any] = PrivateAttr()

    @property
    def written(self) -> dict[str, Any]:
        """As in the policy, with its folder: enough for stored_backend() to make these again."""
        return self._written


class CeSettings(BackendSettings):
    """Pilots are Condor-C jobs in this host's schedd."""

    ce: values.Address
    """The CE."""
    schedd: values.ScheddName | None = None
    """Its schedd, if that is not named after its host."""
    set: values.Attributes = {}
    """Attributes for the pilot's job."""


class ScheddSettings(BackendSettings):
    """Pilots are vanilla jobs in a schedd."""

    schedd: values.ScheddName | None = None
    """By default, this host's."""
    pool: values.Address | None = None
    """Its collector."""
    user: values.User | None = None
    """Our `account@domain` there, which keeps others' jobs from passing as our pilots."""
    set: values.Attributes = {}
    """Attributes for the pilot's job."""

    @model_validator(mode="after")
    def _pool_has_a_schedd(self) -> Self:
        if self.pool and not self.schedd:
            raise KeyProblemError("needs `schedd`, the name of a schedd in it", "pool")
        return self


class LocalSettings(BackendSettings):
    """Pilots are processes on this host."""

    account: values.Account | None = None
    """Who runs them; not the frontend's account."""


# The frontend sets these, and counts on them.
_OUR_OPTIONS = (
    "array", "chdir", "clusters", "comment", "error", "job-name", "output", "requeue", "test-only",
    "wait", "wrap",
)  # fmt: skip
SlurmName = Annotated[str, values.matching(r"\w[\w.,-]*", "a name of Slurm's")]
SlurmOption = Annotated[
    str, values.matching(r"--[a-z][a-z-]*(=[ -~]+)?", "a long option, such as --qos=normal")
]
SshHost = Annotated[str, values.matching(r"\w[\w.@-]*", "HOST or USER@HOST")]
CloudId = Annotated[str, values.matching(r"\w[\w.:-]*", "an id of the cloud's")]
CloudUrl = Annotated[
    str,
    values.matching(
        r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost))(:\d{1,4}|:[1-6]\d{4})?(/[\w./-]*)?",
        "an https:// URL",
    ),
]


class SlurmSettings(BackendSettings):
    """Pilots are tasks of job arrays; see [Slurm](hpc.md#slurm)."""

    partition: SlurmName | None = None
    """By default, Slurm's."""
    options: Several[SlurmOption] = []
    """Further long options of `sbatch`, such as `--account=hep`."""
    ssh: SshHost | None = None
    """`HOST` or `USER@HOST`, if Slurm is not here. Keys, ports and known hosts come from the
    account's `~/.ssh`."""
    account: values.Account | None = None
    """Who runs `sbatch` or `ssh` on this host; by default, `frontend.account`."""
    folder: values.RemotePath | None = None
    """For pilots' files; by default, `~/.poolgate/pilots`. Workers must see it under the same
    path."""
    environment: dict[values.Attribute, str] = {}
    """For Slurm's commands and the pilots, which get only `HOME`, `PATH` and `SLURM_CONF`
    besides."""
    setup: Several[str] = []
    """Lines of bash that run on the worker first, such as `source /etc/profile`."""

    @model_validator(mode="after")
    def _leaves_our_options(self) -> Self:
        for option in self.options:
            # sbatch takes the start of an option's name for the whole.
            if any(ours.startswith(option[2:].partition("=")[0]) for ours in _OUR_OPTIONS):
                raise KeyProblemError(f"the frontend needs {option} for itself", "options")
        return self


class CloudSettings(BackendSettings):
    """Pilots are VMs; see [Clouds](clouds.md)."""

    provider: Literal["ec2", "openstack"]
    """The cloud's API."""
    key: CloudId
    """The id of an EC2 access key, or of an OpenStack application credential."""
    secret_file: values.File
    """A file with its secret."""
    image: CloudId
    """An AMI, or an image's id."""
    size: CloudId
    """An instance type, or a flavor's id."""
    region: CloudId | None = None
    """EC2 needs it, and so does an OpenStack that has several."""
    url: CloudUrl | None = None
    """OpenStack needs Keystone's. With `ec2`, it names another cloud with that API."""
    network: CloudId | None = None
    """The id of an EC2 subnet, or of an OpenStack network."""
    security_groups: Several[CloudId] = []
    """Names; but ids on EC2 with `network`."""
    ssh_key: CloudId | None = None
    """A key pair's name."""
    account: values.Account = "nobody"
    """Who runs the pilot in the VM."""
    setup: Several[str] = []
    """Lines of sh that root runs first."""

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        needed = "region" if self.provider == "ec2" else "url"
        if not getattr(self, needed):
            raise KeyProblemError(f"{self.provider} needs `{needed}`", "provider")
        return self


BUILT_IN: dict[str, type[BackendSettings]] = {
    "ce": CeSettings,
    "schedd": ScheddSettings,
    "local": LocalSettings,
    "slurm": SlurmSettings,
    "cloud": CloudSettings,
}


def plugin_backend(kind: str) -> Any:
    """The class that another package registers under this name."""
    plugins = entry_points(group=BACKEND_ENTRY_POINTS)
    if kind not in plugins.names:
        choices = suggest(kind, [*BUILT_IN, *plugins.names])
        raise KeyProblemError(f"{kind!r} is not a backend; {choices}", "type")
    return plugins[kind].load()


def read_backend(data: Any, info: ValidationInfo) -> BackendSettings:
    if not isinstance(data, dict) or not isinstance(data.get("type"), str):
        raise ValueError("needs a `type`, as in {type: ce, ce: ce.example.org:9619}")
    assert info.context is not None
    return stored_backend({"folder": str(info.context["folder"]), "settings": data})


def stored_backend(written: dict[str, Any]) -> BackendSettings:
    data = written["settings"]
    kind = BUILT_IN.get(data["type"]) or plugin_backend(data["type"]).Settings
    settings = kind.model_validate(data, context={"folder": written["folder"]})
    settings._written = written
    return settings
