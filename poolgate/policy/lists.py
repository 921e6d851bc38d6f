"""The `lists` and `local_groups` sections."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator, ValidationInfo, model_validator

from poolgate.policy import values
from poolgate.policy.section import KeyProblemError, Section
from poolgate.policy.values import Several

Format = Literal[
    "plain", "grid-mapfile", "ban-mapfile", "tokens", "iam-scim", "voms-admin", "cric", "siteconf"
]
PAGED_FORMATS = ("iam-scim", "voms-admin")
GROUPED_FORMATS = (*PAGED_FORMATS, "cric", "siteconf")
SITECONF_LIST = "siteconf"  # the list that local_groups.siteconf stands for


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_exposed(url: str) -> bool:
    """Whether others on the network could read or change what this URL carries."""
    return urlsplit(url).scheme != "https" and not is_loopback(url)


def _source(value: object, info: ValidationInfo) -> str | Path:
    # No message repeats the URL: it may hold a secret.
    if not isinstance(value, str) or not re.match(r"\w+://", value):
        return values.beside_policy(value, info)
    try:
        url = urlsplit(value)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\\]", value):
        raise ValueError("must be a path, or an http:// or https:// URL with a host")
    if "@" in url.netloc:
        raise ValueError("cannot hold a password, as users read the policy; use token_file")
    return value


Source = Annotated[str | Path, PlainValidator(_source)]


class Freshness(Section):
    refresh: values.Seconds = 900
    """How often `refresh --due` fetches it."""
    max_age: values.SecondsOrNever = 7 * 86400
    """How long it admits with no refresh; at least twice `refresh`."""
    domain: values.Domain | None = None
    """The domain of its usernames and accounts."""

    @model_validator(mode="after")
    def _outlives_a_refresh(self) -> Self:
        if self.max_age and self.max_age < 2 * self.refresh:
            raise KeyProblemError("must be at least twice `refresh`", "max_age")
        return self


class ListSpec(Freshness):
    """See [Lists](lists.md)."""

    source: Annotated[Several[Source], Field(min_length=1)]
    """Where it is. Several are mirrors, tried in order."""
    format: Format = "plain"
    """See [Formats](lists.md#formats)."""
    group: str | None = None
    """Only this group of an IAM, VOMS Admin or CRIC listing, or this site of a SITECONF."""
    issuer: values.Issuer | None = None
    """The IAM's token issuer, exactly as in its tokens."""
    timeout: values.Seconds = 20
    """For each file or page, with its retries."""
    max_size: values.Bytes = 200 * 1024**2
    """After decompression, and over all pages."""
    ca_dir: values.File | None = None
    """A hashed CA folder, such as `/etc/grid-security/certificates`, in place of the system's."""
    certificate: values.File | None = None
    """A client certificate in PEM."""
    key: values.File | None = None
    """Its key, if that is in another file."""
    token_file: values.File | None = None
    """A file with a bearer token, read for each request."""
    public_key: values.File | None = None
    """The PEM key that signs the list."""
    allow_insecure_http: bool = False
    """Accept unsigned plain HTTP."""

    @property
    def is_by_line(self) -> bool:
        return self.format not in GROUPED_FORMATS

    @property
    def urls(self) -> list[str]:
        return [source for source in self.source if isinstance(source, str)]

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        exposed = any(map(is_exposed, self.urls))
        problems = {
            "source": (
                exposed and not (self.public_key or self.allow_insecure_http),
                "anyone on the network can change plain HTTP; use https://, or name the "
                "`public_key` that signs the list, or set `allow_insecure_http: true`",
            ),
            "token_file": (exposed and self.token_file, "would travel in clear; use https://"),
            "key": (self.key and not self.certificate, "needs `certificate`"),
            "public_key": (
                self.public_key and self.format in (*PAGED_FORMATS, "siteconf"),
                f"a {self.format} list is not one file, so it cannot have a signature",
            ),
            "group": (
                self.group and self.format not in GROUPED_FORMATS,
                f"needs a format with groups: {', '.join(GROUPED_FORMATS)}",
            ),
            "issuer": (self.issuer and self.format != "iam-scim", "needs `format: iam-scim`"),
            "format": (self.format == "siteconf" and self.urls, "siteconf needs a folder"),
        }
        for key, (applies, message) in problems.items():
            if applies:
                raise KeyProblemError(message, key)
        return self


class LocalGroups(Freshness):
    """See [Local groups](identity.md#local-groups). The first three keys are for the SITECONF
    tree."""

    siteconf: values.File | None = None
    """The root of a SITECONF tree."""
    lists: Several[values.Name] = []
    """Lists with groups."""
    token_issuers: Several[values.Issuer] = []
    """Issuers whose tokens' groups count."""
    attribute: values.Attribute = "CMSGroups"
    """The job attribute to stamp."""

    @property
    def list_names(self) -> list[str]:
        return [SITECONF_LIST, *self.lists] if self.siteconf else self.lists

    def siteconf_list(self) -> dict[str, ListSpec]:
        if not self.siteconf:
            return {}
        shared = {key: getattr(self, key) for key in Freshness.model_fields}
        spec = ListSpec.model_construct(source=[self.siteconf], format="siteconf", **shared)
        return {SITECONF_LIST: spec}
