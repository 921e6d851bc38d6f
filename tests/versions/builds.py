"""conda-forge's builds of HTCondor, which have its tools and libraries but not its daemons."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from poolgate.condor.host import Host

VERSIONS = ("23.0", "24.0", "25")


def host_with(tools):
    return Host(os.environ | {"PATH": f"{tools}:/usr/bin:/bin"})


def install(version):
    prefix = Path(sys.prefix, f"htcondor-{version}")
    if not (prefix / "bin/condor_job_router_info").exists():
        installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if not installer:
            pytest.fail(
                "put micromamba, mamba or conda on PATH: HTCondor's tools are conda-forge's"
            )
        options = ["-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        subprocess.run([installer, "create", *options, f"htcondor-utils={version}"], check=True)
    return prefix
