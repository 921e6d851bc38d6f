"""`tags learn` on a long history, beside condor_history alone. See docs/performance.md."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from poolgate.testbed.installation import find_or_unpack

RECORDS, PER_FILE, NEW = 1_700_000, 100_000, 1000
FILLER = "".join(
    f'Attribute{number} = "value {number}"\n' for number in range(80)
)  # as many as a job has


def append_history(path, first, count, workflows):
    rng, now = random.Random(first), int(time.time())
    with path.open("a") as file:
        for number in range(first, first + count):
            workflow, end = rng.randrange(workflows), now - (RECORDS + NEW - number)
            link = rng.choice(["undefined", '"thin"'])
            efficiency = 0.4 if workflow % 2 and link != "undefined" else 0.9
            file.write(
                f"{FILLER}ClusterId = {number}\nProcId = 0\nQDate = {end - 9000}\nJobStatus = 4\n"
                f'JobUniverse = 5\nUser = "u{workflow % 300}@example.org"\nCmd = "/home/run.sh"\n'
                f'Iwd = "/home/analysis/{workflow}"\nMachineAttrPoolgateLink0 = {link}\n'
                f"JobCurrentStartDate = {end - 7200}\nCompletionDate = {end}\nRequestCpus = 1\n"
                f"RemoteUserCpu = {7200 * efficiency * rng.uniform(0.9, 1.1):.0f}\n"
                f"*** Offset = 0 ClusterId = {number} ProcId = 0 CompletionDate = {end}\n"
            )


def timed(command, env):
    """Seconds, the peak of the largest process in MB, and the output."""
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, env=env, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        seconds = round(time.monotonic() - started, 1)
        output.seek(0)
        return seconds, round(usage.ru_maxrss / 1024), output.read(10**7)


def measure(workflows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "policy.yaml").write_text("state_dir: state\ntags: {}\n")
        (folder / "condor_config").write_text(f"HISTORY = {folder}/history\nCOLLECTOR_HOST =\n")
        env = {
            "PATH": f"{find_or_unpack().tools}:{os.defpath}",
            "CONDOR_CONFIG": str(folder / "condor_config"),
        }
        learn = [sys.executable, "-m", "poolgate", "-c", folder / "policy.yaml", "tags", "learn"]
        for index, first in enumerate(range(0, RECORDS, PER_FILE), 1):
            rotated = f".20270101T0000{index:02}" * (first + PER_FILE < RECORDS)
            append_history(folder / f"history{rotated}", first, PER_FILE, workflows)
        bare_seconds, bare_peak, said = timed(["condor_history", "-af", "ProcId"], env)
        assert said.count(b"\n") == RECORDS
        seconds, peak, said = timed([*learn, "--json"], env)
        first = json.loads(said)
        append_history(folder / "history", RECORDS, NEW, workflows)
        later_seconds, _, said = timed([*learn, "--json"], env)
    return {
        "read": first["read"],
        "tagged": first["tagged"],
        "seconds": seconds,
        "condor_history_seconds": bare_seconds,
        "peak_mb": peak,
        "condor_history_peak_mb": bare_peak,
        "later_read": json.loads(said)["read"],
        "later_seconds": later_seconds,
    }


if __name__ == "__main__":
    print(json.dumps({"5000_workflows": measure(5000), "a_workflow_a_job": measure(10**9)}))
