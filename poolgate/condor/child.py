"""Work in a child process, where HTCondor's library can crash or run for ever and harm nothing."""

import faulthandler
import gc
import logging
import os
import pickle
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from poolgate.condor.expressions import tree_of
from poolgate.errors import PoolgateError

log = logging.getLogger(__name__)

CPU_SECONDS, WALL_SECONDS, MEMORY_BYTES = 10.0, 60.0, 1024**3


class TooCostlyError(Exception):
    """The child crashed, or passed a limit."""


def in_child[T](work: Callable[[], T], waits: float = 0, extra_cpu: float = 0) -> T:
    """Its result, or its PoolgateError or OSError. `waits` and `extra_cpu` add to its seconds."""
    tree_of("true")  # so that the bindings are loaded once
    source, sink = os.pipe()
    with open(source, "rb") as answers:
        with open(sink, "wb") as answer:
            if not (child := os.fork()):
                with suppress(BaseException):
                    gc.freeze()  # a sweep of the parent's objects would count as the work's time
                    _let_go_of_files(but=sink)
                    cpu_seconds = CPU_SECONDS + extra_cpu
                    _limit_this_process(cpu_seconds, WALL_SECONDS + waits + 2 * extra_cpu)
                    pickle.dump(_outcome(work), answer)
                    answer.flush()
                    os._exit(0)
                os._exit(1)
        said = answers.read()
    if os.waitpid(child, 0)[1]:
        raise TooCostlyError
    outcome: T | Exception = pickle.loads(said)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _outcome[T](work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except (PoolgateError, OSError) as error:
        return error
    except MemoryError, RecursionError:
        raise
    except Exception:
        log.exception("an evaluation failed, and counts as too costly")
        raise


def _let_go_of_files(but: int) -> None:
    """The parent's ports, locks and pipes. Objects hold their numbers, so those stay taken."""
    held = {int(name) for name in os.listdir("/proc/self/fd")}
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in held - {0, 1, 2, but, nothing}:
        os.dup2(nothing, number, inheritable=False)


def _limit_this_process(cpu_seconds: float, wall_seconds: float) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    with suppress(ValueError):  # there is a lower limit already
        resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY_BYTES,) * 2)
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, wall_seconds)  # another thread may have held a lock
