"""The files that a batch of pilots starts from: STATE/frontend/batches/ID."""

import os
import shutil
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from poolgate.files import make_folder
from poolgate.frontend.backends.interface import Batch, batch_of
from poolgate.frontend.lanes import Lane
from poolgate.frontend.setup import Setup
from poolgate.frontend.steering.verdicts import verdict_name
from poolgate.site_lists.people import People
from poolgate.startd_hooks.packaging import zipapp
from poolgate.startd_hooks.specs import TARBALL, pilot_spec
from poolgate.startd_hooks.worker.spec import RAN_NOTHING
from poolgate.text.quoting import classad_string

COMMAND = ("pilot.pyz", "pilot.json", "pilot.token", "--name")


def prepare_batch(
    setup: Setup,
    people: People,
    lane: Lane,
    user: str | None,
    count: int,
    serves: Sequence[str] | None,
    warms_up: bool,
) -> Batch:
    entry = lane.entry
    spec = pilot_spec(setup.policy, lane.entry_name, entry, setup.pool.address, people, serves)
    spec.clauses, spec.idle_status = lane.clauses, RAN_NOTHING
    spec.warm_up = entry.warm_up if warms_up else 0
    spec.attributes["PoolgateEntry"] = classad_string(lane.name)
    if setup.gives_verdicts:
        spec.verdicts, spec.is_steered = verdict_name(setup.memory.tag, lane.name), lane.is_steered
        interval = setup.frontend.interval
        # Each look is a query to the collector, and most pilots wait only for a drain.
        is_lively = lane.is_steered or entry.background
        spec.verdict_interval = (
            max(1, min(60, interval // 2)) if is_lively else min(60, 5 * interval)
        )
    if entry.backend.type == "cloud":  # nobody sets USER_DN there, and user data is small
        spec.people = {}
    if entry.feedback:  # a pilot that leaves before it is judged would say nothing
        judged_by = 2 * entry.feedback.settle + 3 * setup.frontend.interval
        spec.idle_timeout = max(spec.idle_timeout, judged_by)
    contents = {
        "pilot.pyz": zipapp(),
        "pilot.json": spec.to_json().encode(),
        "pilot.token": setup.token_for(user).encode(),
    }
    folder = setup.folder / "batches" / uuid.uuid4().hex[:12]
    make_folder(folder.parent)
    folder.mkdir(0o700)
    for name, content in contents.items():
        (folder / name).touch(0o700 if name == COMMAND[0] else 0o600)
        (folder / name).write_bytes(content)
    if entry.tarball:
        (folder / TARBALL).symlink_to(entry.tarball.resolve(strict=True))
    if account := setup.submitter.account:
        for path in (*(folder / name for name in contents), folder):
            os.chown(path, account.pw_uid, account.pw_gid)
    names = [f"{folder.name}-{number}" for number in range(count)]
    files = [*contents, *([TARBALL] if entry.tarball else [])]
    return Batch(names, user, entry, lane.credential, folder, files, COMMAND)


def last_words(frontend_folder: Path, pilot: str) -> str:
    """The end of what a pilot wrote to stderr, if its backend brings that back."""
    path = frontend_folder / "batches" / batch_of(pilot) / f"{pilot}.err"
    try:
        # The folder is the submitting account's, and the text is from a worker.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            lines = file.read(100_000).decode(errors="replace").splitlines()
    except OSError:
        return ""
    return "".join(filter(str.isprintable, " ".join(lines[-1:])))[:300]


def discard_batches(frontend_folder: Path, pilots: Collection[str]) -> None:
    """All but those of these pilots."""
    in_use = set(map(batch_of, pilots))
    for folder in frontend_folder.glob("batches/*"):
        if folder.name not in in_use:
            shutil.rmtree(folder)
