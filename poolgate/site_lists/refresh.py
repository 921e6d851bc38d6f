"""Bring stored lists up to date, side by side, and keep the last good one of any that fails."""

import time
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from poolgate.errors import PoolgateError
from poolgate.files import locked, may_use_reserve
from poolgate.policy.schema import Policy
from poolgate.site_lists.bounds import in_background
from poolgate.site_lists.former import former_people
from poolgate.site_lists.guard import Change, compare, doubt, with_old_bans
from poolgate.site_lists.listing import Listing, SourceError
from poolgate.site_lists.sources import Reading, SourceReader, describe, is_own_word, origin_of
from poolgate.site_lists.store import Status, Store

_NO_MEMORY = "there is too little memory for it"


@dataclass
class Outcome:
    name: str
    members: int = 0
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    error: str | None = None
    problems: list[str] = field(default_factory=list)  # lines that were not understood
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Attempt:
    started: float
    last: Status
    listing: Listing | None = None  # None: keep what is stored
    change: Change = field(default_factory=Change)
    reading: Reading | None = None  # None: no source vouched for the result
    errors: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # new ones only: the admin cannot mend them


@dataclass
class Refresher:
    policy: Policy
    store: Store
    accept_shrink: Collection[str] = ()  # names of lists
    dry_run: bool = False

    def is_due(self, name: str) -> bool:
        return self.is_local(name) or time.time() >= self.due_at(name)

    def is_local(self, name: str) -> bool:
        """Whether it is a file, which is cheap enough to read at each run."""
        spec = self.policy.all_lists[name]
        return isinstance(spec.source[0], Path) and spec.format != "siteconf"

    def due_at(self, name: str) -> float:
        """When its source has to be asked again, as a Unix time."""
        spec = self.policy.all_lists[name]
        try:
            status = self.store.status(name)
        except PoolgateError:
            return 0  # the refresh will report it
        origins = [origin_of(spec, source, self._is_ban(name)) for source in spec.source]
        if status.error or status.reading.origin not in origins or status.attempted > time.time():
            return 0
        # Cron's ticks jitter; without slack, a list would wait a whole tick longer.
        return status.attempted + spec.refresh - min(30, spec.refresh / 10)

    def refresh(self, names: list[str]) -> Iterator[Outcome]:
        """Yield each list's outcome as soon as it is stored. No lock is held during downloads."""
        attempts = {in_background(partial(self._attempt, name)): name for name in names}
        while attempts:
            done = wait(attempts, return_when=FIRST_COMPLETED).done.pop()
            name = attempts.pop(done)
            try:
                with nullcontext() if self.dry_run else locked(self.store.state_dir):
                    outcome = self._commit(name, done.result())
            except (OSError, PoolgateError, MemoryError) as error:
                kept = 0 if done.exception() else done.result().last.count
                outcome = Outcome(name, kept, error=str(error) or _NO_MEMORY)
            if outcome:
                yield outcome
            else:
                attempts[in_background(partial(self._attempt, name))] = name

    def _is_ban(self, name: str) -> bool:
        return name in self.policy.identity.ban

    def _attempt(self, name: str) -> _Attempt:
        attempt = _Attempt(time.time(), self.store.status(name))
        for source in self.policy.all_lists[name].source:
            try:
                self._try_source(name, source, attempt)
                break
            except (SourceError, OSError) as error:
                own_file = isinstance(error, OSError) and str(error.filename) == str(source)
                reason = getattr(error, "strerror", None) if own_file else error
                attempt.errors.append(f"{describe(source)}: {reason}")
            except MemoryError:
                attempt.errors.append(f"{describe(source)}: {_NO_MEMORY}")
        return attempt

    def _try_source(self, name: str, source: str | Path, attempt: _Attempt) -> None:
        spec, is_ban = self.policy.all_lists[name], self._is_ban(name)
        accepted = name in self.accept_shrink
        reader = SourceReader(
            spec, is_ban, Listing if accepted else partial(self.store.listing, name)
        )
        new, reading = reader.read(source, attempt.last.reading)
        if new is None:
            attempt.listing, attempt.change, attempt.reading = None, Change(), reading
            return
        if new.problems and not new.members:
            raise SourceError(f"nothing in it is a member; {new.problems[0]}")
        last = self.store.listing(name) if attempt.last.digest else None
        change = compare(last, new)
        trusted = accepted or is_own_word(spec, source)
        reason = None if trusted else doubt(last, new, change, spec.is_by_line)
        if last:
            new.former_people = former_people(last, new, self.policy.identity)
        known = set(last.remarks if last else ())
        attempt.remarks = [remark for remark in new.remarks if remark not in known]
        # A bad line may have been someone's ban, and a mirror may lag.
        if is_ban and last and (reason or new.problems or source != spec.source[0]):
            new = with_old_bans(attempt.listing or last, new)
            attempt.listing, attempt.change = new, (change := compare(last, new))
        if reason:
            remedy = f"if that is right, run `poolgate lists refresh {name} --accept-shrink`"
            raise SourceError(f"{reason}; {remedy}")
        attempt.listing, attempt.change, attempt.reading = new, change, reading

    def _commit(self, name: str, attempt: _Attempt) -> Outcome | None:
        """None if another refresh has changed the list that the attempt was judged against."""
        status = self.store.status(name)
        outcome = Outcome(name)
        overtaken = attempt.started < status.attempted <= time.time() and status.error is None
        if status.digest != attempt.last.digest and not overtaken:
            return None
        if not overtaken:
            status = self._apply(name, replace(status, attempted=attempt.started), attempt, outcome)
        outcome.members, outcome.error, outcome.problems = (
            status.count,
            status.error,
            status.problems,
        )
        if attempt.reading:
            outcome.warnings += attempt.remarks
            outcome.warnings += [f"used a mirror, after {error}" for error in attempt.errors]
        stale = status.staleness(self.policy.all_lists[name])
        if stale and not self._is_ban(name):
            outcome.warnings.append(stale)
        return outcome

    def _apply(self, name: str, status: Status, attempt: _Attempt, outcome: Outcome) -> Status:
        if attempt.reading:
            status.confirmed, status.error, status.reading = attempt.started, None, attempt.reading
        else:
            status.error = "; ".join(attempt.errors)
        if new := attempt.listing:
            vars(outcome).update(vars(attempt.change))
            status.problems, status.count = new.problems, len(new.members)
            if not attempt.reading:  # what is stored is now no source's own content
                status.reading = Reading()
        if not self.dry_run:
            self._store(name, status, attempt)
        return status

    @may_use_reserve
    def _store(self, name: str, status: Status, attempt: _Attempt) -> None:
        with self.store.logged(name, attempt.change):
            self.store.save(name, status, attempt.listing)
