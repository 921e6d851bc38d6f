"""What the frontend asks of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from poolgate.condor.host import Host
from poolgate.memo import Memo
from poolgate.policy.backends import BackendSettings
from poolgate.policy.frontend import CredentialFile, EntrySpec

State = Literal["queued", "running", "leaving", "done", "failed"]


@dataclass
class Pilot:
    name: str
    state: State
    since: float  # when it was submitted or, once running, when it started
    user: str | None = None
    exit_status: int | None = None
    detail: str = ""  # why it failed
    is_unreachable: bool = False  # the backend has lost touch with where it is

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed")


@dataclass(frozen=True)
class Batch:
    """Pilots that differ only in their names."""

    names: Sequence[str]
    user: str | None
    entry: EntrySpec
    credential: CredentialFile | None
    folder: Path  # stays for as long as any of these pilots is listed
    files: Sequence[str]  # in `folder`; a pilot needs them in its working directory
    command: Sequence[str]  # its program, one of `files`, and arguments; add the pilot's name


def batch_of(pilot: str) -> str:
    """A pilot's name is its batch's, a dash, and a number from 0."""
    return pilot.partition("-")[0]


@dataclass(frozen=True)
class Context:
    frontend: str  # tag pilots with this and `entry`, and list only pilots with both
    entry: str
    host: Host  # runs commands as the frontend's account, with its time-out and its lock
    folder: Path  # the backend's own, for what must outlive a restart
    memo: Memo = field(default_factory=Memo)  # for one look at the pilots


class Backend(ABC):
    """The truth about pilots is in the queue that they were sent to, never in this object.

    A method raises PoolgateError or OSError if it fails. Entries are served side by side.
    """

    Settings: ClassVar[type[BackendSettings]] = BackendSettings
    # Whether withdraw() can tell for sure that a pilot has not started. If not, pilots warm up.
    withdraws_safely: ClassVar[bool] = True

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def pilots(self) -> list[Pilot]:
        """Every pilot with our tags. One that has ended stays listed until it is removed."""

    @abstractmethod
    def submit(self, batch: Batch) -> None: ...

    @abstractmethod
    def withdraw(self, names: Sequence[str]) -> None:
        """Remove those that are still queued, and no others."""

    @abstractmethod
    def remove(self, names: Sequence[str]) -> None:
        """Stop and forget them, whatever their state."""
