"""Finding that a finished campaign has nothing to do, beside Snakemake. See docs/performance.md."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from poolgate.testbed.layout import temporary_testbed

RUNS = 3
CAMPAIGN = """
steps:
  generate:
    split: {events: HALF}
    command: echo $first > $output
    outputs: gen/{task}.txt
    done_by: DONE_BY
  simulate:
    split: {step: generate}
    command: cp $input $output
    outputs: sim/{task}.txt
    done_by: DONE_BY
  merge:
    needs: simulate
    command: cat "${inputs[@]}" > $output
    outputs: all.txt
    done_by: DONE_BY
"""
SNAKEFILE = """
rule merge:
    input: expand("sim/{task}.txt", task=range(HALF))
    output: "all.txt"
    shell: "cat {input} > {output}"
rule simulate:
    input: "gen/{task}.txt"
    output: "sim/{task}.txt"
    shell: "cp {input} {output}"
rule generate:
    output: "gen/{task}.txt"
    shell: "echo {wildcards.task} > {output}"
"""


def timed(command, folder, environment, nothing):
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    assert done.returncode == 0 and nothing in done.stdout + done.stderr, done.stderr
    return seconds


def measure(tasks, environment, snakemake):
    """The outputs are written here, and a first run of each tool takes them for done."""
    with tempfile.TemporaryDirectory() as name:
        folder, half = Path(name), tasks // 2
        for step in ("gen", "sim"):
            (folder / step).mkdir()
            for task in range(half):
                (folder / step / f"{task}.txt").write_text(f"{task}\n")
        (folder / "all.txt").write_text("".join(f"{task}\n" for task in range(half)))
        (folder / "Snakefile").write_text(SNAKEFILE.replace("HALF", str(half)))
        commands = {"poolgate": (["poolgate", "campaign", "run"], "nothing to run")}
        if snakemake:
            commands["snakemake"] = ([snakemake, "--cores", "1"], "Nothing to be done")
        seconds = {tool: [] for tool in commands}
        for done_by in ("targets", *["reports"] * RUNS):
            text = CAMPAIGN.replace("HALF", str(half)).replace("DONE_BY", done_by)
            (folder / "campaign.yaml").write_text(text)
            for tool, (command, nothing) in commands.items():
                seconds[tool].append(timed(command, folder, environment, nothing))
        found = {tool: round(statistics.median(each[1:]), 3) for tool, each in seconds.items()}
        return found | {"taking_over_targets": round(seconds["poolgate"][0], 1)}


def main():
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    if not (snakemake := shutil.which("snakemake", path=path)):
        sys.exit("this needs snakemake on PATH; `make bench B=campaign` installs it")
    with temporary_testbed() as bed:
        bed.start("submit")
        environment = bed.environment("submit")
        small, large = measure(10_000, environment, snakemake), measure(100_000, environment, None)
    ratios = {
        "noop_ratio": round(small["snakemake"] / small["poolgate"], 1),
        "growth": round(large["poolgate"] / small["poolgate"], 1),
    }
    print(json.dumps(ratios | {"seconds": {"10000": small, "100000": large}}))


if __name__ == "__main__":
    main()
