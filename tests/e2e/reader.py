"""Somebody who does what the docs say, with a testbed in place of the hosts that they name."""

import re
import sys
from pathlib import Path

import yaml

from tests.manual import CHECKOUT, examples, inline_code

POLICY = "/etc/poolgate/poolgate.yaml"
_SYSTEM_PATH = r"(?<![\w.~/-])/(?:etc|opt|var|usr/local|cvmfs|scratch)\b"


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


class Reader:
    """A place is a page, or `PAGE#ANCHOR`. `shell` runs a command, as `Testbed.run` does."""

    def __init__(self, root, shell, places):
        self.root, self._shell = root, shell
        self.stand_ins = {}  # what the reader types in place of a page's words
        self.env = {}
        self._policy = {}
        self.left = [e for e in examples() if e.needs_a_walk and any(map(e.is_in, places))]
        for name in ("examples", "packaging"):
            (root / name).symlink_to(CHECKOUT / name)

    def local(self, text):
        """With the stand-ins, and the system's folders moved into the testbed."""
        names = sorted(self.stand_ins, key=len, reverse=True)
        pattern = "|".join([*(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names), _SYSTEM_PATH])
        text = re.sub(pattern, lambda m: self.stand_ins.get(m[0], f"{self.root}{m[0]}"), text)
        assert not re.search(r"example\.(org|edu|com)", text), f"a host has no stand-in: {text}"
        return text

    def path(self, name):
        """A system path, whose folder now exists in the testbed."""
        path = Path(self.local(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def pretend_installed(self):
        self.path("/opt/poolgate/bin/poolgate").symlink_to(
            Path(sys.executable).with_name("poolgate")
        )

    def example(self, place):
        """Its first policy."""
        found = next(each for each in examples("policy") if each.is_in(place))
        return yaml.safe_load(self.local(found.text))

    def edit(self, additions):
        self._policy = _merged(self._policy, additions)
        self.path(POLICY).write_text(yaml.safe_dump(self._policy))

    def _take(self, place, kind, until):
        """The place's next examples: through the first that has `until` in it, or all."""
        taken = [each for each in self.left if each.is_in(place) and each.kind == kind]
        if until is not None:
            taken = taken[: [until in each.text for each in taken].index(True) + 1]
        assert taken, f"{place} has no {kind} left"
        self.left = [each for each in self.left if each not in taken]
        return taken

    def text(self, place, kind="command"):
        """The next one, for the test to use."""
        return self.local(self._take(place, kind, "")[0].text)

    def bash(self, script, status=0, env=None, **where):
        words = ("bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{script}")
        done = self._shell(*words, env=self.env | (env or {}), **where)
        assert done.returncode == status, f"{script}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stdout
        return done.stdout

    def run(self, place, until=None, first="", **options):
        """Its next commands, in one shell. They must print what the page shows."""
        taken = self._take(place, "command", until)
        said = self.bash("\n".join([first, *(self.local(each.text) for each in taken)]), **options)
        for example in taken:
            parts = (" ".join(part.split()) for part in self.local(example.shown).split("..."))
            pattern = ".*".join(map(re.escape, parts))
            assert re.search(pattern, " ".join(said.split())), f"{example} does not show:\n{said}"
        return said

    def run_inline(self, page, command, **options):
        """A command from a table or a sentence."""
        assert command in inline_code(page), f"{page} no longer says `{command}`"
        return self.bash(self.local(command), **options)

    def as_cron(self, line, **variables):
        """A line of /etc/cron.d, with cron's environment."""
        found = re.fullmatch(r"(?:[\d*/,-]+ +){5}root +([^%]+)", line.strip())
        assert found, line
        bare = {"HOME": self.root, "LOGNAME": "root", "SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
        settings = (f"{name}={value}" for name, value in (bare | variables).items())
        return self._shell("env", "-i", *settings, "/bin/sh", "-c", found[1])
