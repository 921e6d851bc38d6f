"""A user's settings, as the frontend's."""

import os
import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.files import read_state, write_state
from poolgate.frontend.credentials import token_claims
from poolgate.frontend.demand import Identifier
from poolgate.frontend.lanes import Lane
from poolgate.frontend.overflow import jobs
from poolgate.frontend.setup import Setup
from poolgate.policy.backends import stored_backend
from poolgate.policy.frontend import EntrySpec, Frontend, PilotSettings
from poolgate.policy.loading import from_options
from poolgate.policy.overflow import Overflow
from poolgate.policy.schema import Policy
from poolgate.startd_hooks.specs import fits_life

ENTRY = "overflow"


def state_folder() -> Path:
    """By host: hosts that share a home have a schedd each."""
    base = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute()
    return base / "poolgate/overflow" / socket.gethostname()


def with_options(policy: Policy, options: dict[str, object]) -> Overflow:
    written = policy.overflow.model_dump(mode="json", exclude_unset=True) if policy.overflow else {}
    if options.keys() & {"tarball", "htcondor_dir"}:  # either replaces both
        written = {k: v for k, v in written.items() if k not in ("tarball", "htcondor_dir")}
    return from_options(Overflow, written | options)


def token_path(settings: Overflow) -> Path:
    return settings.token or Path.home() / ".poolgate/overflow.token"


def gateway_options(settings: Overflow) -> list[str]:
    return ["-name", settings.gateway, "-pool", settings.pool]


@dataclass
class Run:
    """What the checks found. It is kept in run.json, for `status` and `stop`."""

    settings: Overflow
    job_attributes: dict[str, str]  # the policy's walltime_attribute and sites_attribute
    token_identity: str
    account: str  # at the gateway, as are the next two
    person: str
    institution: str

    def write(self) -> None:
        settings = self.settings.model_dump(mode="json", exclude_unset=True)
        write_state(state_folder() / "run.json", vars(self) | {"settings": settings})

    @classmethod
    def read(cls) -> Run:
        def build(stored: dict[str, Any]) -> Run:
            return cls(from_options(Overflow, stored.pop("settings")), **stored)

        if not (run := read_state(state_folder() / "run.json", build)):
            raise PoolgateError("`poolgate overflow` has not run on this host")
        return run


class OverflowSetup(Setup):
    gives_verdicts = False  # a user cannot publish them

    def __init__(self, run: Run, host: Host) -> None:
        self.run = run
        super().__init__(_as_policy(run, host), host)

    def check_host(self) -> None:
        """The checks before the run have done so."""

    def submitters(self) -> Identifier:
        return jobs.OwnJobs()

    def schedds(self) -> dict[str, list[str]]:
        return {"home": []}

    def token_for(self, submitter: str | None) -> str:
        """Read each time, so that a renewed one is taken up."""
        path = token_path(self.run.settings)
        token = path.read_bytes()
        try:
            if token_claims(token)["sub"] == self.run.token_identity:
                return token.decode()
        except ValueError, LookupError, TypeError:
            pass
        raise PoolgateError(f"{path} is no longer your token for calling home")

    def lanes(self) -> list[Lane]:
        """The sites that a job names are those of its own pool, so they do not count."""
        (lane,) = super().lanes()
        start = [jobs.may_leave(self.run.settings, "TARGET"), fits_life(self.policy, lane.entry)]
        return [replace(lane, clauses=start)]


def _as_policy(run: Run, host: Host) -> Policy:
    settings, names = run.settings, run.job_attributes
    attributes = {names["walltime_attribute"]: -(-settings.walltime // 60)}
    sites = {names["sites_attribute"]: ",".join(settings.sites)} if settings.sites else {}
    backend = {"type": "schedd", "schedd": settings.gateway, "pool": settings.pool}
    written = backend | {"user": run.account or None, "set": attributes | sites | settings.set}
    entry = EntrySpec.model_construct(
        site=ENTRY,
        backend=stored_backend({"folder": "/", "settings": written}),
        **{name: getattr(settings, name) for name in PilotSettings.model_fields},
    )
    wanted = [
        jobs.is_mine(host),
        jobs.fits_token(run.token_identity),
        jobs.may_leave(settings, "MY"),
    ]
    frontend = Frontend.model_construct(
        entries={ENTRY: entry},
        collector=settings.collector,
        jobs=" && ".join(wanted),
        interval=settings.interval,
        timeout=300,  # each pilot's files go to the gateway
    )
    policy = Policy().model_copy(update=names)
    return policy.model_copy(update={"state_dir": state_folder(), "frontend": frontend})
