"""Download a list. No message from here holds a URL's query or a token."""

import re
import ssl
import time
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from poolgate.policy.lists import ListSpec, is_exposed, is_loopback
from poolgate.site_lists.bounds import too_large, within
from poolgate.site_lists.listing import SourceError

MAX_REDIRECTS = 5
TIMEOUTS_FOR_ALL_PAGES = 10
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_RETRIES = Retry(
    total=2,
    other=0,
    backoff_factor=0.3,
    status_forcelist=(429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    raise_on_status=False,
)


class NotModified(Exception):  # noqa: N818 (not an error)
    """The server confirms the copy that we have."""


class Download:
    """The requests for one list from one mirror."""

    def __init__(self, spec: ListSpec, url: str) -> None:
        self._spec = spec
        self._url = url
        self._bytes = 0
        self._give_up = time.monotonic() + TIMEOUTS_FOR_ALL_PAGES * spec.timeout
        # Two pools, so that a connection made with our certificate serves its own origin only.
        self._adapters = {home: HTTPAdapter(max_retries=_RETRIES) for home in (True, False)}
        self.unframed = False  # whether only the connection's end marked the body's end
        self.conditions: dict[str, str] = {}  # to send next time

    def close(self) -> None:
        for adapter in self._adapters.values():
            adapter.close()

    def get(
        self,
        query: dict[str, int] | None = None,
        conditions: dict[str, str] | None = None,
        suffix: str = "",
    ) -> bytes:
        if time.monotonic() > self._give_up:
            raise SourceError(f"its pages take over {TIMEOUTS_FOR_ALL_PAGES} times the timeout")
        parts = urlsplit(self._url)
        url = parts._replace(path=parts.path + suffix).geturl()
        try:
            return within(self._spec.timeout, lambda: self._follow(url, query, conditions or {}))
        except (requests.RequestException, ValueError) as error:
            raise SourceError(_reason(error)) from None

    def _follow(self, url: str, query: dict[str, int] | None, conditions: dict[str, str]) -> bytes:
        deadline = time.monotonic() + self._spec.timeout
        at_home = True
        for _ in range(MAX_REDIRECTS + 1):
            at_home = at_home and urlsplit(url)[:2] == urlsplit(self._url)[:2]
            with self._request(url, query, conditions, at_home) as reply:
                if not (location := reply.headers.get("Location")) or not reply.is_redirect:
                    if reply.status_code == 304 and conditions:
                        raise NotModified
                    return self._body(reply, deadline)
            url, query = self._redirected(url, urljoin(url, location)), None
        raise SourceError(f"it redirects more than {MAX_REDIRECTS} times")

    def _redirected(self, url: str, target: str) -> str:
        downgraded = urlsplit(url).scheme == "https" and urlsplit(target).scheme != "https"
        if downgraded or (is_exposed(target) and not is_exposed(self._url)):
            raise SourceError(f"it redirects to plain HTTP at {urlsplit(target).hostname}")
        return target

    def _request(
        self, url: str, query: dict[str, int] | None, conditions: dict[str, str], at_home: bool
    ) -> requests.Response:
        spec = self._spec
        headers = {"User-Agent": "poolgate", "Accept": "*/*", "Accept-Encoding": "gzip"}
        if spec.format == "voms-admin":
            headers["X-VOMS-CSRF-GUARD"] = "y"
        if at_home and spec.token_file:
            token = spec.token_file.read_text("utf-8-sig", "replace").strip()
            if not re.fullmatch(r"[!-~]+", token):
                raise SourceError(f"{spec.token_file} must hold one token and nothing else")
            headers["Authorization"] = f"Bearer {token}"
        request = requests.Request("GET", url, headers | conditions, params=query).prepare()
        certificate = None
        if at_home and spec.certificate:
            certificate = (str(spec.certificate), str(spec.key or spec.certificate))
        system = ssl.get_default_verify_paths()
        # The adapter sends just this request: a session would read a redirect's endless body.
        return self._adapters[at_home].send(
            request,
            stream=True,
            timeout=spec.timeout,
            verify=str(spec.ca_dir or system.cafile or system.capath or "") or True,
            cert=certificate,
            proxies={} if is_loopback(url) else requests.utils.get_environ_proxies(url),
        )

    def _body(self, reply: requests.Response, deadline: float) -> bytes:
        if reply.status_code == 401 and (file := self._spec.token_file):
            raise SourceError(f"the server answered HTTP 401; has the token in {file} expired?")
        if reply.status_code != 200:
            raise SourceError(f"the server answered HTTP {reply.status_code}")
        length = reply.headers.get("Content-Length", "")
        if length.isdigit() and int(length) > self._spec.max_size:
            raise too_large(self._spec.max_size)
        chunks = []
        for chunk in reply.iter_content(256 * 1024):
            chunks.append(chunk)
            self._bytes += len(chunk)
            if self._bytes > self._spec.max_size:
                raise too_large(self._spec.max_size)
            if time.monotonic() > deadline:
                raise TimeoutError
        self.unframed = not length and not reply.raw.chunked
        self.conditions = _conditions(reply)
        return b"".join(chunks)


def _conditions(reply: requests.Response) -> dict[str, str]:
    sent = dict(reply.headers.lower_items())
    # Times are in whole seconds: a file may change again within the second that it was served.
    # Many servers make their ETag from that time too.
    if "last-modified" in sent and not _seconds_apart(sent["last-modified"], sent.get("date")):
        return {}
    return {ours: sent[h.lower()] for h, ours in _CONDITIONS.items() if h.lower() in sent}


def _seconds_apart(modified: str, served: str | None) -> bool:
    times = parsedate_tz(modified), parsedate_tz(served)
    return bool(times[0] and times[1] and mktime_tz(times[1]) - mktime_tz(times[0]) > 1)


def _reason(error: BaseException) -> str:
    """The innermost cause: the outer ones repeat the URL."""
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut short"
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
        return f"cannot connect: {error.strerror or error}"
    return f"the request failed ({type(error).__name__})"
