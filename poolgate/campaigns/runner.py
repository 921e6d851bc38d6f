#!/usr/bin/env python3
"""A campaign's job: run each task, and print its result as a line of JSON.

This file travels alone, so it uses only the standard library, and Python 3.9.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_METADATA, MAX_LOG = 64 * 1024, 10 * 1024**2
MAX_METADATA_DEPTH = 100  # a report is indented, so it grows with the square of this
Json = dict[str, Any]


class TaskError(Exception):
    def __init__(self, cause: str, result: str = "failed") -> None:
        super().__init__(cause)
        self.result = result


def checksum(path: str | Path) -> tuple[int, str]:
    """The size, and the SHA-256."""
    found = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1024**2):
            found.update(block)
        return file.tell(), found.hexdigest()


def _is_within(levels: int, value: object) -> bool:
    if not isinstance(value, (list, dict)):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_within(levels - 1, item) for item in items)


def inside(place: str) -> str:
    """A file's path in a task's folder, which mirrors the campaign's."""
    parts = Path(place.partition("://")[2] or place).parts
    path = "/".join("_up" if part == ".." else part for part in parts if part.strip("/"))
    return f"./{path}" if path.startswith("-") else path


def assignments(variables: Json) -> str:
    """In bash, with each value as text."""
    return "".join(
        f"{name}=({shlex.join(value)})\n"
        if isinstance(value, list)
        else f"export {name}={shlex.quote(str(value))}\n"
        for name, value in variables.items()
    )


class Task:
    def __init__(self, job: Json, report: Json) -> None:
        self._step, self._files, self._report = job["step"], job["files"], report
        self._top = Path.cwd()
        self._work, self._out = self._top / "work", self._top / "out" / report["attempt"]
        self._log = self._out / "log"
        self._outputs = [inside(place) for place in report["outputs"]]
        self._inputs = [*report["inputs"], *job["needed"]]
        own = self._inputs or [p for p in self._step["shared"] if p != self._step["setup"]]
        inputs = list(map(inside, own))
        self._variables: Json = {
            **self._step["parameters"],
            "task": report["task"].partition("/")[2],
            "inputs": inputs,
            "outputs": self._outputs,
            "output": self._outputs[0],
            "metadata": self._work / ".metadata",
            "resume": "",
            **({"input": inputs[0]} if inputs else {}),
            **dict(zip(("first", "count"), report["events"] or ())),
        }
        self.restarts = 0

    def run(self) -> Json:
        self._out.mkdir()
        try:
            self._fetch_inputs()
            self._run_in_parts()
            return {"metadata": self._metadata(), "outputs": self._deliver()}
        finally:
            shutil.rmtree(self._work, ignore_errors=True)
            if self._log.exists() and self._log.stat().st_size > MAX_LOG:
                with self._log.open("rb") as log:
                    log.seek(-MAX_LOG, os.SEEK_END)
                    end = log.read()
                self._log.write_bytes(end)

    def _fetch_inputs(self) -> None:
        places = {*self._step["shared"], *self._inputs}
        paths = Counter(map(inside, (*places, *self._report["outputs"])))
        for path in (path for path, count in paths.items() if count > 1):
            raise TaskError(f"two of its files would be {path} in its folder", "broken")
        for place in places:
            name, expected = self._files[place]
            if expected and checksum(name)[1] != expected:
                raise TaskError(f"the input {place} was damaged on its way, or has changed")
            link = self._work / inside(place)
            link.parent.mkdir(parents=True, exist_ok=True)
            os.chmod(name, 0o555)
            os.link(name, link)
        for output in self._outputs:
            (self._work / output).parent.mkdir(parents=True, exist_ok=True)

    def _run_in_parts(self) -> None:
        watchdog, variables = self._step["watchdog"] or {}, self._variables
        watched = self._work / watchdog["log"] if watchdog.get("log") else self._log
        parts: list[str] = []
        while True:
            start = self._log.stat().st_size if self._log.exists() else 0
            fault = self._shell(self._step["command"], watched, watchdog.get("stall"))
            patterns = {**self._step["patterns"], "progress": watchdog.get("progress")}
            found = _last_matches({watched: 0, self._log: start}, {**patterns, "last": r"^.*\S"})
            fault = self._judge(found, fault)
            if not fault:
                break
            if not watchdog.get("progress") or self.restarts >= watchdog["restarts"]:
                raise TaskError(fault)
            self.restarts += 1
            position = found["progress"][1] if "progress" in found else ""
            is_further = position not in ("", variables["resume"], str(variables.get("first")))
            self._set_aside(parts if is_further else None)
            if is_further:
                variables["resume"] = position
                if "first" in variables:
                    left = variables["first"] + variables["count"] - int(position)
                    if not 0 <= left < variables["count"]:
                        raise TaskError(f"{fault}, and {position} is not one of its events")
                    variables.update(first=int(position), count=left)
            if watched != self._log:
                watched.unlink(missing_ok=True)
        if parts:
            self._set_aside(parts)
            variables.update(part_folders=parts, parts=[f"{p}/{self._outputs[0]}" for p in parts])
            if fault := self._shell(watchdog["merge"], self._log, None):
                raise TaskError(f"in merging its parts: {fault}")

    def _judge(self, found: dict[str, re.Match[str]], fault: str | None) -> str | None:
        for result in (result for result in ("broken", "failed") if result in found):
            raise TaskError(f"its log says: {found[result][0][:200]}", result)
        if fault:
            return f"{fault}: {found['last'][0][:200]}" if "last" in found else fault
        if (needed := self._step["patterns"].get("succeeded")) and "succeeded" not in found:
            raise TaskError(f"its log lacks {needed}")
        return None

    def _set_aside(self, parts: list[str] | None) -> None:
        """Clear the outputs away: as a further part or, with None, for good."""
        if parts is not None:
            parts.append(f".parts/{len(parts)}")
        for output in (each for each in self._outputs if (self._work / each).exists()):
            target = self._work / (parts[-1] if parts else ".parts/lost") / output
            target.parent.mkdir(parents=True, exist_ok=True)
            (self._work / output).replace(target)

    def _shell(self, command: str, watched: Path, stall: int | None) -> str | None:
        """What went wrong, if anything did."""
        setup, script = self._step["setup"], self._top / "task.sh"
        sourced = setup and (setup if setup.startswith("/") else f"./{inside(setup)}")
        lines = [f"source {shlex.quote(sourced)} || exit" if sourced else "", "set -euo pipefail"]
        lines.append(f"cd {shlex.quote(str(self._work))}")
        script.write_text("\n".join([*lines, assignments(self._variables), command]), "utf-8")
        words = ["bash", str(script)]
        if image := self._step["image"]:
            words = ["apptainer", "exec", "--bind", str(self._top), image, *words]
        environment = {"PATH": f"/usr/local/bin:{os.defpath}", **os.environ}
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                words,
                cwd=self._work,
                env=environment,
                stdout=log,
                stderr=log,
                preexec_fn=os.setpgrp,  # noqa: PLW1509
            )
        size, quiet = -1, 0
        try:
            # Counted in waits, so that time spent frozen or suspended is no stall.
            while not stall or quiet <= stall:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(1)
                    how = f"exited {status}" if status > 0 else f"was killed by signal {-status}"
                    return f"it {how}" if status else None
                before, size = size, watched.stat().st_size if watched.exists() else 0
                quiet = quiet + 1 if size == before else 0
            return f"its log stood still for {stall} s"
        finally:
            with suppress(ProcessLookupError):  # nothing may go on writing to the outputs
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _metadata(self) -> object:
        if not (path := self._work / ".metadata").exists():
            return None
        with suppress(ValueError, RecursionError):
            if path.stat().st_size <= MAX_METADATA:
                metadata = json.loads(path.read_bytes())
                if _is_within(MAX_METADATA_DEPTH, metadata):
                    return metadata
        raise TaskError("its metadata is not JSON of up to 64 kB and 100 levels", "broken")

    def _deliver(self) -> list[tuple[int, str]]:
        found = []
        for number, place in enumerate(self._report["outputs"]):
            if not (made := self._work / inside(place)).is_file():
                raise TaskError(f"it did not make {place}")
            target = self._top / f"upload{number}" if "://" in place else self._out / str(number)
            (shutil.copy if made.is_symlink() else shutil.move)(made, target)
            found.append(checksum(target))
        return found


