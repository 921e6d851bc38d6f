import pytest
from hypothesis import settings

from tests.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    # Never this host's own HTCondor.
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.setenv("POOLGATE_CE_CONFIG", "/dev/null")
    monkeypatch.delenv("POOLGATE_STATE_DIR", raising=False)
    return Workspace(tmp_path)
