"""A folder with a policy, and the command run in it with no HTCondor in reach."""

import yaml
from click.testing import CliRunner

from poolgate.cli import main
from poolgate.policy.loading import load_policy
from poolgate.site_lists.store import Store


def dns(count, start=0):
    return [f"/DC=test/OU=People/CN=User {number:07}" for number in range(start, start + count)]


def lines(members):
    return "".join(f"{member}\n" for member in members)


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "poolgate.yaml"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def policy(self, **sections):
        self.write(self.path.name, yaml.safe_dump({"state_dir": "state", **sections}))
        return load_policy(self.path)

    def run(self, *arguments, status=0):
        words = ["-c", str(self.path), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def refresh(self, *arguments, status=0):
        return self.run("lists", "refresh", *arguments, status=status)

    def members(self, name="users"):
        return self.run("lists", "show", name).stdout.splitlines()

    @property
    def store(self):
        return Store(self.folder / "state")
