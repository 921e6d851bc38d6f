import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
lazy from rich.console import Console

lazy from poolgate.testbed.demo import Demo


@click.command()
def demo() -> None:
    """On real pools on loopback: route a job, refuse an outsider, send pilots, and overflow.

    The host is left as it was, but for a cached copy of HTCondor where none is installed.

    \b
    Examples:
      poolgate demo
    """
    console = Console(markup=False, highlight=False, soft_wrap=True)
    started = time.monotonic()

    @contextmanager
    def step(title: str) -> Iterator[None]:
        console.print(f"\n[{time.monotonic() - started:3.0f} s] {title}", style="bold")
        with console.status("working"):
            yield

    def say(text: str) -> None:
        for line in text.strip().splitlines():
            console.print(f"        {line}".rstrip())

    Demo(step, say).run()
    console.print(f"\nThe demo passed in {time.monotonic() - started:.0f} s.", style="bold green")
