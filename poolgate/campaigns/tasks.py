"""Split a campaign's steps into tasks, and refuse what could not work."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from poolgate.campaigns.schema import Campaign, Step, is_url
from poolgate.errors import UsageError

MAX_TASKS = 1_000_000
_OUR_FILES = ("in", "out", "work", "runner.py", "task.sh", "results", "errors", "upload0")
WHOLE = "all"  # the name of an unsplit step's task


@dataclass(slots=True)
class Task:
    name: str
    files: list[str] = field(default_factory=list)  # its share of the split's
    follows: list[str] = field(default_factory=list)  # or of the earlier step's tasks
    events: tuple[int, int] | None = None  # the first, and how many
    outputs: list[str] = field(default_factory=list)


def shared_files(step: Step) -> list[str]:
    """What each of its tasks gets. A set-up script with an absolute path is the worker's."""
    is_ours = step.setup and not step.setup.startswith("/")
    return [*map(_tidy, step.inputs), *([_tidy(step.setup)] if step.setup and is_ours else [])]


def split_steps(campaign: Campaign, folder: Path) -> dict[str, list[Task]]:
    """In an order in which they can run."""
    found: dict[str, list[Task]] = {}
    makers: dict[str, str] = {}
    real_folder = cache(lambda name: os.path.realpath(folder / name))

    def real(place: str) -> str:
        name, slash, file = place.rpartition("/")
        return place if is_url(place) else f"{real_folder(name + slash).rstrip('/')}/{file}"

    for name in campaign.in_order():
        step = campaign.steps[name]
        found[name] = tasks = list(_split(name, step, found, folder))
        if len({task.name for task in tasks}) < len(tasks):
            raise UsageError(f"step {name}: two of its files would give a task the same name")
        templates = list(map(_tidy, step.templates))
        for task in tasks:
            task.outputs = [template.replace("\0", task.name) for template in templates]
            for output in task.outputs:
                if (path := real(output)) in makers:
                    hint = "; put {task} in its name" * (makers[path] == name)
                    raise UsageError(f"step {name}: {makers[path]} also makes {output}{hint}")
                makers[path] = name
    for name, tasks in found.items():
        step = campaign.steps[name]
        for place in (*shared_files(step), *(file for task in tasks for file in task.files)):
            is_link = os.path.islink(path := real(place))
            if maker := makers.get(path) or (is_link and makers.get(os.path.realpath(path))):
                fix = "rename one" if maker == name else "name that step in `needs` or `split`"
                raise UsageError(f"step {name}: its input {place} is an output of {maker}; {fix}")
        for pattern in step.split.files if step.split else ():
            _refuse_matching_outputs(name, _tidy(pattern), found)
    return found


def _refuse_matching_outputs(step: str, pattern: str, found: dict[str, list[Task]]) -> None:
    """They would be inputs from the second run on."""
    if glob.has_magic(pattern):
        outputs = (output for tasks in found.values() for task in tasks for output in task.outputs)
        for output in fnmatch.filter(outputs, pattern.replace("**/", "*")):
            if "**" in pattern or output.count("/") == pattern.count("/"):
                raise UsageError(f"step {step}: {pattern} would match the output {output}")


def refuse_clashing_urls(step: str, places: Iterable[str]) -> None:
    """HTCondor puts each in the job's folder under its last part."""
    taken = dict.fromkeys(_OUR_FILES, "poolgate's own file")
    for url in filter(is_url, places):
        if (other := taken.setdefault(url.rpartition("/")[2], url)) != url:
            raise UsageError(f"step {step}: one job cannot fetch {url}, as {other} has that name")


def _split(name: str, step: Step, earlier: dict[str, list[Task]], folder: Path) -> Iterator[Task]:
    if not (split := step.split):
        yield Task(WHOLE)
        return
    files = dict(each for pattern in split.files for each in _matches(name, pattern, folder))
    paths, tasks = list(files), earlier.get(split.step or "", [])
    starts = range(0, split.events or len(paths) or len(tasks), split.per_task)
    if len(starts) > MAX_TASKS:
        raise UsageError(f"step {name}: {len(starts)} tasks are over {MAX_TASKS}; raise per_task")
    for number, start in enumerate(starts):
        if split.events:
            yield Task(str(number), events=(start, min(split.per_task, split.events - start)))
        elif share := paths[start : start + split.per_task]:
            yield Task(files[share[0]], files=share)
        else:
            group = tasks[start : start + split.per_task]
            ranges = [task.events for task in group if task.events]
            events = (ranges[0][0], sum(count for _, count in ranges)) if ranges else None
            yield Task(group[0].name, follows=[task.name for task in group], events=events)


def _matches(step: str, pattern: str, folder: Path) -> Iterator[tuple[str, str]]:
    """Each file, and its task's name, which stays the same when other files are added."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    is_literal = is_url(pattern) or fixed == pattern
    found = [pattern] if is_literal else glob.glob(pattern, root_dir=folder, recursive=True)
    if not found:
        raise UsageError(f"step {step}: no file matches {pattern}")
    for path in sorted(found):
        name = os.path.splitext(path[fixed.rfind("/") + 1 :])[0]
        yield _tidy(path), re.sub(r"[^\w.+-]|^\.", "_", name, flags=re.ASCII)[-200:]


def _tidy(place: str) -> str:
    return place if is_url(place) else os.path.normpath(place)
