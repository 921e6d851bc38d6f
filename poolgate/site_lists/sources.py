"""Read one of a list's sources, in the list's format."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from poolgate.policy.lists import PAGED_FORMATS, ListSpec
from poolgate.site_lists.bounds import read_file, within
from poolgate.site_lists.directories import read_directory
from poolgate.site_lists.line_formats import read_grid_mapfile, read_plain
from poolgate.site_lists.listing import Listing, SourceError, decode
from poolgate.site_lists.siteconf import read_siteconf
lazy from poolgate.site_lists.signatures import verify
lazy from poolgate.site_lists.web import Download, NotModified

SIGNATURE_SUFFIX = ".sig"
CVMFS = Path("/cvmfs")


@dataclass
class Reading:
    """What lets the next refresh tell that a source has not changed."""

    origin: str = ""  # a hash of the source and the settings that it was read with
    content: str = ""  # a hash of its bytes
    conditions: dict[str, str] = field(default_factory=dict)  # HTTP headers


def describe(source: str | Path) -> str:
    """A query may hold a secret."""
    if isinstance(source, Path):
        return str(source)
    return urlsplit(source)._replace(query="", fragment="").geturl()


def is_own_word(spec: ListSpec, source: str | Path) -> bool:
    """Whether this is a file that the admin writes, rather than one that comes from others."""
    is_local = isinstance(source, Path) and not Path(os.path.realpath(source)).is_relative_to(CVMFS)
    return spec.is_by_line and is_local and source == spec.source[0]  # a fallback may be stale


def origin_of(spec: ListSpec, source: str | Path, is_ban: bool) -> str:
    settings = (source, spec.format, spec.group, spec.issuer, spec.domain, is_ban)
    return sha256(repr(settings).encode()).hexdigest()


class SourceReader:
    def __init__(self, spec: ListSpec, is_ban: bool, last_listing: Callable[[], Listing]) -> None:
        self._spec = spec
        self._is_ban = is_ban
        self._last_listing = last_listing

    def read(self, source: str | Path, last: Reading) -> tuple[Listing | None, Reading]:
        """The listing is None if the source has not changed since `last`."""
        spec = self._spec
        reading = Reading(origin_of(spec, source, self._is_ban))
        last = last if last.origin == reading.origin else Reading()
        if isinstance(source, str):
            return self._download(source, last, reading)
        if spec.format == "siteconf":
            kept = self._last_listing()
            return within(
                spec.timeout, lambda: read_siteconf(source, spec.group, spec.max_size, kept)
            ), reading
        content = within(spec.timeout, lambda: read_file(source, spec.max_size))
        self._verify(content, lambda: read_file(Path(f"{source}{SIGNATURE_SUFFIX}"), spec.max_size))
        return self._parse(content, last, reading), reading

    def _download(
        self, url: str, last: Reading, reading: Reading
    ) -> tuple[Listing | None, Reading]:
        spec = self._spec
        with closing(Download(spec, url)) as download:
            if spec.format in PAGED_FORMATS:
                return read_directory(spec, download.get, self._is_ban), reading
            try:
                # Nothing signs a "not modified".
                content = download.get(conditions=None if spec.public_key else last.conditions)
            except NotModified:
                return None, last
            reading.conditions = download.conditions
            self_checking = spec.format == "cric" or spec.public_key
            if download.unframed and not self_checking and content[-1:] not in b"\r\n":
                raise SourceError("it ends in mid-line and has no length, so it may be cut short")
            self._verify(content, lambda: download.get(suffix=SIGNATURE_SUFFIX))
        return self._parse(content, last, reading), reading

    def _verify(self, content: bytes, get_signature: Callable[[], bytes]) -> None:
        if not self._spec.public_key:
            return
        try:
            signature = get_signature()
        except (SourceError, OSError) as error:
            raise SourceError(f"cannot read its signature ({SIGNATURE_SUFFIX}): {error}") from None
        verify(content, signature, self._spec.public_key)

    def _parse(self, content: bytes, last: Reading, reading: Reading) -> Listing | None:
        reading.content = sha256(content).hexdigest()
        if reading.content == last.content:
            return None
        if self._spec.format == "grid-mapfile":
            return read_grid_mapfile(decode(content), self._is_ban)
        if self._spec.format in (*PAGED_FORMATS, "cric"):
            return read_directory(self._spec, lambda _: content, self._is_ban)
        return read_plain(decode(content), tokens_only=self._spec.format == "tokens")
