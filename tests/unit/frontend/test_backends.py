"""Another package's backend is found by its entry point."""

from pathlib import Path

import pytest

from poolgate.condor.host import Host
from poolgate.errors import UsageError
from poolgate.frontend.backends import backend_for
from poolgate.frontend.backends.interface import Context

PLUGIN = """
from poolgate.frontend.backends.local import LocalBackend
from poolgate.policy.backends import BackendSettings

class Cloudy(LocalBackend):
    class Settings(BackendSettings):
        region: str
"""


def test_a_plugin_brings_its_own_settings(workspace, monkeypatch):
    workspace.write("cloudy.py", PLUGIN)
    workspace.write("cloudy-1.dist-info/METADATA", "Name: cloudy\nVersion: 1\n")
    workspace.write(
        "cloudy-1.dist-info/entry_points.txt", "[poolgate.backends]\ncloudy = cloudy:Cloudy\n"
    )
    monkeypatch.syspath_prepend(workspace.folder)

    def settings(**backend):
        return (
            workspace.policy(frontend={"entries": {"a": {"site": "S", "backend": backend}}})
            .entry("a")
            .backend
        )

    backend = backend_for(
        settings(type="cloudy", region="north"), Context("f", "a", Host(), Path())
    )
    assert (type(backend).__name__, backend.settings.region) == ("Cloudy", "north")
    with pytest.raises(UsageError, match=r"a\.backend\.regoin: unknown key; did you mean 'region'"):
        settings(type="cloudy", regoin="north")
    with pytest.raises(UsageError, match=r"a\.backend\.type: .* did you mean 'cloudy'"):
        settings(type="cloudyy")