def _last_matches(logs: dict[Path, int], patterns: Json) -> dict[str, re.Match[str]]:
    """In each log from its offset on, some lines at a time."""
    found = {}
    for path, start in logs.items():
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(start)
            while text := (file.read(MAX_LOG) + file.readline(MAX_LOG)).decode(errors="replace"):
                for name, pattern in patterns.items():
                    for match in re.finditer(pattern, text, re.MULTILINE) if pattern else ():
                        found[name] = match
    return found


def main() -> int:
    job, where = json.loads(Path("in/job.json").read_bytes()), {"host": socket.gethostname()}
    with suppress(KeyError, OSError):
        slot = Path(os.environ["_CONDOR_MACHINE_AD"]).read_text("utf-8", "replace")
        for key, name in (
            ("host", "Machine"),
            ("site", "GLIDEIN_Site"),
            ("site", "GLIDEIN_CMSSite"),
        ):
            where.update((key, value) for value in re.findall(rf'(?mi)^{name} = "(.*)"', slot))
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    status = 0
    for report in job["tasks"].values():
        task, started = Task(job, report), time.monotonic()
        try:
            result = {"result": "succeeded", **task.run()}
        except (TaskError, OSError, ValueError) as error:
            result = {"result": getattr(error, "result", "failed"), "cause": str(error)}
            status = int(any("://" in place for place in report["outputs"]))  # so none is uploaded
        result.update(where, attempt=report["attempt"], restarts=task.restarts)
        print(json.dumps({**result, "seconds": round(time.monotonic() - started, 1)}), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
