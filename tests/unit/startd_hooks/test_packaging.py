import resource
import shutil

import pytest

from poolgate.startd_hooks.packaging import build_tarball


def test_a_tarball_that_cannot_be_written_leaves_the_last_one(tmp_path, monkeypatch):
    monkeypatch.setattr("poolgate.startd_hooks.packaging._PROGRAMS", ["program"])
    shutil.copy(shutil.which("true"), tmp_path / "program")
    (output := tmp_path / "htcondor.tar.gz").write_text("good")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            build_tarball(tmp_path, tmp_path, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert output.read_text() == "good"
