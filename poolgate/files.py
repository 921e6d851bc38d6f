"""Write files whole, so that a reader, a crash or a full disk never finds half of one."""

import errno
import fcntl
import fnmatch
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any

from poolgate.errors import PoolgateError

log = logging.getLogger(__name__)

STATE_FORMAT = 1
RESERVE = "reserve"
_RESERVE_STEP = 2**16
_reserve: ContextVar[Path | None] = ContextVar("reserve", default=None)


def exists(path: Path) -> bool:
    """Path.exists() would say no where we may not look. This raises."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.stat())
    return False


def listed(folder: Path, pattern: str = "*") -> list[Path]:
    """In order; none if there is no folder. Path.glob() would also give none on any error."""
    with suppress(FileNotFoundError):
        return sorted(folder / name for name in fnmatch.filter(os.listdir(folder), pattern))
    return []


def make_folder(path: Path) -> None:
    """Daemons and users read what we write, whatever the admin's umask."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(0o755)


def keep_reserve(path: Path, size: int) -> None:
    """Set this much of the disk aside, or what there is. Callers hold the lock."""
    with suppress(OSError), path.open("ab") as file:
        for offset in range(file.tell(), size, _RESERVE_STEP):
            os.posix_fallocate(file.fileno(), offset, _RESERVE_STEP)


def may_use_reserve[**P](write: Callable[P, None]) -> Callable[P, None]:
    """The reserve is free for that one write, or whatever filled the disk would take it too."""

    @wraps(write)
    def with_second_try(*arguments: P.args, **options: P.kwargs) -> None:
        try:
            write(*arguments, **options)
        except OSError as error:
            reserve, is_full = _reserve.get(), error.errno in (errno.ENOSPC, errno.EDQUOT)
            if not (is_full and reserve and reserve.exists()):
                raise
            size = reserve.stat().st_size
            reserve.unlink()
            try:
                write(*arguments, **options)
            finally:
                keep_reserve(reserve, size)

    return with_second_try


@may_use_reserve
def write_whole(
    path: Path, content: str | list[bytes] | Path, mtime: int | None = None, mode: int = 0o644
) -> None:
    """`content` is text, chunks of bytes, or the target of a link. Callers hold the lock."""
    make_folder(path.parent)
    # HTCondor skips dot files in config.d. A fixed name means that crashes leave no pile.
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        if isinstance(content, Path):
            draft.symlink_to(content)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                os.fchmod(file.fileno(), mode)
                file.writelines([content.encode()] if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            if mtime is not None:
                os.utime(draft, (mtime, mtime))
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer at a time, who may use the folder's reserve. The lock dies with its holder."""
    make_folder(folder)
    # Whoever can open the file can hold the lock, and so could hold up a ban.
    descriptor = os.open(folder / "lock", os.O_CREAT | os.O_WRONLY, 0o600)
    outer = _reserve.set(folder / RESERVE)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("Waiting for another poolgate to finish with %s", folder)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        _reserve.reset(outer)
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Whether some process has an exclusive lock on that file."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def read_state[T](path: Path, build: Callable[[dict[str, Any]], T]) -> T | None:
    """None if there is no such file."""
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("format")) != STATE_FORMAT:
            raise PoolgateError(f"{path} has format {version}; upgrade poolgate")
        return build(stored)
    except FileNotFoundError:
        return None
    except ValueError, KeyError, TypeError, AttributeError:
        raise PoolgateError(f"{path} is damaged; restore it, or delete it") from None


def write_state(path: Path, values: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format": STATE_FORMAT, **values}, indent=1) + "\n")
