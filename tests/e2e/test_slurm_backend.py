"""The Slurm backend by itself, on a real cluster with no pool."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.frontend.backends.interface import Batch, Context
from poolgate.frontend.backends.slurm import SlurmBackend
from poolgate.frontend.backends.slurm_states import Task, as_pilot
from poolgate.policy.backends import SlurmSettings
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for

ENTRY = SimpleNamespace(cpus=1, memory=2**30, gpus=0, walltime=600)


def batch(folder, name):
    (folder / name).mkdir()
    (folder / name / "token").write_text("s3cret" * 10_000)
    return Batch([f"{name}-0"], None, ENTRY, None, folder / name, ["token"], ["token"])


def backend(folder, host, **settings):
    settings = SlurmSettings(type="slurm", folder=str(folder / "pilots"), **settings)
    return SlurmBackend(settings, Context("f", "e", host, folder))


def test_an_upload_that_fails_part_way_leaves_no_token_behind(tmp_path):
    cramped = replace(Host(), launcher=("prlimit", "--fsize=10000"))
    with pytest.raises(PoolgateError, match=r"Slurm at this host: .*File"):
        backend(tmp_path, cramped).submit(batch(tmp_path, "a"))
    assert list(tmp_path.glob("pilots/f/*")) == []

    (tmp_path / "pilots/f/e").touch()  # where the entry's folder should go
    with pytest.raises(PoolgateError, match="mkdir"):
        backend(tmp_path, Host()).submit(batch(tmp_path, "b"))
    assert list(tmp_path.glob("pilots/f/*")) == [tmp_path / "pilots/f/e"]


def test_a_pilot_that_slurm_would_hold_for_ever_has_failed(root, tmp_path):
    with temporary_testbed() as bed:
        bed.start("slurm")

        def slurm(*options):
            path = {"PATH": f"{bed.cluster.tools}:/usr/bin:/bin"}
            return backend(tmp_path, Host(), options=list(options), environment=path)

        def run(command):
            (done := bed.run(*command.split())).check_returncode()
            return done.stdout.strip()

        first = run("sbatch --parsable --hold --wrap=true")
        slurm(f"--dependency=afterok:{first}").submit(batch(tmp_path, "dependent"))
        slurm("--begin=now+1day").submit(batch(tmp_path, "patient"))
        assert {pilot.state for pilot in slurm().pilots()} == {"queued"}

        run(f"scancel {first}")

        def failed():
            return {p.name: p.detail for p in slurm().pilots() if p.state == "failed"}

        assert wait_for("one to fail", failed) == {
            "dependent-0": "Slurm will not start it: DependencyNeverSatisfied",
        }
        slurm().remove(list(failed()))
        assert [(pilot.name, pilot.state) for pilot in slurm().pilots()] == [
            ("patient-0", "queued")
        ]


@pytest.mark.parametrize(
    ("state", "reason", "ours"),
    [
        ("CONFIGURING", "None", "queued"),
        ("RESV_DEL_HOLD", "ReservationDeleted", "failed"),
        ("STAGE_OUT", "None", "leaving"),
        ("FAILED", "JobLaunchFailure", "done"),
        ("PENDING", "QOSMaxCpuPerJobLimit", "failed"),
        ("PENDING", "AssocMaxMemPerNode", "failed"),
        ("PENDING", "user env retrieval failed requeued held", "failed"),
        ("PENDING", "Job's QOS not permitted to use this partition (a allows b not c)", "failed"),
        ("PENDING", "QOSMaxCpuPerUserLimit", "queued"),
        ("PENDING", "AssocMaxJobsLimit", "queued"),
        ("PENDING", "PartitionNodeLimit", "queued"),
    ],
)
def test_what_only_larger_or_newer_clusters_say(state, reason, ours):
    assert as_pilot("a-0", Task("1_0", state, "1", "N/A", "", reason), None).state == ours
