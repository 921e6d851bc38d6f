"""Have HTCondor's own tools parse the rendered config and put trial jobs through it.

The tools exit 0 on a broken route and 1 on a good transform, so only their output counts.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poolgate.condor.expressions import Job, parse_jobs
from poolgate.condor.host import Host
from poolgate.deploy.render import drop_ins
from poolgate.deploy.roles import Role
from poolgate.files import write_whole
from poolgate.policy.routes import Edits
from poolgate.policy.schema import Policy
from poolgate.router import ce, gateway, identity, routes
from poolgate.site_lists.map_file import MapFile

TOOLS = ("condor_config_val", "condor_job_router_info", "condor_transform_ads")
MAPS = {"schedd": identity.MAP, "ce": ce.MAP, "gateway": gateway.MAP}
_JOB = """ClusterId = {cluster}
ProcId = 0
JobUniverse = 5
JobStatus = 1
Owner = "{owner}"
User = "{owner}@trial"
x509userproxy = "/trial"
"""


def route_jobs(host: Host, jobs: list[Job], folder: Path) -> tuple[list[Job], str]:
    """The routed ads, and the router's complaints."""
    routed = folder / "routed.ads"
    routed.write_text("")
    done = host.attempt(
        "condor_job_router_info", "-config", "-route-jobs", routed, "-jobads", _ads(jobs, folder)
    )
    complaints = re.findall(r"(?im)^.*\b(?:error|invalid)\b.*$", done.stderr)
    return parse_jobs(routed.read_text()), " ".join(complaints)


def transform_jobs(host: Host, names: list[str], jobs: list[Job], folder: Path) -> list[Job]:
    done = host.attempt(
        "condor_transform_ads", "-jobtransforms", ",".join(names), "-long", _ads(jobs, folder)
    )
    return parse_jobs(done.stdout)


