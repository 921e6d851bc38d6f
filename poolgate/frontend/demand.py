"""The idle jobs of a pool's schedds, as shapes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Protocol

from poolgate.condor.expressions import Attrs, Expr
from poolgate.condor.guard import evaluate, reachable
from poolgate.condor.host import Host
from poolgate.condor.syntax import references
from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.lanes import IS_PROVED, LISTS
from poolgate.frontend.snapshot import Shape
from poolgate.policy.schema import Policy
from poolgate.router import identity
from poolgate.startd_hooks.worker.clauses import BACKGROUND_JOB

log = logging.getLogger(__name__)

THREADS = 32
MAX_ASKED, MAX_NAME_LENGTH = 500, 100
# Routed jobs run elsewhere, pilots need no pilots, and background jobs take what is left over.
COULD_RUN = (
    'JobUniverse =?= 5 && Managed isnt "External" && PoolgatePilot is undefined'
    f" && {BACKGROUND_JOB} =!= true"
)
_ALWAYS = ("requirements", "requestcpus", "requestmemory", "requestgpus", "requestdisk")
_GROUP_FIELDS = ("jobcount", "jobids", "id", "mytype", "targettype", "servertime")
_FACTORY_FIELDS = (
    "totalsubmitprocs", "jobmaterializenextprocid", "jobmaterializelimit", "jobmaterializepaused",
    "jobspresent",
)  # fmt: skip


def read_schedds(
    host: Host, schedds: Mapping[str, list[str]], wanted: str, names: Iterable[str]
) -> tuple[list[Shape], list[str]]:
    """The shapes, and the schedds that did not answer."""

    def read(schedd: str) -> list[Shape] | None:
        try:
            return read_shapes(host, schedds[schedd], wanted, names)
        except (PoolgateError, RecursionError) as error:
            log.warning("schedd %s is skipped: %s", schedd, on_one_line(error))
            return None

    with ThreadPoolExecutor(THREADS) as threads:
        answers = dict(zip(schedds, threads.map(read, schedds), strict=True))
    shapes = [shape for each in answers.values() for shape in each or ()]
    unknown = [schedd for schedd, each in answers.items() if each is None]
    # A collector that has just started knows no schedd, which is not to say that there is no job.
    return shapes, unknown if schedds else ["(all)"]


def asked_of_jobs(machines: Iterable[Attrs]) -> set[str]:
    """The attributes of jobs that these machines' START can look at."""
    by_sender: dict[object, Counter[str]] = defaultdict(Counter)
    for machine in machines:
        names: set[str] = set()
        for value in reachable(machine, ["start"]).values():
            found = references(value if isinstance(value, Expr) else "")
            names |= found.theirs - (found.mine & machine.keys())
        usable = (name for name in names if len(name) <= MAX_NAME_LENGTH)
        by_sender[machine.get("authenticatedidentity")].update(usable)
    # A forged slot could ask for more than fits on a command line, so the senders take turns.
    turns = zip_longest(*(counts.most_common(MAX_ASKED) for counts in by_sender.values()))
    in_order = dict.fromkeys(pair[0] for turn in turns for pair in turn if pair)
    return set(islice(in_order, MAX_ASKED))


def read_shapes(host: Host, schedd: list[str], wanted: str, names: Iterable[str]) -> list[Shape]:
    """`schedd` is condor_q's options for it. The schedd groups the jobs, and adds to `names`
    whatever their expressions refer to."""
    names = sorted({*names, *_ALWAYS})
    query = ["condor_q", "-allusers", *schedd]
    constraint = f"{COULD_RUN} && ({wanted})"
    # The constraint is applied to the groups' own ads too, which have no MyType.
    idle = f"(JobStatus == 1 && {constraint}) || MyType is undefined"
    grouped = host.ads(*query, "-group-by", "-constraint", idle, "-attributes", ",".join(names))
    shapes = []
    for ad in grouped:
        count = ad["jobcount"]
        for field in _GROUP_FIELDS:
            ad.pop(field, None)
        shapes.append(Shape(ad, int(count)))
    for ad in host.ads(*query, "-factory", "-constraint", constraint):
        if count := _still_to_materialize(ad):
            shapes.append(Shape(reachable(ad, names), count))
    return shapes


def _still_to_materialize(cluster: Attrs) -> int:
    total, next_proc, limit, paused, present = (
        value if type(value := cluster.get(name)) is int else 0 for name in _FACTORY_FIELDS
    )
    if paused or cluster.get("jobstatus") == 5:
        return 0
    # With max_materialize, no more than that can ever run at once.
    return max(0, min(total - next_proc, limit - present if limit else total))


class Identifier(Protocol):
    names: set[str]  # the job attributes that it needs

    def identify(self, shape: Shape) -> Shape | None: ...


class Submitters:
    """Works out who submitted each shape. A schedd may lack our transform, so no stamp is taken
    on trust. The schedd's map must be loaded."""

    def __init__(self, policy: Policy) -> None:
        self._stamps = {name.lower(): text for name, text in identity.stamps(policy).items()}
        self._groups = policy.groups_attribute.lower() if policy.local_groups else None
        lists = sorted({name for entry in policy.entries.values() for name in entry.allow})
        self._is_current = {name: identity.is_current(name) for name in lists}
        self.names = {name for text in self._stamps.values() for name in references(text).mine}
        self.names |= self._stamps.keys()
        self._proofs = sorted(self.names - self._stamps.keys())
        self._known: dict[tuple[object, ...], Attrs | None] = {}

    def identify(self, shape: Shape) -> Shape | None:
        """None for a banned person's jobs."""
        key = tuple(shape.attrs.get(name) for name in self._proofs)
        if key not in self._known:
            self._known[key] = self._work_out(
                {n: shape.attrs[n] for n in self._proofs if n in shape.attrs}
            )
        if (facts := self._known[key]) is None:
            return None
        submitter = facts[identity.SUBMITTER.lower()]
        attrs = shape.attrs | {
            IS_PROVED.lower(): shape.attrs.get(identity.SUBMITTER.lower()) == submitter,
            LISTS.lower(): facts[LISTS],
        }
        if self._groups:  # the pilot will see the stamp, so it takes both
            stamped = str(shape.attrs.get(self._groups, "")).split(",")
            true = str(facts[self._groups]).split(",")
            attrs[self._groups] = ",".join(group for group in true if group in stamped)
        return replace(shape, attrs=attrs, user=str(submitter))

    def _work_out(self, facts: Attrs) -> Attrs | None:
        for name, expression in self._stamps.items():
            facts[name] = evaluate(expression, facts) or ""
        if not all(
            evaluate(identity.is_not_banned(key), facts) for key in (identity.SUBMITTER, "User")
        ):
            return None
        listed = str(evaluate(identity.look_up("lists", identity.SUBMITTER), facts) or "").split(
            ","
        )
        current = (n for n in listed if n in self._is_current and evaluate(self._is_current[n], {}))
        return facts | {LISTS: ",".join(current)}
