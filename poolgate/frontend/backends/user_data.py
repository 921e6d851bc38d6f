"""A script for cloud-init that runs a pilot, and then powers the VM off.

The pilot's program does not fit in EC2's 16 kB, so it waits in the collector, under its hash.
"""

import gzip
import json
import shlex
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from hashlib import sha256

from poolgate.condor.templates import render_template
from poolgate.errors import PoolgateError
from poolgate.frontend.backends.interface import Batch
from poolgate.policy.backends import CloudSettings
from poolgate.startd_hooks.packaging import zipapp

AD_TYPE = "PoolgateProgram"


@cache
def program_ad() -> Mapping[str, str | int]:
    return {
        "MyType": AD_TYPE,
        "Name": sha256(zipapp()).hexdigest(),
        "Program": b64encode(zipapp()).decode(),
        "ClassAdLifetime": 86400,  # for VMs that boot after an upgrade
    }


def user_data(batch: Batch, name: str, settings: CloudSettings, limit: int) -> bytes:
    program, spec, token = batch.command[:3]
    script = render_template(
        "poolgate.frontend.backends",
        "user-data.sh",
        settings=settings,
        htcondor_dir=batch.entry.htcondor_dir or "/usr",
        collector=shlex.quote(json.loads((batch.folder / spec).read_bytes())["collector"]),
        files={file: (batch.folder / file).read_text().strip() for file in (spec, token)},
        token=token,
        program=program,
        ad=program_ad(),
        command=shlex.join([*batch.command, name]),
    )
    data = gzip.compress(script.encode(), mtime=0)
    if len(data) > limit:
        raise PoolgateError(
            f"the user data has {len(data)} bytes, and this cloud takes {limit}; move `setup` "
            "into the image, or serve fewer people with one pilot"
        )
    return data
