from pathlib import Path

import click

from poolgate.cli.options import current_policy, dry_run_option, policy_option
from poolgate.cli.output import print_changes
from poolgate.cli.role_options import entry_option, pool_option, role_option, stands_for
from poolgate.deploy.roles import Role
lazy from poolgate.deploy.render import changes, role_files, write_files


@click.command()
@role_option
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write config.d/ and mapfiles.d/ below this folder.",
)
@click.option(
    "--policy-path",
    type=click.Path(path_type=Path),
    help="Where the policy will be on the target host. Default: where it is here.",
)
@entry_option
@pool_option
@policy_option
@dry_run_option
def render(
    role: Role, output: Path | None, policy_path: Path | None, entry: str | None,
    pool: str | None, dry_run: bool,
) -> None:  # fmt: skip
    """Print the files that `install` would write, or write them to a folder.

    \b
    Examples:
      poolgate render --role ce -o build/condor-ce
    """
    policy, path = current_policy()
    folder = output or Path()
    target = policy_path.absolute() if policy_path else path
    folders = (folder / "config.d", folder / "mapfiles.d")
    files = role_files(policy, target, role, *folders, stands_for(role, entry, pool))
    if output:
        changed = changes(files)
        if not dry_run:
            write_files(changed)
        print_changes(changed, dry_run)
        return
    for name, content in files.items():
        if isinstance(content, str):
            click.echo(f"# ==> {name} <==\n{content}")
        elif content:
            click.echo(f"# ==> {name} is a link to {content} <==")
