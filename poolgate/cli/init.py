from importlib.resources import files
from pathlib import Path

import click

from poolgate.cli.options import dry_run_option, policy_option, policy_path
from poolgate.errors import PoolgateError
from poolgate.files import write_whole


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@policy_option
@dry_run_option
def init(file: Path | None, dry_run: bool) -> None:
    """Write a commented policy to start from, to FILE or the policy's usual place.

    \b
    Examples:
      poolgate init ./poolgate.yaml
    """
    text = (files("poolgate.policy") / "starter.yaml").read_text()
    if dry_run:
        click.echo(text, nl=False)
        return
    path = file or policy_path()
    if path.exists():
        raise PoolgateError(f"{path} exists; name another file, or print one with --dry-run")
    write_whole(path, text)
    click.echo(f"wrote {path}; edit it, then run `poolgate check -c {path}`")