@contextmanager
def alone(policy: Policy, role: Role, host: Host) -> Iterator[tuple[Host, Policy, Path]]:
    """The role's config with nothing else, and a state_dir of its own to put a map in."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy = policy.model_copy(update={"state_dir": folder})
        text = "".join(d.text for d in drop_ins(policy, folder / "policy", role).values())
        write_whole(folder / "condor_config", f"LOCAL_DIR = {folder}\nUID_DOMAIN = trial\n{text}")
        clean = Host({k: v for k, v in host.environment.items() if "_CONDOR_" not in k.upper()})
        maps = {MAPS[role]: policy.map_path(role)}
        yield clean.with_config(folder / "condor_config").with_maps(maps), policy, folder


def exercise(policy: Policy, role: Role, host: Host) -> list[str]:
    """Problems, each under its policy key."""
    trials = {"schedd": _exercise_schedd, "ce": _exercise_ce, "gateway": _exercise_gateway}
    return list(trials[role](policy, host)) if role in trials else []


def _exercise_schedd(policy: Policy, host: Host) -> Iterator[str]:
    # Each route gets a list of its own, so that none shadows another. No trial job could meet
    # the admin's requirements, so those are parsed but not applied.
    open_to_trial = {"enabled": True, "max_jobs": 9, "max_idle_jobs": 9}
    trials = {
        name: route.model_copy(
            update=open_to_trial
            | {"allow": [name], "requirements": f"true || ({route.requirements or 'true'})"}
        )
        for name, route in policy.routes.items()
    }
    with alone(policy.model_copy(update={"routes": trials}), "schedd", host) as stage:
        tools, staged, folder = stage
        file = MapFile()
        jobs: list[Job] = []
        for name, route in trials.items():
            file.add("until", [name], str(2**40))
            file.add("lists", [f"{name}@trial"], name)
            file.add_pattern(f"sites:{name}", "/./", "yes")
            for owner in (name, "(outsider)"):
                jobs.append(_job(len(jobs) + 1, owner))
                jobs[-1][policy.sites_attribute] = route.site
                jobs[-1]["ScitokensFile"] = "/trial"
                jobs[-1][identity.SUBMITTER] = f"{name}@trial"  # forged, for the outsider
        jobs.append(_job(len(jobs) + 1, "(outsider)"))
        file.write(staged.map_path("schedd"))
        stamped = transform_jobs(tools, [identity.TRANSFORM], jobs, folder)
        expected = [job.literal("User") for job in jobs]
        if [job.literal(identity.SUBMITTER) for job in stamped] != expected:
            yield "identity: HTCondor's transform does not stamp jobs with their submitter"
        routed, complaints = route_jobs(tools, jobs, folder)
    copies = {(job.literal(routes.ROUTE), job.literal("Owner")): job for job in routed}
    for name, route in trials.items():
        if (name, "(outsider)") in copies:
            yield f"routes.{name}: HTCondor's router lets an outsider's job through"
        copy = copies.get((name, name))
        yield from _judge(f"routes.{name}", route, route.grid_resource, copy, complaints)


def _exercise_ce(policy: Policy, host: Host) -> Iterator[str]:
    assert policy.ce is not None
    with alone(policy, "ce", host) as (tools, staged, folder):
        file = MapFile()
        file.add("until", ["member"], str(2**40))
        file.write(staged.map_path("ce"))
        jobs = [_job(1, "member"), _job(2, policy.ce.refused_account)]
        routed, complaints = route_jobs(tools, jobs[:1], folder)
        as_schedd = tools.with_knobs(
            CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS="true",
            JOB_TRANSFORM_Trial="EVALSET Admitted $(SUBMIT_REQUIREMENT_Poolgate)",
        )
        judged = transform_jobs(as_schedd, ["Trial"], jobs, folder)
    if [job.literal("Admitted") for job in judged] != [True, False]:
        yield "ce: the submit requirement does not admit a member and refuse an outsider"
    batch = None if policy.ce.batch == "condor" else f"batch {policy.ce.batch}"
    yield from _judge("ce", policy.ce, batch, routed[0] if routed else None, complaints)


def _exercise_gateway(policy: Policy, host: Host) -> Iterator[str]:
    with alone(policy, "gateway", host) as (tools, staged, folder):
        file = MapFile()
        file.add("institution", ["member@trial"], "trial")
        file.add("until", ["member@trial"], str(2**40))
        file.write(staged.map_path("gateway"))
        jobs = [_job(1, "member"), _job(2, "outsider")]
        for job in jobs:
            job["RequestCpus"], job["PoolgateInstitution"] = 1, "trial"
        as_schedd = tools.with_knobs(
            JOB_TRANSFORM_Trial="EVALSET Admitted $(SUBMIT_REQUIREMENT_PoolgateGateway)"
        )
        judged = transform_jobs(as_schedd, [gateway.TRANSFORM, "Trial"], jobs, folder)
    if [job.literal("Admitted") for job in judged] != [True, False]:
        yield "gateway: the submit requirement does not admit a member and refuse an outsider"


def _judge(
    key: str, edits: Edits, grid_resource: str | None, copy: Job | None, complaints: str
) -> Iterator[str]:
    if copy is None:
        yield f"{key}: HTCondor's router does not route a member's job. {complaints}"
        return
    if copy.literal("GridResource") != grid_resource:
        yield f"{key}: the routed job goes to {copy.literal('GridResource')}. {complaints}"
    for name, value in edits.set.items():
        if copy.literal(name) != value:
            yield f"{key}.set.{name}: the routed job has {copy.literal(name)!r}. {complaints}"
    for name in edits.set_expressions:
        if name not in copy:
            yield f"{key}.set_expressions.{name}: the routed job lacks it. {complaints}"


def _job(cluster: int, owner: str) -> Job:
    return Job(_JOB.format(cluster=cluster, owner=owner))


def _ads(jobs: list[Job], folder: Path) -> Path:
    path = folder / "jobs.ads"
    path.write_text("\n".join(job.long_form().strip() + "\n" for job in jobs))
    return path
