"""What travels to a worker: the pilot as a zipapp, and HTCondor as a tarball."""

import io
import os
import re
import subprocess
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import poolgate
from poolgate.errors import PoolgateError
from poolgate.files import write_whole

_PROGRAMS = (
    *(f"sbin/condor_{daemon}" for daemon in ("master", "startd", "starter", "procd")),
    "bin/condor_status",  # fetches verdicts
    "bin/condor_config_val",
)
_HELPERS = (
    "curl_plugin",
    "condor_gpu_discovery",
    "condor_chirp",
    "condor_shared_port",
    "condor_mips",
)
# The tarball brings its own loader and libraries, so it runs on another distribution.
_SHIM = """#!/bin/sh
root=${{0%/*/*}}
exec "$root/lib/{loader}" --inhibit-rpath '' --library-path "$root/lib" "$root/real/{name}" "$@"
"""


@cache
def zipapp() -> bytes:
    package = Path(poolgate.__file__).parent
    patterns = ("__init__.py", "text/*.py", "startd_hooks/__init__.py", "startd_hooks/worker/*.py")
    content = io.BytesIO()
    content.write(b"#!/usr/bin/env python3\n")
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    files = {str(path.relative_to(package.parent)): path.read_bytes() for path in paths}
    files["__main__.py"] = b"from poolgate.startd_hooks.worker.run import main\nmain()\n"
    with zipfile.ZipFile(content, "a") as archive:
        for name, source in files.items():  # with no dates, so that its hash stays the same
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def build_tarball(release_dir: Path, libexec: Path, output: Path) -> None:
    programs = {name: release_dir / name for name in _PROGRAMS}
    if missing := [str(path) for path in programs.values() if not path.exists()]:
        raise PoolgateError(f"this HTCondor has no {missing[0]}; install its daemons")
    programs |= {f"libexec/{n}": libexec / n for n in _HELPERS if (libexec / n).exists()}
    libraries = {library for path in programs.values() for library in _libraries(path)}
    loader = next(path.name for path in libraries if path.name.startswith("ld-"))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=6, dereference=True) as archive:
        for name, library in sorted({path.name: path for path in libraries}.items()):
            archive.add(library, f"htcondor/lib/{name}")
        for place, path in programs.items():
            archive.add(path, f"htcondor/real/{path.name}")
            shim = _SHIM.format(loader=loader, name=path.name).encode()
            member = tarfile.TarInfo(f"htcondor/{place}")
            member.size, member.mode = len(shim), 0o755
            archive.addfile(member, io.BytesIO(shim))
    write_whole(output, [content.getvalue()])


def _libraries(program: Path) -> list[Path]:
    """Asked of the program's own loader, which ldd might not be."""
    environment = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}
    done = subprocess.run([program], env=environment, capture_output=True, text=True, check=False)
    if "not found" in done.stdout or done.returncode:
        raise PoolgateError(f"{program} lacks a library:\n{done.stdout}{done.stderr}")
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", done.stdout)]
