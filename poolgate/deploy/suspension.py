"""Check the running pool for what keeps jobs from waiting for a suspended pilot."""

import shlex
from collections.abc import Iterator

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.setup import collector_of
from poolgate.policy.schema import Policy
from poolgate.router import suspension


def suspension_warnings(policy: Policy, host: Host) -> Iterator[str]:
    try:
        yield from (f"suspendable: {text}" for text in _problems(policy, host))
    except PoolgateError as error:
        yield f"suspendable: the running pool is not checked: {on_one_line(error)}"


def _problems(policy: Policy, host: Host) -> Iterator[str]:
    if suspension.TRANSFORM not in host.live_knob("JOB_TRANSFORM_NAMES"):
        yield "this schedd gives jobs no long lease; run `poolgate install --role schedd`"
    short = (
        f"JobStatus != 2 && {suspension.may_go_there(policy)}"
        f' && !regexp("{suspension.MATCHED}", unparse(JobLeaseDuration))'
    )
    if count := len(host.values(short, [])):
        lease = suspension.lease(policy, "2400")
        mend = shlex.join(["condor_qedit", "-constraint", short, "JobLeaseDuration", lease])
        yield f"{count} queued job(s) have a short lease, and would start again; mend them: {mend}"
    for collector in collector_of(policy, host).split(","):
        said = host.attempt(
            "condor_config_val", "-name", collector, "-collector", "CCB_SWEEP_INTERVAL"
        )
        if not (seconds := said.stdout.strip()).isdigit():
            yield f"the collector at {collector} does not give its CCB_SWEEP_INTERVAL"
        elif int(seconds) < suspension.longest_wait(policy):
            yield (
                f"the collector at {collector} forgets a pilot's address after {2 * int(seconds)} "
                "s; run `poolgate install --role central-manager` there"
            )
