"""Which of a campaign's tasks are done, which must run, and which need a person."""

import os
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from poolgate.campaigns.checksums import Checksums
from poolgate.campaigns.records import Record, Records, digest, signature
from poolgate.campaigns.schema import Campaign, Step, load_campaign
from poolgate.campaigns.tasks import Task, refuse_clashing_urls, shared_files, split_steps

_NEW = Record()


def state_dir(path: Path) -> Path:
    return path.absolute().parent / f"{path.stem}.poolgate"


@dataclass
class StepPlan:
    step: Step
    tasks: list[Task]
    checksums: dict[str, str]  # of its input files
    to_run: list[tuple[Task, str]] = field(default_factory=list)  # with its own settings' digest
    done: dict[str, list[str]] = field(default_factory=dict)  # outputs' checksums, by task
    stuck: set[str] = field(default_factory=set)  # broken, or behind one that is

    def jobs(self) -> list[list[tuple[Task, str]]]:
        size = self.step.tasks_per_job
        return [self.to_run[start : start + size] for start in range(0, len(self.to_run), size)]


class Plan:
    """Nothing is written."""

    def __init__(self, path: Path, retry: bool = False) -> None:
        self.path, self.folder, self._retry = path, path.absolute().parent, retry
        self.campaign: Campaign = load_campaign(path)
        self.store = Records(state_dir(path))
        self.checksums = Checksums(self.folder, self.store.folder)
        self.records = dict(self.store.all())  # as they are once the plan has been started
        self.found_done: set[str] = set()  # though their reports do not say so
        self.steps: dict[str, StepPlan] = {}
        for name, tasks in split_steps(self.campaign, self.folder).items():
            step = self.campaign.steps[name]
            files = [*shared_files(step), *(file for task in tasks for file in task.files)]
            self.steps[name] = StepPlan(step, tasks, self.checksums.of(files, name))
            self._judge(name, self.steps[name])
            self._check_urls(name, self.steps[name])

    def _judge(self, name: str, plan: StepPlan) -> None:
        step, folder = plan.step, str(self.folder)
        needed = [self.steps[other] for other in step.needs]
        followed = self.steps.get(step.follows or "", plan)
        is_ready = all(len(other.done) == len(other.tasks) for other in needed)
        made = digest(*(each for other in needed for sums in other.done.values() for each in sums))
        is_stuck = any(other.stuck for other in needed)
        shared = [(place, plan.checksums[place]) for place in shared_files(step)]
        merge = step.watchdog and step.watchdog.merge
        common = digest(
            step.command, sorted(step.parameters.items()), shared, step.setup, step.image, merge
        )
        for task in plan.tasks:
            key = f"{name}/{task.name}"
            record = self.records.get(key, _NEW)
            files = [(place, plan.checksums[place]) for place in task.files]
            own = digest(common, task.name, task.events, files, task.outputs)
            if is_ready and all(other in followed.done for other in task.follows):
                whole = signature(own, (c for n in task.follows for c in followed.done[n]), made)
                done = record.confirmed(whole, task.outputs, folder)
                was_made = record.outputs and record.signature == whole
                if not done and step.done_by == "targets" and (was_made or not record.signature):
                    done = self._adopt(name, task, whole)
                if done:
                    plan.done[task.name] = [output[1] for output in done.outputs]
                    if done is not record:
                        self.records[key] = done
                        self.found_done.add(key)
                    continue
                if record.state == "broken" and record.signature == whole and not self._retry:
                    plan.stuck.add(task.name)
                    continue
            # With a signature, outputs that are about to be outdated never pass for targets.
            self.records[key] = Record("new", record.signature or "none", record.outputs)
            if is_stuck or not followed.stuck.isdisjoint(task.follows):
                plan.stuck.add(task.name)
            else:
                plan.to_run.append((task, own))

    def _adopt(self, step: str, task: Task, whole: str) -> Record | None:
        paths = [self.folder / output for output in task.outputs]
        if not all(map(os.path.isfile, paths)):
            return None
        found = zip(
            map(os.stat, paths), self.checksums.of(task.outputs, step).values(), strict=True
        )
        return Record("succeeded", whole, [[s.st_size, sha, s.st_mtime_ns] for s, sha in found])

    def _check_urls(self, name: str, plan: StepPlan) -> None:
        if not plan.to_run:
            return
        step = plan.step
        followed = self.steps[step.follows].tasks if step.follows else []
        outputs = {task.name: task.outputs for task in followed}

        def inputs(task: Task) -> list[str]:
            return task.files or [place for other in task.follows for place in outputs[other]]

        needed = (o for other in step.needs for t in self.steps[other].tasks for o in t.outputs)
        own = ((place for task, _ in job for place in inputs(task)) for job in plan.jobs())
        refuse_clashing_urls(name, chain(shared_files(step), needed), own)
