"""Why a job is routed or is not, from the very expressions that the router has."""

import getpass
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from poolgate.condor.child import TooCostlyError, in_child
from poolgate.condor.expressions import Job, load_maps, parse_jobs
from poolgate.condor.host import Host, split_list
from poolgate.deploy import membership
from poolgate.deploy.exercise import transform_jobs
from poolgate.deploy.explanation import Check, Explanation, RouteVerdict
from poolgate.deploy.render import drop_ins
from poolgate.deploy.roles import version_knob
from poolgate.errors import PoolgateError, UsageError
from poolgate.policy.routes import Route
from poolgate.policy.schema import Policy
from poolgate.router import identity, routes
from poolgate.router.tags.stamps import explain_tag
from poolgate.text.quoting import classad_string

_QUERIES = 5  # of the schedd, for one job
_STATUS = {2: "running", 3: "removed", 4: "completed", 5: "held", 6: "running", 7: "suspended"}


@dataclass
class _Copy:
    id: str
    source: str
    route: str
    status: str


def check_job_id(text: str) -> None:
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})?", text, re.ASCII):
        raise UsageError(f"{text!r} is not a job id, such as 1234.0")


class Explainer:
    def __init__(self, policy: Policy, policy_path: Path, host: Host) -> None:
        self._policy, self._policy_path = policy, policy_path
        maps = {identity.MAP: policy.map_path("schedd")}
        self._host, self._tools = host, host.with_maps(maps)
        load_maps(maps)
        self._domain = host.live_knob("UID_DOMAIN")
        knobs = host.live_knobs("POOLGATE_|JOB_ROUTER_")
        self._knobs = knobs | {
            name.removeprefix("JOB_ROUTER."): knobs[name] for name in knobs if "." in name
        }
        self._router = self._knobs.get("JOB_ROUTER_NAME", "jobrouter")

    @cached_property
    def _copies(self) -> list[_Copy]:
        """Read after the job, so that a job that is routed meanwhile does not seem to have none."""
        columns = ['strcat(ClusterId, ".", ProcId)', "RoutedFromJobId", routes.ROUTE, "JobStatus"]
        rows = self._host.values(f"{routes.IS_COPY} && JobStatus != 3", columns)
        return [_Copy(*row) for row in rows]

    def queued_job(self, job_id: str) -> Explanation:
        check_job_id(job_id)
        try:
            found = in_child(lambda: self._queued_job(job_id), _QUERIES * self._host.timeout)
        except TooCostlyError:
            raise PoolgateError(
                f"the expressions in job {job_id} cost too much to evaluate; "
                f"see condor_q -long {job_id}"
            ) from None
        return self._with_hints(found)  # not in the child, or a long list would be the job's fault

    def _queued_job(self, job_id: str) -> Explanation:
        if not (jobs := self._read_job(job_id)):
            raise PoolgateError(f"job {job_id} is not in the queue; see condor_history {job_id}")
        job_id = f"{jobs[0].literal('ClusterId')}.{jobs[0].literal('ProcId')}"
        source = next((copy.source for copy in self._copies if copy.id == job_id), "")
        # Users can edit RoutedFromJobId, so it is followed once only.
        if re.fullmatch(r"\d+\.\d+", source) and (originals := self._read_job(source)):
            explanation = self._explain(source, originals[0])
            explanation.notes.insert(0, f"{job_id} is the routed copy of this job")
            return explanation
        return self._explain(job_id, jobs[0])

    def _read_job(self, job_id: str) -> list[Job]:
        return parse_jobs(self._host.run("condor_q", "-allusers", "-long", "-limit", "1", job_id))

    def submit_file(self, path: Path, user: str | None) -> Explanation:
        """Its first job, as if `user` submitted it."""
        owner, _, domain = (user or getpass.getuser()).partition("@")
        with tempfile.TemporaryDirectory() as folder:
            ads = Path(folder, "submitted.ads")
            self._host.run("condor_submit", "-dry-run", ads, path.absolute())
            if not (jobs := parse_jobs(ads.read_text("utf-8", "replace"))):
                raise PoolgateError(f"{path} queues no job; end it with `queue`")
            job = jobs[0]
            job["Owner"], job["User"] = owner, f"{owner}@{domain or self._domain}"
            for dropped_by_the_schedd in ("AuthTokenIssuer", "AuthTokenSubject", "AuthTokenGroups"):
                job[dropped_by_the_schedd] = None
            if names := split_list(self._host.live_knob("JOB_TRANSFORM_NAMES")):
                job = (transform_jobs(self._tools, names, [job], Path(folder)) or [job])[0]
        return self._with_hints(self._explain(str(path), job))

    def _explain(self, label: str, job: Job) -> Explanation:
        policy = self._policy
        submitter = str(job.evaluate(identity.proved_submitter(policy)))
        notes = self._drift(job)
        if job.literal(identity.SUBMITTER) != submitter:
            notes.append(f"the job's {identity.SUBMITTER} is not {submitter}, so no route takes it")
        notes += [
            f"the job is routed as job {copy.id}, by the former route {copy.route}"
            for copy in self._copies
            if copy.source == label and copy.route not in policy.routes
        ]
        if not policy.routes:
            pilots = "frontend plan" if policy.frontend else "overflow status"
            see = f"; for pilots, see `poolgate {pilots}`" if policy.has_pilots else ""
            notes.append(f"the policy has no routes{see}")
        groups = policy.local_groups.attribute if policy.local_groups else None
        found = Explanation(
            job=label,
            user=str(job.literal("User")),
            submitter=submitter,
            dn=str(job.evaluate(identity.DN) or ""),
            groups=str(job.evaluate(groups) or "") if groups else None,
            routes=[self._judge(label, job, name, route) for name, route in policy.routes.items()],
        )
        if policy.tagging:
            found.tag, found.tag_from = explain_tag(policy.tagging, job)
        taker = next((r for r in found.routes if r.verdict == "routed"), None)
        for verdict in found.routes:
            if verdict.verdict == "will be routed":
                if taker:
                    verdict.verdict, verdict.detail = "passed over", f"{taker.route} has the job"
                taker = taker or verdict
        found.notes = notes
        return found

    def _with_hints(self, found: Explanation) -> Explanation:
        policy = self._policy
        asked = [r.route for r in found.routes if r.verdict in ("not listed", "list expired")]
        lists = [name for route in asked for name in policy.routes[route].allow]
        found.notes += membership.hints(policy, self._domain, found.submitter, lists)
        return found

    def _judge(self, job_id: str, job: Job, name: str, route: Route) -> RouteVerdict:
        checks = [
            Check(
                c.name,
                job.evaluate(f"true && {c.expression}") is True,
                c.expression,
                c.refusal,
                c.detail,
            )
            for c in routes.clauses(self._policy, route)
        ]
        if job.evaluate(identity.is_not_banned(identity.SUBMITTER)) is False:
            listed = next(check for check in checks if check.name == "listed")
            listed.refusal, listed.detail = "banned", "the submitter is on a ban list"
        if copy := next((c for c in self._copies if (c.route, c.source) == (name, job_id)), None):
            detail = f"to {route.grid_resource or 'this schedd'}, as job {copy.id}"
            if copy.status == "5":
                detail += (
                    f", but held: {job.literal('HoldReason')}. To try again, release the copy: "
                    f"condor_release {copy.id}"
                )
            return RouteVerdict(name, route.site, "routed", detail, checks)
        checks += self._capacity(job, name, route) + self._state(job_id, job)
        # A job that does not ask for the site has no other business with the route.
        failed = sorted((c for c in checks if not c.passed), key=lambda c: c.name != "site")
        if failed:
            return RouteVerdict(name, route.site, failed[0].refusal, failed[0].detail, checks)
        return RouteVerdict(name, route.site, "will be routed", "at the router's next poll", checks)

    def _capacity(self, job: Job, name: str, route: Route) -> list[Check]:
        knobs = routes.Knobs.of(name, route)
        statuses = [copy.status for copy in self._copies if copy.route == name]
        enabled = knobs.is_on(self._knobs)
        off = (
            f"by `enabled` in the policy, {knobs.prefix}_ENABLED or {routes.ALL_ENABLED}, "
            "or by a limit knob that is not a number"
        )
        checks = [Check("route on", job.evaluate(enabled) is True, enabled, "route off", off)]
        running = sum(status in ("2", "6") for status in statuses)
        for limit in knobs.limits(self._knobs, len(statuses), running):
            room = f"{limit.count} < {limit.most}"
            full = f"it has {limit.count} such jobs, and {limit.name} is {limit.most}"
            checks.append(Check(limit.name, not limit.is_reached, room, "route full", full))
        if (overall := self._knobs.get("JOB_ROUTER_MAX_JOBS", "-1")) != "-1":
            managed = len(self._host.values("RoutedFromJobId isnt undefined", []))
            room, full = f"{managed} < ({overall})", f"JOB_ROUTER_MAX_JOBS is {overall}"
            checks.append(Check("router", job.evaluate(room) is True, room, "throttled", full))
        return checks

    def _is_only_claimed(self, job_id: str, job: Job) -> bool:
        """The router claims a job a moment before it submits the copy, on any route."""
        if job.literal("ManagedManager") != self._router:
            return False
        ours = any(copy.source == job_id for copy in self._copies)
        theirs = f"RoutedFromJobId =?= {classad_string(job_id)} && !({routes.IS_COPY})"
        return not ours and not self._host.has_job(theirs)

    def _state(self, job_id: str, job: Job) -> list[Check]:
        """What the router asks of any job."""
        free = 'Managed isnt "ScheddDone"'
        if not self._is_only_claimed(job_id, job):
            free = f'Managed isnt "External" && {free}'
        status = _STATUS.get(job.literal("JobStatus"), "not idle")
        tests = [
            ("idle", "JobStatus == 1", f"job is {status}", "the router takes only idle jobs"),
            ("free", free, "already taken", f"{job.literal('ManagedManager')} manages it"),
            (
                "not a copy",
                f'RoutedBy isnt "{self._router}"',
                "a routed copy",
                "RoutedBy names this router",
            ),
        ]
        own = self._knobs.get("JOB_ROUTER_SOURCE_JOB_CONSTRAINT", "")
        if own and "POOLGATE_SCAN_FILTER" not in own and own != routes.may_be_wanted(self._policy):
            filtered = "the admin's JOB_ROUTER_SOURCE_JOB_CONSTRAINT excludes it"
            tests.append(
                ("router filter", re.sub(r"(?i)\btarget\.", "", own), "filtered", filtered)
            )
        return [Check(name, job.evaluate(e) is True, e, *rest) for name, e, *rest in tests]

    def _drift(self, job: Job) -> list[str]:
        notes = []
        for drop_in in drop_ins(self._policy, self._policy_path, "schedd").values():
            if self._knobs.get(version_knob(drop_in.part)) != drop_in.version:
                notes = [
                    "the schedd is not running this policy, so it may decide otherwise; "
                    "the admin runs `poolgate install --role schedd`"
                ]
        if job.evaluate(identity.MAP_VERSION) is None:
            path = self._policy.map_path("schedd")
            notes.append(f"cannot read {path}, so nobody is listed; `lists refresh` writes it")
        return notes
