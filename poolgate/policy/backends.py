"""The settings of each kind of backend."""

from typing import Annotated, Any, Literal, Self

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
    ce: values.Address
    schedd: values.ScheddName | None = None
    set: dict[values.Attribute, values.AttributeValue] = {}


class ScheddSettings(BackendSettings):
    schedd: values.ScheddName | None = None
    pool: values.Address | None = None
    user: values.User | None = None
    set: dict[values.Attribute, values.AttributeValue] = {}

    @model_validator(mode="after")
    def _pool_has_a_schedd(self) -> Self:
        if self.pool and not self.schedd:
            raise KeyProblemError("needs `schedd`, the name of a schedd in it", "pool")
        return self


class LocalSettings(BackendSettings):
    account: values.Account | None = None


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
    partition: SlurmName | None = None
    options: Several[SlurmOption] = []
    ssh: SshHost | None = None
    account: values.Account | None = None
    folder: values.RemotePath | None = None
    environment: dict[values.Attribute, str] = {}
    setup: Several[str] = []

    @model_validator(mode="after")
    def _leaves_our_options(self) -> Self:
        for option in self.options:
            if option[2:].partition("=")[0] in _OUR_OPTIONS:
                raise KeyProblemError(f"the frontend needs {option} for itself", "options")
        return self


class CloudSettings(BackendSettings):
    provider: Literal["ec2", "openstack"]
    key: CloudId
    secret_file: values.File
    image: CloudId
    size: CloudId
    region: CloudId | None = None
    url: CloudUrl | None = None
    network: CloudId | None = None
    security_groups: Several[CloudId] = []
    ssh_key: CloudId | None = None
    account: values.Account = "nobody"
    setup: Several[str] = []

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        needed = "region" if self.provider == "ec2" else "url"
        if not getattr(self, needed):
            raise KeyProblemError(f"{self.provider} needs `{needed}`", "provider")
        return self


_BUILT_IN: dict[str, type[BackendSettings]] = {
    "ce": CeSettings,
    "schedd": ScheddSettings,
    "local": LocalSettings,
    "slurm": SlurmSettings,
    "cloud": CloudSettings,
}


def plugin_backend(kind: str) -> Any:
    """The class that another package registers under this name."""
    from importlib.metadata import entry_points

    plugins = entry_points(group=BACKEND_ENTRY_POINTS)
    if kind not in plugins.names:
        choices = suggest(kind, [*_BUILT_IN, *plugins.names])
        raise KeyProblemError(f"{kind!r} is not a backend; {choices}", "type")
    return plugins[kind].load()


def read_backend(data: Any, info: ValidationInfo) -> BackendSettings:
    if not isinstance(data, dict) or not isinstance(data.get("type"), str):
        raise ValueError("needs a `type`, as in {type: ce, ce: ce.example.org:9619}")
    assert info.context is not None
    return stored_backend({"folder": str(info.context["folder"]), "settings": data})


def stored_backend(written: dict[str, Any]) -> BackendSettings:
    data = written["settings"]
    kind = _BUILT_IN.get(data["type"]) or plugin_backend(data["type"]).Settings
    settings = kind.model_validate(data, context={"folder": written["folder"]})
    settings._written = written
    return settings
