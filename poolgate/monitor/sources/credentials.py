"""The certificates and tokens that lists are fetched with, and a CE's own certificate."""

from contextlib import suppress
from pathlib import Path

from poolgate.frontend.credentials import Validity, certificate_validity, token_validity
from poolgate.monitor.report import Report
from poolgate.monitor.sources.look import Look
from poolgate.site_lists.store import format_time

NEAR_SECONDS = 14 * 86400


def read(look: Look) -> None:
    files = {}
    for name, spec in look.policy.all_lists.items():
        files[f"list {name} certificate"] = (spec.certificate, certificate_validity)
        files[f"list {name} token"] = (spec.token_file, token_validity)
    if look.is_installed("ce"):
        path = look.host.compute_element().knob("AUTH_SSL_SERVER_CERTFILE").partition(",")[0]
        files["CE certificate"] = (Path(path), certificate_validity)
    for name, (file, validity) in files.items():
        # A token need not state its end, and a file may be for root or for another host.
        with suppress(OSError, ValueError, LookupError, TypeError):
            if file:
                note_expiry(look.report, name, validity(file.read_bytes()))


def note_expiry(report: Report, name: str, validity: Validity) -> None:
    """Near is its last fifth, as some are renewed every few minutes."""
    start, end = validity
    report.credentials[name] = end
    if end <= report.time:
        report.note("critical", "credentials", name, f"expired at {format_time(end)}")
    elif end - report.time < min(NEAR_SECONDS, (end - start) / 5):
        report.note("warning", "credentials", name, f"expires at {format_time(end)}")
