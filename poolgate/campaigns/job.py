"""One attempt's folder: what the runner is told, links to its inputs, and its submit file."""

import json
import re
import time
from pathlib import Path
from typing import Any

from poolgate.errors import PoolgateError
from poolgate.text.quoting import classad_string
lazy from poolgate.condor.host import Host

Json = dict[str, Any]
_NOT_SUBMITTED = -1001  # DAGMan's


def write_job(
    job_dir: Path, folder: Path, run: Json, step: Json, needed: Json, due: dict[str, Json]
) -> None:
    """`due` has each task's report so far."""
    (job_dir / "in").mkdir(parents=True)
    wanted = step["shared"] | needed
    wanted |= {p: s for report in due.values() for p, s in report["inputs"].items()}
    files, urls = {}, []
    # HTCondor keeps only a file's base name, so ours travel under numbers.
    for number, (place, checksum) in enumerate(wanted.items()):
        if "://" in place:
            urls.append(place)
            files[place] = [place.rpartition("/")[2], checksum]
        else:
            (job_dir / "in" / str(number)).symlink_to(folder / place)
            files[place] = [f"in/{number}", checksum]
    (job_dir / "in/job.json").write_text(
        json.dumps({"step": step, "files": files, "needed": list(needed), "tasks": due})
    )
    uploads = {
        f"upload{number}": place
        for report in due.values()
        for number, place in enumerate(report["outputs"])
        if "://" in place
    }
    lines = [
        f"initialdir = jobs/{job_dir.name}",
        *step["submit"],
        f"transfer_input_files = {','.join(['in', *urls])}",
        f"transfer_output_files = {','.join(['out', *uploads])}",
        "output = results",
        "error = errors",
        *_elsewhere(run, step, [each for report in due.values() for each in report["failures"]]),
    ]
    if uploads:
        remaps = ";".join(f"{name}={place}" for name, place in uploads.items())
        lines += [f'transfer_output_remaps = "{remaps}"', "when_to_transfer_output = ON_SUCCESS"]
        # Without FailureFiles, 23.9 would not even send back the results.
        lines += ["+JobSuccessExitCode = 0", '+FailureFiles = "out"']
    (job_dir / "job.sub").write_text("\n".join([*lines, "queue\n"]))


def _elsewhere(run: Json, step: Json, failures: list[Json]) -> list[str]:
    """Other sites come first, for as long as the step has patience, and other hosts at any time."""
    sites, lines = step["sites"], []
    # A routed job's worker may not know its site's name; then each site in turn is left out.
    tried = {
        each["site"] if each["site"] in sites else sites[number % len(sites)]
        for number, each in enumerate(failures if sites else ())
    }
    every = classad_string(",".join(sites))
    if tried and (others := [site for site in sites if site not in tried]):
        until = int(time.time()) + step["patience"]
        every = f"time() < {until} ? {classad_string(','.join(others))} : {every}"
    if sites:
        lines.append(f"+{run['sites_attribute']} = {every}")
    hosts = {str(each["host"]) for each in failures if re.fullmatch(r"[\w.-]+", each["host"] or "")}
    if hosts and not any(line.lower().startswith("rank ") for line in step["submit"]):
        lines.append(f'rank = !stringListMember(Machine, "{",".join(sorted(hosts))}")')
    return lines


def removal_cause(status: int, job_id: str) -> str:
    """Why a job brought back no result."""
    if status == _NOT_SUBMITTED:
        return "the schedd did not take its job; see run/campaign.dag.dagman.out"
    if status > _NOT_SUBMITTED:
        return f"its job ended with status {status} and no result; has the worker Python 3.9?"
    query = (job_id, "-limit", "1", "-af", "(HoldReason ?: LastHoldReason ?: RemoveReason)")
    host = Host(timeout=60)
    try:  # DAGMan may hear of the removal before the job has left the queue
        said = host.run("condor_q", *query).strip() or host.run("condor_history", *query)
    except PoolgateError:
        said = ""
    return f"its job was removed: {' '.join(said.split())[:500] or 'no reason is known'}"
