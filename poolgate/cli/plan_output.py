"""Print a plan, alone or with the live state that it was made from."""

from typing import Any

import click

from poolgate.cli.output import print_json, print_table
from poolgate.frontend.plan import Plan
from poolgate.frontend.summary import summarise
lazy from poolgate.frontend.service import Cycle

_PLAN_COLUMNS = ["wanted", "granted", "surplus", "limit"]


def print_plan(plan: Plan, as_json: bool) -> None:
    result: dict[str, Any] = plan.to_json() | {"unknown_schedds": []}
    if as_json:
        print_json(result)
        return
    rows = [[name, *_plan_cells(each)] for name, each in result["entries"].items()]
    print_table(["entry", *_PLAN_COLUMNS], [row for row in rows if any(row[1:])])
    _print_jobs(result)


def print_cycle(cycle: Cycle, as_json: bool) -> None:
    result = summarise(cycle)
    if as_json:
        print_json(result)
        return
    entries = result["entries"].items()
    print_table(
        ["entry", "pilots", "waiting", *_PLAN_COLUMNS, "state"],
        [[name, e["present"], e["waiting"], *_plan_cells(e), _state(e)] for name, e in entries],
    )
    if used := [[n, *_shares(e, "occupancy", "suitability")] for n, e in entries if "usage" in e]:
        print_table(["entry", "occupancy", "suitability"], used)
    if links := result["links"].items():
        print_table(
            ["link", "limit", "I/O jobs", "waiting", "efficiency", "when fed"],
            [
                [
                    n,
                    k["limit"],
                    k["running"],
                    k["waiting"],
                    *_shares(k, "efficiency", "fed_efficiency"),
                ]
                for n, k in links
            ],
        )
    _print_jobs(result)


def _plan_cells(entry: dict[str, Any]) -> list[object]:
    return [entry["wanted"], entry["granted"], sum(entry["surplus"].values()), entry["limit"] or ""]


def _state(entry: dict[str, Any]) -> str:
    return ": ".join(filter(None, [entry["state"], entry["detail"]]))


def _shares(values: dict[str, Any], *keys: str) -> list[str]:
    return ["-" if values[key] is None else f"{values[key]:.2f}" for key in keys]


def _print_jobs(result: dict[str, Any]) -> None:
    counts = (f"{n} {name.replace('_', ' ')}" for name, n in result["jobs"].items() if n)
    click.echo(f"jobs: {', '.join(counts) or 'none idle'}")
    if result["unknown_schedds"]:
        click.echo(f"no answer from: {', '.join(result['unknown_schedds'])}")
