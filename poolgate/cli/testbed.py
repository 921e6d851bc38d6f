import os
import tempfile
from pathlib import Path

import click

from poolgate.cli.options import dry_run_option
from poolgate.cli.output import waits_for
from poolgate.errors import PoolgateError
from poolgate.testbed.accounts import CE_ACCOUNTS, PEOPLE
from poolgate.testbed.testbed import DESCRIPTION, POOLS, SLURM, Testbed
lazy from poolgate.testbed.layout import create

dir_option = click.option(
    "--dir",
    "root",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="POOLGATE_TESTBED",
    default=Path(tempfile.gettempdir(), f"poolgate-testbed-{os.geteuid()}"),
    show_default=True,
    help="The testbed's folder; also $POOLGATE_TESTBED.",
)


@click.group()
def testbed() -> None:
    """Try a policy by hand, on real HTCondor pools on loopback: submit side, CE, site, gateway.

    \b
    Examples:
      poolgate testbed up
      poolgate testbed run -- poolgate install --role schedd
      poolgate testbed down
    """


@testbed.command()
@click.option("--slurm", is_flag=True, help="Also start a Slurm cluster, with apptainer.")
@dir_option
@dry_run_option
@waits_for("the pools to boot; the first time, HTCondor may have to be unpacked")
def up(root: Path, slurm: bool, dry_run: bool) -> None:
    """Start the pools, and leave them running.

    \b
    Examples:
      poolgate testbed up
      poolgate testbed up --slurm --dir /tmp/trial
    """
    if (root / DESCRIPTION).exists():
        raise PoolgateError(f"there is a testbed in {root}; `poolgate testbed down` removes it")
    if dry_run:
        click.echo(f"would start a testbed in {root}")
        return
    bed = create(root)
    try:
        bed.start(*POOLS, *[SLURM] * slurm, attached=False)
    except BaseException:
        bed.stop()
        raise
    people = ", ".join(PEOPLE) if bed.accounts.multi_user else "alice (you)"
    click.echo(
        f"The testbed is up, in {root}\n"
        f"  policy   {bed.policy}\n"
        f"  list     {bed.www / 'users.txt'}, served on port {bed.web_port}\n"
        f"  CE       {bed.pools['ce'].address}, schedd {bed.pools['ce'].schedd}\n"
        f"  people   {people}\n"
        "Try:\n"
        "  poolgate testbed run -- poolgate install --role ce\n"
        "  poolgate testbed run -- poolgate install --role schedd\n"
        "  poolgate testbed run --user alice -- condor_submit hello.sub\n"
        "  poolgate testbed run -- poolgate explain 1.0\n"
        "  poolgate testbed down"
    )


@testbed.command(context_settings={"allow_interspersed_args": False})
@dir_option
@click.option(
    "--pool",
    type=click.Choice(POOLS),
    default="submit",
    show_default=True,
    help="Whose config it gets.",
)
@click.option(
    "--user",
    type=click.Choice([*PEOPLE, *CE_ACCOUNTS]),
    metavar="NAME",
    help="Run as this person, in their home. Default: as the admin, here.",
)
@click.argument("command", nargs=-1, required=True)
def run(root: Path, pool: str, user: str | None, command: tuple[str, ...]) -> None:
    """Run COMMAND with a pool's config and tools.

    \b
    Examples:
      poolgate testbed run --pool site -- condor_q -allusers
    """
    bed = Testbed(root)
    if not bed.is_running():
        raise PoolgateError(f"the testbed in {root} has stopped; run `testbed down`, then `up`")
    if user:
        os.chdir(bed.accounts.home(user))
    words = [*bed.accounts.command_prefix(user), *command]
    os.execvpe(words[0], words, bed.environment(pool, user))


@testbed.command()
@dir_option
@dry_run_option
@waits_for("the pools to stop")
def down(root: Path, dry_run: bool) -> None:
    """Stop the pools, and delete the testbed's folder.

    \b
    Examples:
      poolgate testbed down --dir /tmp/trial
    """
    bed = Testbed(root)
    if not dry_run:
        bed.remove()
    click.echo(f"{'would remove' if dry_run else 'removed'} the testbed in {root}")
