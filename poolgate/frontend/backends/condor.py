"""Pilots as HTCondor jobs: in a schedd's own pool, or through Condor-C to a CE."""

import time
from collections.abc import Sequence
from itertools import batched
from urllib.parse import quote, unquote

from poolgate.frontend.backends.interface import Backend, Batch, Pilot, State
from poolgate.policy.backends import CeSettings, ScheddSettings
from poolgate.startd_hooks.specs import MEGABYTE
from poolgate.text.quoting import classad_value

SPOOLING_SECONDS = 900
_NAMES_AT_ONCE = 200
_COLUMNS = (
    "PoolgateEntry", "PoolgatePilot", "PoolgateServes", "JobStatus", "QDate",
    "EnteredCurrentStatus", "ExitCode", "HoldReasonCode", "isInteger(GridResourceUnavailableTime)",
    "HoldReason",
)  # fmt: skip
_STATES: dict[str, State] = {"1": "queued", "3": "leaving", "4": "done", "5": "failed"}


class ScheddBackend(Backend):
    Settings = ScheddSettings

    def pilots(self) -> list[Pilot]:
        def read() -> list[tuple[str, ...]]:
            return self.context.host.values(self._ours(), _COLUMNS, *self._queue())

        rows = self.context.memo.get(("condor_q", *self._queue()), read)
        return [_pilot(*row[1:]) for row in rows if row[0] == self.context.entry]

    def submit(self, batch: Batch) -> None:
        entry, (program, *arguments) = batch.entry, batch.command
        attributes = {
            "PoolgateFrontend": self.context.frontend,
            "PoolgateEntry": self.context.entry,
            "PoolgateServes": quote(batch.user or ""),
            # HTCondor-CE's names for the size of a job.
            "xcount": entry.cpus,
            "maxMemory": entry.memory // MEGABYTE,
            "maxWallTime": -(-entry.walltime // 60),
            **self.settings.set,
        }
        lines = [
            *self._destination(batch),
            f"initialdir = {batch.folder}",
            f"executable = {batch.folder / program}",
            f"arguments = {' '.join(arguments)} $(pilot)",
            "should_transfer_files = YES",
            f"transfer_input_files = {','.join(name for name in batch.files if name != program)}",
            'transfer_output_files = ""',
            "error = $(pilot).err",
            f"request_cpus = {entry.cpus}",
            f"request_memory = {entry.memory // MEGABYTE}",
            *([f"request_gpus = {entry.gpus}"] if entry.gpus else []),
            f"batch_name = poolgate {self.context.entry}",
            "leave_in_queue = JobStatus == 4",
            '+PoolgatePilot = "$(pilot)"',
            *(f"+{name} = {classad_value(value)}" for name, value in attributes.items()),
            "queue pilot from (",
            *batch.names,
            ")",
        ]
        spool = ["-spool"] if self._queue() else []
        host = self.context.host.with_knobs(SUBMIT_SKIP_FILECHECKS="true")
        host.run("condor_submit", *self._queue(), *spool, "-", stdin="\n".join(lines) + "\n")

    def withdraw(self, names: Sequence[str]) -> None:
        # The schedd tests and removes in one step. A pilot that is spooling counts as queued.
        self._remove(names, "(JobStatus == 1 || JobStatus == 5 && HoldReasonCode =?= 16)")

    def remove(self, names: Sequence[str]) -> None:
        self._remove(names, "JobStatus != 3")

    def _destination(self, batch: Batch) -> list[str]:
        return ["universe = vanilla"]

    def _queue(self) -> list[str]:
        named = {"-name": self.settings.schedd, "-pool": self.settings.pool}
        return [word for option, value in named.items() if value for word in (option, value)]

    def _ours(self) -> str:
        # Anyone can read and write the tag. Another schedd may know us by another name, so there
        # the tag has to do unless we are told that name.
        owner = f' && Owner =?= "{self.context.host.account_name}"'
        if self._queue():
            owner = f' && User =?= "{self.settings.user}"' if self.settings.user else ""
        return f'PoolgateFrontend =?= "{self.context.frontend}"{owner}'

    def _remove(self, names: Sequence[str], condition: str) -> None:
        for some in map(",".join, batched(names, _NAMES_AT_ONCE, strict=False)):
            chosen = f'{self._ours()} && stringListMember(PoolgatePilot, "{some}") && {condition}'
            self.context.host.act_on_jobs(
                chosen, "condor_rm", "-constraint", chosen, queue=self._queue()
            )


class CeBackend(ScheddBackend):
    Settings = CeSettings  # type: ignore[assignment]
    withdraws_safely = False  # news of a start takes a while to come back through the CE

    def _destination(self, batch: Batch) -> list[str]:
        schedd = self.settings.schedd or self.settings.ce.rpartition(":")[0]
        lines = ["universe = grid", f"grid_resource = condor {schedd} {self.settings.ce}"]
        if batch.credential and batch.credential.proxy:
            lines.append(f"x509userproxy = {batch.credential.proxy}")
        elif batch.credential:
            lines.append(f"scitokens_file = {batch.credential.token}")
        return lines

    def _queue(self) -> list[str]:
        return []


def _pilot(
    name: str, user: str, status: str, submitted: str, changed: str,
    exit_code: str, hold_code: str, is_unreachable: str, hold_reason: str,
) -> Pilot:  # fmt: skip
    state = _STATES.get(status, "running")
    if state == "failed" and hold_code == "16" and time.time() < int(submitted) + SPOOLING_SECONDS:
        state = "queued"
    pilot = Pilot(
        name, state, int(submitted if state == "queued" else changed), unquote(user) or None
    )
    pilot.is_unreachable = is_unreachable == "true"
    if state == "failed":
        pilot.detail = f"held: {hold_reason}"
    elif state == "done":
        pilot.exit_status = int(exit_code) if exit_code.isdigit() else -1
    return pilot
