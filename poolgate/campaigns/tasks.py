"""Split a campaign's steps into tasks, and refuse what could not work."""

import fnmatch
import glob
import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from poolgate.campaigns.schema import Campaign, Split, Step, is_url
from poolgate.errors import UsageError

MAX_TASKS, MAX_OUTPUTS = 1_000_000, 10_000_000  # in a step, and in all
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

    for name, files in _files_to_split(campaign, folder).items():
        step = campaign.steps[name]
        found[name] = tasks = list(_split(step, files, found))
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


def refuse_clashing_urls(step: str, common: Iterable[str], jobs: Iterable[Iterable[str]]) -> None:
    """HTCondor puts each in the job's folder under its last part."""

    def take(places: Iterable[str], taken: MutableMapping[str, str]) -> None:
        for url in filter(is_url, places):
            if (other := taken.setdefault(url.rpartition("/")[2], url)) != url:
                problem = f"one job cannot fetch {url}, as {other} has that name"
                raise UsageError(f"step {step}: {problem}")

    take(common, by_all := dict.fromkeys(_OUR_FILES, "poolgate's own file"))
    for own in jobs:
        take(own, ChainMap({}, by_all))


def _files_to_split(campaign: Campaign, folder: Path) -> dict[str, dict[str, str]]:
    """For each step, in order. What is too large is refused here, before any task is made."""
    found, tasks, outputs = {}, {"": 1}, 0
    for name in campaign.in_order():
        step = campaign.steps[name]
        split = step.split or Split(events=1)
        found[name] = dict(each for text in split.files for each in _matches(name, text, folder))
        parts = split.events or len(found[name]) or tasks[split.step or ""]
        tasks[name] = count = -(-parts // split.per_task)
        if count > MAX_TASKS:
            raise UsageError(f"step {name}: {count} tasks are over {MAX_TASKS}; raise per_task")
        if (outputs := outputs + count * len(step.outputs)) > MAX_OUTPUTS:
            raise UsageError(f"step {name}: with it, the campaign has over {MAX_OUTPUTS} outputs")
    return found


def _split(step: Step, files: dict[str, str], earlier: dict[str, list[Task]]) -> Iterator[Task]:
    if not (split := step.split):
        yield Task(WHOLE)
        return
    paths, tasks = list(files), earlier.get(split.step or "", [])
    starts = range(0, split.events or len(paths) or len(tasks), split.per_task)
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
    try:
        found = [pattern] if is_literal else glob.glob(pattern, root_dir=folder, recursive=True)
    except RecursionError:
        raise UsageError(f"step {step}: {pattern[:80]} goes through too many folders") from None
    if not found:
        raise UsageError(f"step {step}: no file matches {pattern}")
    for path in sorted(found):
        name = os.path.splitext(path[fixed.rfind("/") + 1 :])[0]
        yield _tidy(path), re.sub(r"[^\w.+-]|^\.", "_", name, flags=re.ASCII)[-200:]


def _tidy(place: str) -> str:
    return place if is_url(place) else os.path.normpath(place)
