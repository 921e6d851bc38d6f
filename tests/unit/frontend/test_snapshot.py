from poolgate.frontend import snapshot


def test_an_endless_snapshot_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 2**21)
    said = workspace.run("frontend", "plan", "--snapshot", "/dev/zero", status=2)
    assert "it is over 500 MB" in said.stderr
