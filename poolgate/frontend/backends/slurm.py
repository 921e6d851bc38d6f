"""Pilots as tasks of Slurm job arrays, submitted here or through ssh.

Slurm forgets a job soon after its end, so each pilot also has a file, FOLDER/TAG/ENTRY/BATCH/
NAME.pilot, from before it is submitted until it is removed.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from poolgate.frontend.backends.interface import Backend, Batch, Context, Pilot, batch_of
from poolgate.frontend.backends.slurm_shell import Shell
from poolgate.frontend.backends.slurm_states import ENDED, NO_FOLDER, Task, as_pilot
from poolgate.memo import Memo
from poolgate.policy.backends import SlurmSettings
from poolgate.startd_hooks.specs import MEGABYTE, TARBALL

ARRAY_SIZE = 1000  # Slurm's default limit
_FIELDS = (
    "Name", "Comment", "ArrayJobID", "ArrayTaskID", "State", "SubmitTime", "StartTime", "exit_code",
    "Reason",
)  # fmt: skip
_MARKER = re.compile(r"\./([^/]+)/\w+/(\w+-\d+)\.pilot:(.*)")
_MARK = "--- files ---"
# Another entry's files may be going while they are listed.
_LIST = f"""\
SLURM_TIME_FORMAT=%s squeue --me --noheader --array --states=all --all \
--Format='{",".join(f"{field}:|" for field in _FIELDS)}'
echo '{_MARK}'
find . -name '*.pilot' -exec grep -sH '' {{}} + || true
"""


class SlurmBackend(Backend):
    Settings = SlurmSettings

    def __init__(self, settings: SlurmSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._shell = Shell(settings, context)

    def pilots(self) -> list[Pilot]:
        tasks, users = self._look()
        # One whose file is gone has been removed, and is on its way out.
        names = {*users, *(name for name, task in tasks.items() if task.state not in ENDED)}
        pilots = [as_pilot(name, tasks.get(name), users.get(name)) for name in sorted(names)]
        if failed := {p.name: p for p in pilots if p.exit_status}:
            tails = [f'echo "{name} $(tail -n 1 {self._log(name)} 2>/dev/null)"' for name in failed]
            for line in self._shell.run(*tails).splitlines():
                name, _, words = line.partition(" ")
                if name in failed and not failed[name].detail:
                    failed[name].detail = "".join(filter(str.isprintable, words))[:300]
        return pilots

    def submit(self, batch: Batch) -> None:
        folder, lines = f"{self.context.entry}/{batch.folder.name}", []
        files = {name: batch.folder / name for name in batch.files}
        if tarball := files.get(TARBALL):  # it is sent once, and then shared by hard links
            kept = f"htcondor-{tarball.stat().st_size}-{int(tarball.stat().st_mtime)}.tar.gz"
            if self._shell.run(f"test ! -e {kept} || echo found"):
                del files[TARBALL]
                lines.append(f"ln {kept} {folder}/{TARBALL}")
            else:  # some file systems have none, and then get it each time
                lines.append(f"ln {folder}/{TARBALL} {kept} 2>/dev/null || true")
                lines.append("find . -maxdepth 1 -name 'htcondor-*' -links 1 -exec rm -f {} +")
        contents = {name: path.read_bytes() for name, path in files.items()}
        contents["pilot.sh"] = self._batch_script(batch).encode()
        arrived = self._shell.upload(batch.folder.name, contents)
        lines = [
            "home=$PWD",
            f"trap 'cd \"$home\"; rm -rf {arrived}; {_forget_if_empty(folder)}' EXIT",
            f"mkdir -p {self.context.entry}; mv {arrived} {folder}",
            *lines,
            f"cd {folder}",
        ]
        for first in range(0, len(batch.names), ARRAY_SIZE):
            names = batch.names[first : first + ARRAY_SIZE]
            markers = " ".join(f"{name}.pilot" for name in names)
            sbatch = shlex.join(self._sbatch(batch, first, len(names)))
            lines.append(f"for file in {markers}; do echo {quote(batch.user or '')} >$file; done")
            lines.append(f"{sbatch} || {{ rm {markers}; exit 1; }}")
        self._shell.run(*lines)

    def withdraw(self, names: Sequence[str]) -> None:
        # scancel tests the state and then acts, so only a hold keeps a job from starting between.
        if ids := self._ids(names, "PENDING"):
            self._shell.run(f"scontrol hold {','.join(ids)} || true")
            self._shell.run(f"scancel --state=PENDING {' '.join(ids)} || true")
        tasks, _ = self._look(fresh=True)
        self._forget(
            name for name in names if name not in tasks or tasks[name].state == "CANCELLED"
        )

    def remove(self, names: Sequence[str]) -> None:
        if names and (ids := self._ids(names)):
            self._shell.run(f"scancel --quiet {' '.join(ids)}")
        self._forget(names)

    def _ids(self, names: Sequence[str], state: str | None = None) -> list[str]:
        tasks, _ = self._look(fresh=True)
        found = (tasks[name] for name in names if name in tasks)
        return [t.id for t in found if t.state not in ENDED and state in (None, t.state)]

    def _forget(self, names: Iterable[str]) -> None:
        folders = {name: f"{self.context.entry}/{batch_of(name)}" for name in names}
        lines = [f"rm -f {path}/{name}.pilot {self._log(name)}" for name, path in folders.items()]
        if lines:
            self._shell.run(*lines, *map(_forget_if_empty, set(folders.values())))

    def _log(self, name: str) -> str:
        return f"{self.context.entry}/{batch_of(name)}/{name}.log"

    def _job_name(self) -> str:
        return f"poolgate-{self.context.frontend}-{self.context.entry}"

    def _look(self, fresh: bool = False) -> tuple[dict[str, Task], dict[str, str | None]]:
        """By name: the pilots in the queue, and the users of those that have a file."""
        key = ("squeue", *self._shell.identity)
        memo = Memo() if fresh else self.context.memo
        queue, _, files = memo.get(key, lambda: self._shell.run(_LIST)).partition(_MARK)
        tasks, users = {}, {}
        for line in queue.splitlines():
            job_name, comment, array, index, *rest = [*line.split("|"), *[""] * 4]
            batch, _, first = comment.partition("+")
            if job_name == self._job_name() and batch.isalnum() and f"{first}{index}".isdigit():
                tasks[f"{batch}-{int(first) + int(index)}"] = Task(f"{array}_{index}", *rest[:5])
        for line in files.splitlines():
            if (found := _MARKER.fullmatch(line)) and found[1] == self.context.entry:
                users[found[2]] = unquote(found[3]) or None
        return tasks, users

    def _sbatch(self, batch: Batch, first: int, count: int) -> list[str]:
        entry, settings = batch.entry, self.settings
        given = {option.partition("=")[0] for option in settings.options}
        takes_memory = given.isdisjoint({"--mem-per-cpu", "--mem-per-gpu"})
        return [
            "sbatch",
            "--nodes=1",
            "--ntasks=1",
            f"--cpus-per-task={entry.cpus}",
            *[f"--mem={entry.memory // MEGABYTE}M"] * takes_memory,
            *[f"--gres=gpu:{entry.gpus}"] * bool(entry.gpus),
            f"--time={-(-entry.walltime // 60)}",
            *[f"--partition={settings.partition}"] * bool(settings.partition),
            *settings.options,
            f"--job-name={self._job_name()}",
            f"--comment={batch.folder.name}+{first}",
            f"--array=0-{count - 1}",
            "--no-requeue",
            "--output=/dev/null",
            "pilot.sh",
            str(first),
        ]

    def _batch_script(self, batch: Batch) -> str:
        lines = [
            "#!/bin/bash",
            f"name={batch.folder.name}-$(($1 + SLURM_ARRAY_TASK_ID))",
            f'test -e "$name.pilot" || exit {NO_FOLDER}',
            'exec >"$name.log" 2>&1',
            *self.settings.setup,
            'cd "$SLURM_SUBMIT_DIR"',
            # So that `scancel --batch --signal=TERM` reaches the pilot, which drains.
            f'exec python3 {shlex.join(batch.command)} "$name"',
        ]
        return "\n".join(lines) + "\n"


def _forget_if_empty(folder: str) -> str:
    return f'ls "{folder}"/*.pilot >/dev/null 2>&1 || rm -rf "{folder}"'
