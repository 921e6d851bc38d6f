"""What `explain` finds, for the command and the web page to show."""

from dataclasses import dataclass, field


@dataclass
class Check:
    name: str
    passed: bool
    expression: str
    refusal: str
    detail: str


@dataclass
class RouteVerdict:
    route: str
    site: str
    verdict: str
    detail: str
    checks: list[Check]


@dataclass
class Explanation:
    job: str
    user: str
    submitter: str
    dn: str
    groups: str | None
    tag: str | None = None
    tag_from: str | None = None
    routes: list[RouteVerdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_routed(self) -> bool:
        return any(each.verdict in ("routed", "will be routed") for each in self.routes)
