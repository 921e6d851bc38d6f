"""Names from the policy, for the shell to complete."""

from collections.abc import Callable, Iterable

import click

from poolgate.cli.options import current_policy
from poolgate.errors import PoolgateError
lazy from poolgate.policy.schema import Policy

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(names: Callable[[Policy], Iterable[str]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        try:
            with context.scope(cleanup=False):
                policy, _path = current_policy()
        except PoolgateError:
            return []  # the command itself will say what is wrong
        return sorted({name for name in names(policy) if name.startswith(begun)})

    return complete


lists = _completer(lambda policy: policy.all_lists)
entries = _completer(lambda policy: policy.entries)
entries_and_sites = _completer(
    lambda policy: [*policy.entries, *(entry.site for entry in policy.entries.values())]
)
flocks = _completer(lambda policy: policy.flocking)
institutions = _completer(lambda policy: policy.institutions)
