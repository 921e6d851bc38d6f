import pytest

from poolgate.files import exists, listed


def test_what_is_absent_is_told_from_what_is_out_of_reach(tmp_path):
    (tmp_path / "file").touch()
    (loop := tmp_path / "loop").symlink_to("loop")  # root may look anywhere else
    assert exists(tmp_path / "file") and listed(tmp_path, "f*") == [tmp_path / "file"]
    assert not exists(tmp_path / "absent") and listed(tmp_path / "absent") == []
    for look in (exists, listed):
        with pytest.raises(OSError, match="symbolic links"):
            look(loop)
