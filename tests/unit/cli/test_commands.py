from poolgate.policy.loading import load_policy


def test_init_writes_a_valid_policy_and_overwrites_none(workspace):
    workspace.run("init")
    assert load_policy(workspace.path).routes
    assert "exists" in workspace.run("init", status=1).stderr


def test_the_starters_commented_settings_are_valid_too(workspace):
    text = workspace.run("init", "--dry-run").stdout
    lines = [
        line.replace("# ", "", 1) if line.lstrip("# -{")[:1].islower() else line
        for line in text.partition("/var/lib/poolgate\n")[2].splitlines()
    ]
    policy = load_policy(workspace.write("all.yaml", "\n".join(lines)))
    assert policy.ce and policy.low_latency and policy.identity.trusted_services


def test_a_missing_policy_is_a_usage_error_with_the_remedy(workspace):
    assert "poolgate init" in workspace.run("check", status=2).stderr


def test_render_writes_a_folder_and_removes_what_no_longer_applies(workspace):
    output = workspace.folder / "out"
    workspace.policy(low_latency=True)
    workspace.run("render", "--role", "schedd", "-o", output, "--dry-run")
    assert not output.exists()
    workspace.run("render", "--role", "schedd", "-o", output)
    assert len(list(output.glob("config.d/*"))) == 2

    workspace.policy()
    workspace.run("render", "--role", "schedd", "-o", output, "--policy-path", "/etc/p.yaml")
    (identity,) = output.glob("config.d/*")
    assert "POOLGATE_POLICY = /etc/p.yaml\n" in identity.read_text()
    assert "no `ce` section" in workspace.run("render", "--role", "ce", status=2).stderr
