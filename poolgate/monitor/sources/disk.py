"""Room for the state."""

import shutil

from poolgate.monitor.sources.look import Look

MIN_FREE_BYTES = 1024**2


def read(look: Look) -> None:
    folder = look.policy.state_dir
    if folder.is_dir() and shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        text = f"the disk of {folder} is full: no pilots are sent, and lists have only the reserve"
        look.report.note("critical", "config", "state_dir", text)
