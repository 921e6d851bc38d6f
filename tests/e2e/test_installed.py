"""The demo, from poolgate installed outside the checkout: as root, and as an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
# setpriv still has root's access when it starts a program, and env does not.
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def folder(root):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def install(folder, requirement):
    """Into a venv that every user can run, which rules out a Python in root's home."""
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        usable = [*AS_NOBODY, python, "-c", "import sys; assert sys.version_info >= (3, 15)"]
        if subprocess.run(usable, capture_output=True, check=False).returncode == 0:
            break
    else:
        pytest.fail("this test needs Python 3.15 or newer where every user can run it")
    run(python, "-m", "venv", "--without-pip", folder / "venv", umask=0o022)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    run(*pip, "install", "-c", CHECKOUT / "constraints.txt", requirement, umask=0o022)
    return folder / "venv/bin/poolgate"


@pytest.fixture
def sources(folder):
    """A repository of the working tree, so that uncommitted work is tested too."""
    copy = folder / "sources"
    shutil.copytree(CHECKOUT / "poolgate", copy / "poolgate")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *arguments)
    return copy


def test_from_a_git_url_as_root(folder, sources):
    said = run(install(folder, f"git+file://{sources}"), "demo", cwd=folder)
    assert "hello from sitealice" in said and "Bob is not on the list" in said
    assert "on the priority pilot" in said and "GLIDEIN_USER" in said


def test_from_a_wheel_as_an_ordinary_user_with_an_empty_cache(folder, sources):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, sources)
    poolgate = install(folder, next(folder.glob("poolgate-*.whl")))
    home = folder / "home"
    home.mkdir()
    os.chown(home, 65534, 65534)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("POOLGATE_", "XDG_"))}
    said = run(*AS_NOBODY, poolgate, "demo", cwd=home, env=environment | {"HOME": str(home)})
    assert "hello from nobody" in said and "so the list changes" in said
