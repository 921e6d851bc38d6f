"""Another package's backend is found by its entry point."""

from pathlib import Path

import pytest

from poolgate.condor.host import Host
from poolgate.errors import UsageError
from poolgate.files import write_whole
from poolgate.frontend.backends import backend_for
from poolgate.frontend.backends.interface import Context
from poolgate.frontend.backends.slurm_states import _exit_status
from poolgate.frontend.downtimes import Downtime, read_downtimes

CLOUD = {"type": "cloud", "provider": "openstack"} | dict.fromkeys(
    ("key", "secret_file", "image", "size"), "x"
)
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


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"backend": {"type": "slurm"}}, "give the entry a `container`"),
        ({"backend": {"type": "slurm", "options": "--array=1-9"}}, "needs --array=1-9 for itself"),
        ({"backend": {"type": "slurm", "options": "--chd=/"}}, "needs --chd=/ for itself"),
        ({"backend": {"type": "slurm", "ssh": "-oProxyCommand=x"}}, "not HOST or USER@HOST"),
        (
            {"backend": {"type": "local"}, "container": {"image": "/i", "binds": "/a,/b"}},
            "not /PATH",
        ),
        ({"backend": CLOUD | {"url": "http://cloud.example.org"}}, "not an https:// URL"),
        ({"backend": CLOUD}, "openstack needs `url`"),
        ({"backend": CLOUD | {"url": "https://a.example"}, "tarball": "t"}, "cannot reach a VM"),
    ],
)
def test_unsafe_or_useless_settings_are_refused(workspace, entry, message):
    with pytest.raises(UsageError, match=message):
        workspace.policy(frontend={"entries": {"a": {"site": "S", **entry}}})


@pytest.mark.parametrize(("printed", "status"), [("768", 3), ("3:0", 3), ("0:9", -9), ("9", -9)])
def test_both_of_squeues_ways_to_print_an_exit_status(printed, status):
    assert _exit_status(printed) == status


def test_downtimes_that_were_stored_before_drains_still_open(workspace):
    policy = workspace.policy()
    stored = '{"format": 1, "downtimes": [{"name": "a", "start": 1, "end": null, "reason": "x"}]}'
    write_whole(policy.state_dir / "frontend/downtimes.json", stored)
    assert read_downtimes(policy) == [Downtime("a", 1, None, "x", drain_by=0)]
