"""What the frontend remembers between cycles: STATE/frontend/memory.json.

Pilots are found again by their tags, so nothing here is needed to avoid orphans but the tag.
"""

import time
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from poolgate.files import read_state, write_state
from poolgate.frontend.backends.interface import Pilot
from poolgate.frontend.steering.feedback import FeedbackState
from poolgate.frontend.steering.link_control import LinkState


@dataclass
class LaneMemory:
    backend: dict[str, Any]  # its settings, to clear up after an entry that leaves the policy
    lane: str
    site: str = ""
    failures: int = 0  # in a row
    retry_at: float = 0
    failure: str = ""
    pilots: list[Pilot] = field(default_factory=list)  # as last seen
    unseen: dict[str, float] = field(default_factory=dict)  # submitted, but never listed
    joined: list[str] = field(default_factory=list)
    missing_since: dict[str, float] = field(default_factory=dict)  # running, but with no slot
    surplus: dict[str, int] = field(default_factory=dict)  # by user, in the last cycle
    paused: dict[str, float] = field(default_factory=dict)  # users who get no pilot until then
    link: str | None = None
    feedback: FeedbackState = field(default_factory=FeedbackState)


@dataclass
class Memory:
    tag: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    since: int = field(default_factory=lambda: int(time.time()))
    lanes: list[LaneMemory] = field(default_factory=list)
    links: dict[str, LinkState] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Memory:
        def build(data: dict[str, Any]) -> Memory:
            for lane in data["lanes"]:
                lane["pilots"] = [Pilot(**pilot) for pilot in lane["pilots"]]
                lane["feedback"] = FeedbackState(**lane.get("feedback", {}))
            lanes = [LaneMemory(**lane) for lane in data["lanes"]]
            links = {name: LinkState(**each) for name, each in data.get("links", {}).items()}
            return cls(data["tag"], data["since"], lanes, links)

        return read_state(folder / "memory.json", build) or cls()

    def write(self, folder: Path) -> None:
        write_state(folder / "memory.json", asdict(self))

    def of(self, lane: str, backend: dict[str, Any]) -> LaneMemory:
        for each in self.lanes:
            if (each.lane, each.backend) == (lane, backend):
                return each
        self.lanes.append(LaneMemory(backend, lane))
        return self.lanes[-1]
