"""Ordinary submit files behave on a route as they would at home."""

from poolgate.waiting import wait_for


def script(pools, text):
    path = pools.bed.accounts.home("alice") / "job.sh"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return f"executable = {path}"


def wait_until_done(job):
    wait_for(f"job {job.id} to leave the queue", lambda: not job.values("JobStatus"), 240)


def test_input_remapped_output_and_streamed_output_all_arrive(pools):
    pools.install()
    home = pools.bed.accounts.home("alice")
    pools.bed.run("sh", "-c", "mkdir out; echo input > in.txt", user="alice")
    job = pools.submit(
        "alice",
        script(pools, 'echo "$(cat in.txt) $1" > result.txt; echo "said $1"'),
        "arguments = $(Process)",
        "transfer_input_files = in.txt",
        "transfer_output_files = result.txt",
        'transfer_output_remaps = "result.txt = out/result.$(Process)"',
        "output = out/stdout.$(Process)",
        "stream_output = true",
        "queue 2",
    )

    wait_until_done(job)
    assert {path.name: path.read_text() for path in (home / "out").iterdir()} == {
        **{f"result.{n}": f"input {n}\n" for n in (0, 1)},
        **{f"stdout.{n}": f"said {n}\n" for n in (0, 1)},
    }


def test_max_retries_reruns_a_failing_job_and_then_gives_its_exit_code(pools):
    pools.install()
    runs = pools.bed.root / "tmp/runs"
    job = pools.submit("alice", script(pools, f"echo run >> {runs}; exit 3"), "max_retries = 1")

    wait_until_done(job)
    assert runs.read_text() == "run\n" * 2
    history = pools.bed.run("condor_history", job.id, "-af", "JobStatus", "ExitCode")
    assert history.stdout == "4 3\n"


def test_a_dag_runs_its_nodes_at_the_site(pools):
    pools.install()
    home = pools.bed.accounts.home("alice")
    (home / "two.dag").write_text("JOB A hello.sub\nJOB B hello.sub\nPARENT A CHILD B\n")
    assert pools.bed.run("condor_submit_dag", "two.dag", user="alice").returncode == 0

    wait_for("the DAG to end", lambda: not pools.bed.host("submit").has_job("true"), 240)
    assert [path.read_text() for path in home.glob("hello.*.out")] == ["hello from sitealice\n"] * 2
