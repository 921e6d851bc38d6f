"""What one look at everything found. Every view is made from this. None means unknown."""

from dataclasses import dataclass, field
from typing import Literal

from poolgate.campaigns.progress import Progress

Level = Literal["ok", "warning", "unknown", "critical"]
LEVELS: tuple[Level, ...] = ("ok", "warning", "unknown", "critical")
PHASES = ("alive", "draining", "dead")


@dataclass
class Problem:
    level: Level
    area: str  # one of AREAS
    subject: str
    text: str


AREAS = ("daemons", "config", "lists", "routes", "entries", "gateway", "credentials")


@dataclass
class ListState:
    members: int | None
    confirmed: float | None
    changed: float | None
    expires: float | None
    error: str | None


@dataclass
class Jobs:
    idle: int = 0
    running: int = 0
    held: int = 0

    @property
    def total(self) -> int:
        return self.idle + self.running + self.held


@dataclass
class RouteState:
    site: str
    jobs: Jobs | None = None
    by_schedd: dict[str, Jobs] = field(default_factory=dict)
    at_limit: list[str] | None = None  # the limits that are reached
    is_on: bool | None = None
    is_reachable: bool | None = None


@dataclass
class EntryState:
    site: str
    state: str = "unknown"
    detail: str = ""
    present: int | None = None
    waiting: int | None = None
    wanted: int | None = None
    granted: int | None = None
    limit: str | None = None


@dataclass
class Speed:
    pilots: int
    mean: float
    deviation: float
    lowest: float
    highest: float
    cost: float | None  # of an hour of one unit of the score


@dataclass
class Pilots:
    """An entry's, from their slots."""

    phases: dict[str, int] = field(default_factory=lambda: dict.fromkeys(PHASES, 0))
    cores: int = 0
    claimed_cores: int = 0
    used_cores: float = 0
    background_cores: int = 0
    jobs_by_schedd: dict[str, int] = field(default_factory=dict)
    speed: Speed | None = None

    @property
    def efficiency(self) -> float | None:
        return self.used_cores / self.claimed_cores if self.claimed_cores else None


@dataclass
class LinkState:
    limit: int | None = None
    running: int | None = None
    waiting: int | None = None
    efficiency: float | None = None


@dataclass
class InstitutionState:
    jobs: Jobs | None = None
    max_running: int | None = None
    max_idle: int | None = None


@dataclass
class CampaignState:
    owner: str
    name: str
    steps: Progress


@dataclass
class Report:
    time: float
    problems: list[Problem] = field(default_factory=list)
    daemons: dict[str, bool] = field(default_factory=dict)  # whether each answers
    schedds: dict[str, Jobs | None] = field(default_factory=dict)  # without routed copies
    lists: dict[str, ListState] = field(default_factory=dict)
    routes: dict[str, RouteState] = field(default_factory=dict)
    entries: dict[str, EntryState] = field(default_factory=dict)
    last_cycle: float | None = None
    pilots: dict[str, Pilots] | None = None
    slots: dict[str, int] | None = None  # by state
    cores_by_group: dict[str, int] | None = None
    links: dict[str, LinkState] = field(default_factory=dict)
    institutions: dict[str, InstitutionState] = field(default_factory=dict)
    campaigns: list[CampaignState] = field(default_factory=list)
    credentials: dict[str, float] = field(default_factory=dict)  # when each expires

    @property
    def level(self) -> Level:
        levels: list[Level] = ["ok", *(problem.level for problem in self.problems)]
        return max(levels, key=LEVELS.index)

    def note(self, level: Level, area: str, subject: str, text: object) -> None:
        self.problems.append(Problem(level, area, subject, " ".join(str(text).split())))
