import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that has your shell complete commands, options and the policy's names.

    Save it as below, and start a new shell. zsh must have run compinit first.

    \b
    Examples:
      poolgate completion bash >> ~/.bashrc
      poolgate completion zsh >> ~/.zshrc
      poolgate completion fish > ~/.config/fish/completions/poolgate.fish
    """
    script = _SHELLS[shell](context.find_root().command, {}, "poolgate", "_POOLGATE_COMPLETE")
    click.echo(script.source())
