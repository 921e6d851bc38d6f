"""The routes' expressions. The router gets them as config, and `explain` evaluates the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from poolgate.condor.expressions import mentions
from poolgate.condor.guard import evaluate
from poolgate.policy.names import knob_name
from poolgate.policy.routes import Edits, Route
from poolgate.policy.schema import Policy
from poolgate.router.identity import (
    MAP,
    SUBMITTER,
    is_current,
    is_not_banned,
    is_on,
    look_up,
    proved_submitter,
)
from poolgate.text.quoting import classad_string, classad_value

# On a routed copy, where they are immutable. The copy has lost the source job's token.
ROUTE = "PoolgateRoute"
ROUTED_FOR = "PoolgateRoutedFor"
IS_COPY = f"{ROUTED_FOR} isnt undefined"
ALL_ENABLED = "POOLGATE_ENABLED"

_CREDENTIAL_TESTS = {
    "proxy": "isString(x509userproxy) && (x509UserProxyExpiration <= time()) =!= true",
    "scitoken": "isString(ScitokensFile)",
}


@dataclass(frozen=True)
class Clause:
    name: str
    expression: str
    refusal: str  # the answer if it fails, in a few words
    detail: str


def clauses(policy: Policy, route: Route) -> list[Clause]:
    """All must be true. The cheap ones that most often fail come first."""
    sites, lists = policy.sites_attribute, " or ".join(route.allow)
    current = [f"{is_on(name)} && {is_current(name)}" for name in route.allow]
    found = [
        Clause("universe", "JobUniverse =?= 5", "not a vanilla job", "only those are routed"),
        Clause(
            "listed",
            _any([is_on(name) for name in route.allow]),
            "not listed",
            f"the submitter is not on {lists}",
        ),
        Clause(
            "site",
            f"stringListMember({classad_string(route.site)}, {sites})",
            "site not asked for",
            f"{sites} is not a comma-separated string that names {route.site}",
        ),
        Clause(
            "list current",
            _any(current) if len(current) > 1 else is_current(route.allow[0]),
            "list expired",
            f"{lists} has not been confirmed within its max_age; tell the admin",
        ),
        Clause("not banned", is_not_banned("User"), "banned", "the job's account is banned"),
        Clause(
            "identity",
            f"{SUBMITTER} =?= {proved_submitter(policy)}",
            "identity not stamped",
            f"{SUBMITTER} is not what the schedd can prove; `poolgate lists refresh` restamps it",
        ),
    ]
    # An IDTOKEN is in the user's home, where no expression can see it.
    if (kinds := route.usable_credentials) and "idtoken" not in kinds:
        how = {"proxy": "an unexpired `x509userproxy`", "scitoken": "a `scitokens_file`"}
        needs = f"the CE needs {' or '.join(how[kind] for kind in kinds)} in the submit file"
        tests = _any([_CREDENTIAL_TESTS[kind] for kind in kinds])
        found.append(Clause("credential", tests, "no credential", needs))
    if route.requirements:
        unmet = f"the job does not meet {route.requirements}"
        found.append(Clause("requirements", f"({route.requirements})", "requirements unmet", unmet))
    return found


def may_be_wanted(policy: Policy) -> str:
    """True for any job that a route could take, in two look-ups however many routes there are."""
    table = f'strcat("{MAP}.sites:", {look_up("lists", SUBMITTER)})'
    return f'userMap({table}, {policy.sites_attribute}) =?= "yes"'


def is_recalled(policy: Policy) -> list[str]:
    """A copy is recalled if any of these is true. A missing map makes none of them true."""
    lists = f'({look_up("lists", ROUTED_FOR)} ?: "")'
    waiting = "(JobStatus == 1 || JobStatus == 5)"
    names = ", ".join(map(classad_string, policy.routes))
    banned = [f'{look_up("banned", key)} =?= "yes"' for key in (ROUTED_FOR, "User")]
    return [*banned, f"{waiting} && !identicalMember({ROUTE}, {{{names}}})"] + [
        " && ".join(
            [
                f"{ROUTE} =?= {classad_string(name)} && {waiting}",
                *(f"{look_up('until', classad_string(n))} isnt undefined" for n in route.allow),
                *(f"!stringListMember({classad_string(n)}, {lists})" for n in route.allow),
            ]
        )
        for name, route in policy.routes.items()
    ]


@dataclass(frozen=True)
class Limit:
    name: str  # its key in the policy
    count: int
    most: int

    @property
    def is_reached(self) -> bool:
        return self.count >= self.most


@dataclass(frozen=True)
class Knobs:
    """A route's run-time settings, as config text that reads the admin's knobs."""

    prefix: str
    switches: list[str]  # the route is on if all are true
    max_jobs: str
    max_idle_jobs: str

    @classmethod
    def of(cls, name: str, route: Route) -> Knobs:
        prefix = f"POOLGATE_ROUTE_{knob_name(name)}"
        total = f"$({prefix}_MAX_JOBS:{route.max_jobs})"
        idle = f"$({prefix}_MAX_IDLE_JOBS:{route.max_idle_jobs})"
        switches = [
            is_switched_on(ALL_ENABLED),
            is_switched_on(f"{prefix}_ENABLED", route.enabled),
            # For a limit that it cannot read, the router would quietly use its own default.
            f'regexp("^[0-9]+/[0-9]+$", "{total}/{idle}")',
        ]
        return cls(prefix, switches, f'int("{total}")', f'int("{idle}")')

    def is_on(self, live: Mapping[str, str]) -> str:
        """An expression of constants. `live` is a daemon's knobs, by upper-case name."""
        return _expand(" && ".join(self.switches), live)

    def limits(self, live: Mapping[str, str], total: int, running: int) -> list[Limit]:
        """As the router counts the route's copies: any that is not running is idle."""
        return [
            Limit(name, count, evaluate(_expand(text, live), {}) or 0)
            for name, count, text in (
                ("max_jobs", total, self.max_jobs),
                ("max_idle_jobs", total - running, self.max_idle_jobs),
            )
        ]


def _expand(text: str, knobs: Mapping[str, str]) -> str:
    """A setting of Knobs, with a daemon's knobs."""
    return re.sub(r"\$\((\w+):(\w+)\)", lambda m: knobs.get(m[1].upper()) or m[2], text)


def is_switched_on(knob: str, default: bool = True) -> str:
    """Compared as text, so that a mistyped value means off."""
    return f'member("$({knob}:{str(default).lower()})", {{"true", "yes", "on", "1"}})'


def router_name(name: str) -> str:
    return f"Poolgate_{knob_name(name)}"


def edit_commands(edits: Edits) -> list[str]:
    literals = [f"EVALSET {name} {classad_value(value)}" for name, value in edits.set.items()]
    # `RequestMemory: RequestMemory * 2` means the old value, not a loop.
    expressions = [
        f"{'EVALSET' if mentions(text, name) else 'SET'} {name} {text}"
        for name, text in edits.set_expressions.items()
    ]
    return literals + expressions + [f"DELETE {name}" for name in edits.delete]


def _any(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"
