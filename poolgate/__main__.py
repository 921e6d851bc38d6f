"""Where the command starts. What needs no work is answered before anything slow is imported."""

import gc
import sys

from poolgate.usage import HELP, HELP_OPTIONS


def run() -> None:
    arguments = sys.argv[1:]
    if len(arguments) == 1 and arguments[0] in HELP_OPTIONS:
        print(HELP)
        return
    gc.set_threshold(20_000)  # imports and lists make many objects, and hardly any garbage
    try:
        note = None
        if "--due" in arguments:
            from poolgate import idle

            if idle.nothing_is_due():
                return
            note = idle.Note()
        from poolgate.cli import main

        main(prog_name="poolgate", obj=note)
    except KeyboardInterrupt:  # before click can catch it
        sys.exit("Aborted!")


if __name__ == "__main__":
    run()
