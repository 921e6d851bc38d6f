"""Run a job and end as it did, a moment later. This runs alone, under any Python 3.6.

Slurm ends an allocation by signalling every process. If a job's script went first, and exited 0,
the starter would report a success. The pause lets the starter hear that it is an eviction.
"""

import os
import resource
import signal
import sys

PAUSE, PAUSE_IF_SIGNALLED = 1, 10
STASH = b"POOLGATE_LD_LIBRARY_PATH"


def _start(command: "list[str]") -> None:
    with open("/proc/self/environ", "rb") as file:  # Python has added to its own copy
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    environment = {name: value for name, _, value in entries if name != b"LD_LIBRARY_PATH"}
    stashed = environment.pop(STASH, b"")
    if stashed:
        environment[b"LD_LIBRARY_PATH"] = stashed
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(126)


def main() -> None:
    signals = set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    child = os.fork()
    if not child:
        _start(sys.argv[1:])
    pause, ended, status = PAUSE, 0, 0
    while not ended:
        received = signal.sigwaitinfo(signals)
        if received.si_pid == os.getppid():  # from the starter, which so knows
            os.kill(child, received.si_signo)
            pause = 0
        elif pause and received.si_signo == signal.SIGTERM:
            pause = PAUSE_IF_SIGNALLED
        ended, status = os.waitpid(child, os.WNOHANG)
    while pause:
        late = signal.sigtimedwait({signal.SIGTERM}, pause)
        pause = PAUSE_IF_SIGNALLED if late and late.si_pid != os.getppid() else 0
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
    sys.exit(os.WEXITSTATUS(status))


if __name__ == "__main__":
    main()
