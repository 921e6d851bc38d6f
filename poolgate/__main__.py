"""Where the command starts. What needs no work is answered before anything slow is imported."""

import sys

from poolgate.usage import HELP, HELP_OPTIONS


def run() -> None:
    arguments = sys.argv[1:]
    if len(arguments) == 1 and arguments[0] in HELP_OPTIONS:
        print(HELP)
        return
    try:
        from poolgate.cli import main

        main(prog_name="poolgate")
    except KeyboardInterrupt:  # before click can catch it
        sys.exit("Aborted!")


if __name__ == "__main__":
    run()
