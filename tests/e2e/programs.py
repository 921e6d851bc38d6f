"""Other people's programs: the one on PATH, or the distribution's, unpacked into the cache."""

import os
import platform
import shutil
import subprocess

from poolgate.testbed.packages import cached, host_suite, unpack


def program(name, package, path=None):
    """The words that run it."""
    if found := shutil.which(name):
        return [found]
    remedy = f"put {name} on PATH."
    suite = host_suite(remedy)
    prefix = cached(f"{package}-{suite}", lambda p: unpack(suite, p, package), remedy)
    libraries = prefix / f"usr/lib/{platform.machine()}-linux-gnu"
    found = f"LD_LIBRARY_PATH={libraries}:{libraries}/pulseaudio:{prefix}/lib/{libraries.name}"
    return ["env", found, str(prefix / (path or f"usr/bin/{name}"))]


def chromium(folder, *options):
    words = program("chromium", "chromium", "usr/lib/chromium/chromium")
    words += ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    words += ["--disable-background-networking", "--disable-component-update"]
    words += [f"--user-data-dir={folder}/chromium", *["--no-sandbox"] * (os.geteuid() == 0)]
    words += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *options]
    environment = os.environ | {"HOME": str(folder)}
    done = subprocess.run(
        words, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
