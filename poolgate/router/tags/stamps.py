"""The tag that the schedd's transform puts on every job."""

import shlex

from poolgate.condor.expressions import Job
from poolgate.policy.network import Tags
from poolgate.router.identity import SUBMITTER, look_up
from poolgate.startd_hooks.worker.clauses import IO_REQUEST, TAG

SOURCE = "PoolgateTagFrom"
# A workflow's name has the first of each pair that a job has. Spooling rewrites a job's paths.
NAME_PARTS = ((SUBMITTER, "User"), ("SUBMIT_Cmd", "Cmd"), ("SUBMIT_Iwd", "Iwd"))
WORKFLOW = "strcat(" + ', " ", '.join(" ?: ".join(pair) for pair in NAME_PARTS) + ")"


def stamps(tags: Tags | None) -> dict[str, str]:
    if not tags:
        return {}
    declared, learnt = f"({tags.attribute} && true)", look_up("tag", WORKFLOW)
    # Each: when it applies, the tag, and where that is from.
    sources = [
        (f"isBoolean({declared})", f'({declared} ? "io" : "cpu")', "declared"),
        *(
            (f"(({rule.when}) && true) =?= true", f'"{rule.tag}"', f"rule {number}")
            for number, rule in enumerate(tags.rules, 1)
        ),
        (f"isString({learnt})", learnt, "learnt"),
    ]
    tag = "".join(f"{test} ? {value} : " for test, value, _ in sources) + f'"{tags.default}"'
    source = "".join(f'{test} ? "{name}" : ' for test, _, name in sources) + '"default"'
    return {TAG: f"({tag})", SOURCE: f"({source})", IO_REQUEST: f'int({TAG} =!= "cpu")'}


def explain_tag(tags: Tags, job: Job) -> tuple[str, str]:
    """The job's tag, and where that is from."""
    tag, source = str(job.literal(TAG) or "none"), str(job.literal(SOURCE))
    reasons = {
        "declared": f"the job declares {tags.attribute}",
        "learnt": f"learnt; see `poolgate tags show {shlex.quote(str(job.evaluate(WORKFLOW)))}`",
        "default": "the default, as nothing is declared, ruled or learnt",
        **{f"rule {n}": f"rule {n} of tags.rules: {r.when}" for n, r in enumerate(tags.rules, 1)},
    }
    reason = reasons.get(source, "the schedd has not stamped it under this policy")
    if (due := job.evaluate(stamps(tags)[TAG])) != tag:
        reason += f". It will be {due} once the queue is next restamped"
    return tag, reason
