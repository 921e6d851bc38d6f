"""A full state disk keeps nobody in, and leaves no pilot half made."""

import subprocess
import sys

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import wait_for_polls


def test_bans_get_through_while_something_keeps_the_disk_full(pools):
    pools.append("banned.txt", dn_of("mallory"))
    pools.policy["lists"]["banned"] = {"source": "banned.txt"}
    pools.policy["identity"]["ban"] = ["banned"]
    pools.install()
    pools.list_only("alice", "bob", "carol")
    script = f"""
        set -e
        cp -a state saved
        mount -t tmpfs -o size=4m none state
        cp -a saved/. state
        # So that the log's next entry needs a new block.
        head -c $((4095 - $(stat -c %s state/changes.log) % 4096)) /dev/zero | tr '\\0' ' ' \\
            >> state/changes.log; echo >> state/changes.log
        for person in Alice Bob; do
            if cat /dev/zero >> state/filler 2> /dev/null; then exit 9; fi
            echo "{dn_of("")}$person" >> banned.txt
            "$0" -m poolgate lists refresh
        done
        rm -r saved state/filler; cp -a state saved; umount state; rm -r state; mv saved state
    """
    done = pools.bed.run("sh", "-c", script, sys.executable)
    assert done.returncode == 0, done.stderr
    for pool in ("submit", "ce"):  # their daemons could not see that file system
        pools.configure("", pool)
    wait_for_polls(pools.bed)
    jobs = {person: pools.submit(person) for person in ("alice", "bob", "carol")}
    pools.wait_routed(jobs.pop("carol"))
    pools.assert_left_alone(*jobs.values())
    assert "not on this CE's user list" in pools.ce_account("bob")
    assert dn_of("bob") in (pools.bed.root / "state/changes.log").read_text()


def test_what_is_left_of_a_local_pilot_is_cleared_and_not_held_against_the_entry(one_pool):
    one_pool.use_backend("local")
    one_pool.install("schedd", "central-manager")
    queue = one_pool.bed.root / "state/frontend/backends/tamu"
    (queue / "never-0/work").mkdir(parents=True)
    (queue / "never-0/work/pilot.token").write_text("secret")
    assert one_pool.cycle()["entries"]["tamu"]["state"] == "ok"
    assert not list(queue.iterdir())

    (folder := queue / "bloated-0").mkdir()
    for name, text in {"pilot.json": '{"user": null}', "pid": "1", "log": "last words"}.items():
        (folder / name).write_text(text)
    subprocess.run(["truncate", "-s", "1T", folder / "status"], check=True)  # as a payload could
    assert "status -1 (last words)" in one_pool.cycle()["entries"]["tamu"]["detail"]
    assert not list(queue.iterdir())


def test_a_token_that_cannot_be_renewed_stays(one_pool):
    script = """
        mkdir small && mount -t tmpfs -o size=4k none small && echo old > small/token || exit
        "$0" -m poolgate pilot token small/token --shared; ls -A small; cat small/token
    """
    one_pool.install("schedd")
    done = one_pool.bed.run("sh", "-c", script, sys.executable)
    assert done.stdout == "token\nold\n"
    assert "small/token: No space left on device" in done.stderr
