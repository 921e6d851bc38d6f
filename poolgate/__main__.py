"""Where the command starts. What needs no work is answered before anything slow is imported."""

import gc
import os
import sys

from poolgate.usage import HELP, HELP_OPTIONS
lazy from poolgate import idle
lazy from poolgate.cli import main


def run() -> None:
    try:
        _answer(sys.argv[1:])
    except KeyboardInterrupt:  # before click can catch it
        sys.exit("Aborted!")
    finally:
        try:
            print(end="", flush=True)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries again as it ends
            is_quiet = isinstance(error, BrokenPipeError)
            sys.exit(1 if is_quiet else f"error: cannot write the output: {error.strerror}")


def _answer(arguments: list[str]) -> None:
    if len(arguments) == 1 and arguments[0] in HELP_OPTIONS:
        print(HELP)
        return
    gc.set_threshold(20_000)  # imports and lists make many objects, and hardly any garbage
    note = None
    if "--due" in arguments:
        if idle.nothing_is_due():
            return
        note = idle.Note()
    main(prog_name="poolgate", obj=note)


if __name__ == "__main__":
    run()
