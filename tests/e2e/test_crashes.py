"""Whatever happens to a refresh, the maps are whole and the next one puts things right."""

import itertools
import re
import signal
import subprocess
import sys
from hashlib import sha256

import pytest

from poolgate.testbed.accounts import dn_of
from tests.workspace import dns, lines

# Dies by SIGKILL before or in the middle of the Nth step that touches a file or a daemon.
DIES_AT_STEP = """
import os, signal, sys
from poolgate.cli import main

left = int(sys.argv[1])
state = os.environ["POOLGATE_STATE_DIR"]

def step():
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)

def hook(event, arguments):
    writes = event == "open" and str(arguments[0]).startswith(state) and arguments[2] & os.O_CREAT
    acts = event == "subprocess.Popen" and "condor_config_val" not in str(arguments[0])
    if writes or acts or event in ("os.rename", "os.utime"):
        step()

def fsync(descriptor):
    if left == 0:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    step()

os.fsync = fsync
sys.addaudithook(hook)
main(["lists", "refresh", "lpc-users"])
"""


def listed_in_maps(pools):
    """Who the schedd's and the CE's map admit, once their checksums hold."""
    texts = []
    for role in ("schedd", "ce"):
        text = (pools.bed.root / f"state/maps/{role}.map").read_text()
        _, version, body = text.split("\n", 2)
        assert version == f'version "map" "{sha256(body.encode()).hexdigest()[:16]}"'
        texts.append(body)
    return re.findall(r'lists "(\w+)@', texts[0]), re.findall(r'SSL ".*" "site(\w+)"', texts[1])


def test_kill_9_at_every_step(pools):
    pools.install()
    people = itertools.cycle(["bob", "dave"])
    pools.list_only(before := next(people))
    for step in itertools.count():
        pools.serve(dn_of(after := next(people)))
        done = pools.bed.run(sys.executable, "-c", DIES_AT_STEP, str(step))
        assert all(listed in ([before], [after]) for listed in listed_in_maps(pools))
        if done.returncode != -signal.SIGKILL:
            break
        pools.poolgate("lists", "refresh", "lpc-users")
        assert listed_in_maps(pools) == ([after], [after])
        assert pools.ce_account(after) == f"site{after}"
        before = after
    assert done.returncode == 0, done.stderr
    assert step > 25


def test_refreshes_at_once(pools):
    pools.install()
    running = []
    for person in ("bob", "dave", "crab", "mallory"):
        draft = pools.bed.www / "draft"
        draft.write_text(lines([*dns(20_000), dn_of(person)]))
        draft.replace(pools.bed.www / "users.txt")
        running += [
            subprocess.Popen(pools.refresh_command, env=pools.bed.environment("submit"))
            for _ in "ab"
        ]
    while any(process.poll() is None for process in running):
        assert all(len(listed) in (1, 2) for listed in listed_in_maps(pools))
    assert [process.returncode for process in running] == [0] * 8
    assert listed_in_maps(pools) == (["mallory"], ["mallory"])


@pytest.mark.parametrize("room", [0, 150, 330, 500])
def test_a_full_disk(pools, room):
    """The state is on a small file system of this command's own, with `room` kB left."""
    pools.policy["identity"]["trusted_services"] = [{"user": "crab@submit.test"}]
    pools.install()
    pools.serve(*dns(4000), dn_of("alice"), dn_of("carol"), dn_of("bob"))
    script = f"""
        set -e
        cp -a state saved
        mount -t tmpfs -o size=4m none state
        cp -a saved/. state
        rm -f state/reserve  # the room for bans is spent
        head -c {room}K /dev/zero > state/room
        cat /dev/zero > state/filler 2> /dev/null || rm state/room
        status=0; "$0" -m poolgate lists refresh || status=$?
        rm -r saved state/filler; cp -a state saved; umount state; rm -r state; mv saved state
        exit $status
    """
    done = pools.bed.run("sh", "-c", script, sys.executable)
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    old, new = ["alice", "carol"], ["alice", "bob", "carol"]
    assert all(sorted(listed) in (old, new) for listed in listed_in_maps(pools))

    pools.poolgate("lists", "refresh")
    assert [sorted(listed) for listed in listed_in_maps(pools)] == [new, new]
