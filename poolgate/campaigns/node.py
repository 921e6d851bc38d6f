"""DAGMan's scripts: `pre` makes a node's job, and `post` checks what came back.

A node ends well once each of its tasks has succeeded or is broken, so that one broken task holds
up only those that need it. Either script can be cut short and run again.
"""

import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from poolgate.campaigns.job import removal_cause, write_job
from poolgate.campaigns.progress import publish_progress
from poolgate.campaigns.records import Record, Records, digest, signature
from poolgate.campaigns.runner import checksum
from poolgate.files import locked, make_folder, read_state

RUN, NODES, SCRIPTS_LOG, SKIP = "run.json", "nodes.jsonl", "scripts.log", 99
Json = dict[str, Any]


class Node:
    def __init__(self, run_dir: Path, offset: int) -> None:
        self.run: Json = read_state(run_dir / RUN, dict) or {}
        with (run_dir / NODES).open("rb") as file:
            file.seek(offset)
            node = json.loads(file.readline())
        self._name, self._step = node["step"], self.run["steps"][node["step"]]
        self._tasks = {f"{self._name}/{task['name']}": task for task in node["tasks"]}
        self._run_dir, self.job_dir = run_dir, run_dir / "jobs" / str(offset)
        self.store, self._folder = Records(run_dir.parent), run_dir.parent.parent
        self._run_id = (run_dir / RUN).stat().st_mtime_ns

    def pre(self) -> int:
        needed = self._made_by(
            f"{step}/{name}" for step in self._step["needs"] for name in self._task_names(step)
        )
        made = digest(*(needed or {}).values())
        due: dict[str, Json] = {}
        for key, task in self._tasks.items():
            record, report = self.store.of(key)
            followed = self._made_by(f"{self._step['follows']}/{name}" for name in task["follows"])
            if needed is None or followed is None:
                self.store.save(key, record._replace(state="new"), report)
                continue
            whole = signature(task["own"], followed.values(), made)
            is_retry = report.get("run") == self._run_id
            if done := record.confirmed(whole, task["outputs"], str(self._folder)):
                self.store.save(key, done, report)
            elif is_retry and report.get("alone") and due:
                continue  # it has its turn in the node's next try
            elif not (is_retry and record.state == "broken"):
                failures = report.get("failures", []) if is_retry else []
                report = {
                    "task": key,
                    **{name: self._step[name] for name in ("command", "parameters")},
                    "events": task["events"],
                    "inputs": task["files"] | followed,
                    # Each task of a split step would repeat the whole list.
                    "needed_inputs": needed if self._step["tasks"] == 1 else made,
                    "alone": is_retry and report.get("alone", False),
                    "shared_inputs": self._step["shared"],
                    "outputs": dict.fromkeys(task["outputs"]),
                    "failures": failures,
                    "run": self._run_id,
                    "attempt": uuid.uuid4().hex,
                }
                self.store.save(key, Record("running", whole), report)
                due[key] = report
        shutil.rmtree(self.job_dir, ignore_errors=True)
        if due:
            write_job(self.job_dir, self._folder, self.run, self._step, needed or {}, due)
        return 0 if due else SKIP

    def post(self, status: int, job_id: str) -> int:
        results = {}
        with suppress(FileNotFoundError), (self.job_dir / "results").open("rb") as file:
            for line in file:
                with suppress(ValueError, LookupError, TypeError):
                    result = json.loads(line)
                    results[result["attempt"]] = result
        states, known = [], {key: self.store.of(key) for key in self._tasks}
        is_shared = sum(record.state == "running" for record, _ in known.values()) > 1
        for key, (before, report) in known.items():
            record = before
            if before.state == "running" and status and is_shared:
                # Any of them may be the cause, so none is blamed, and each is tried alone.
                record = before._replace(state="failed")
                self.store.write_report(key, record, report | {"alone": True})
            elif before.state == "running":
                self.store.note(key, before._replace(state="received"))
                result = results.get(report["attempt"], {"result": "failed"})
                if not result.get("cause") and (status or result["result"] != "succeeded"):
                    result |= {"result": "failed", "cause": removal_cause(status, job_id)}
                record = self._receive(key, before, report, result)
            self.store.note(key, record)
            states.append(record.state)
        if "failed" not in states:
            shutil.rmtree(self.job_dir, ignore_errors=True)
        return int("failed" in states)

    def _receive(self, key: str, record: Record, report: Json, result: Json) -> Record:
        arrived = self.job_dir / "out" / report["attempt"]
        state, cause = result["result"], result.get("cause", "")
        sums = result.get("outputs", [])
        try:
            if (arrived / "log").exists():
                make_folder(self.store.log_path(key).parent)
                (arrived / "log").replace(self.store.log_path(key))
            if state == "succeeded":
                self._put_in_place(arrived, list(report["outputs"]), sums)
                times = (
                    0 if "://" in p else (self._folder / p).stat().st_mtime_ns
                    for p in report["outputs"]
                )
                sums = [[*each, changed] for each, changed in zip(sums, times, strict=True)]
        except (OSError, ValueError) as error:
            state, cause = "failed", str(error)
        report |= {name: result.get(name) for name in ("site", "host", "seconds", "restarts")}
        report["metadata"] = result.get("metadata")
        if state == "succeeded":
            report["outputs"] = {p: s for p, (_, s, _) in zip(report["outputs"], sums, strict=True)}
        else:
            report["failures"].append({"cause": cause, **{k: report[k] for k in ("site", "host")}})
            is_hopeless = state == "broken" or len(report["failures"]) > self._step["retries"]
            state, sums = "broken" if is_hopeless else "failed", []
        record = Record(state, record.signature, sums, cause)
        self.store.write_report(key, record, report | {"result": state, "cause": cause})
        return record

    def _put_in_place(self, arrived: Path, places: list[str], sums: list[list[Any]]) -> None:
        """Only once all are whole, and each by a rename."""
        moves = []
        for number, (place, expected) in enumerate(zip(places, sums, strict=True)):
            if "://" not in place:
                target = self._folder / place
                draft = target.with_name(f".{target.name}.new")
                target.parent.mkdir(parents=True, exist_ok=True)
                if (arrived / str(number)).exists():
                    shutil.move(arrived / str(number), draft)
                found = next(filter(Path.exists, (draft, target)), None)  # we may have been here
                if not found or list(checksum(found)) != expected:
                    draft.unlink(missing_ok=True)
                    raise ValueError(f"the output {place} was damaged on its way here")
                moves.append((found, target))
        for found, target in moves:
            found.replace(target)

    def _task_names(self, step: str) -> list[str]:
        return read_state(self._run_dir / f"tasks/{step}.json", lambda d: list(d["names"])) or []

    def _made_by(self, keys: Iterable[str]) -> dict[str, str] | None:
        """Each output's checksum; None unless all these tasks have succeeded."""
        made: dict[str, str] = {}
        for key in keys:
            record, report = self.store.of(key)
            if record.state != "succeeded":
                return None
            made |= report["outputs"]
        return made


def main() -> int:
    action, offset, *rest = sys.argv[1:]
    os.dup2(os.open(SCRIPTS_LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666), 2)  # or it is lost
    node = Node(Path.cwd(), int(offset))
    # A killed DAGMan's script may still be running.
    with locked(Path(f"locks/{int(offset) % 61}")):
        status = node.pre() if action == "pre" else node.post(int(rest[0]), rest[1])
    publish_progress(node.store, node.run)
    return status


if __name__ == "__main__":
    sys.exit(main())
