"""`lists refresh --due` ends at once while nothing changes, and misses nothing that does."""

import re
import sys
from pathlib import Path

from poolgate.testbed.accounts import dn_of
from poolgate.waiting import wait_for
from tests.e2e.pools import NEVER_STARTS

DUE = ("lists", "refresh", "--due")
SAYS_WHAT_IT_OPENS = """
import sys
from poolgate.__main__ import run
sys.addaudithook(lambda event, its: event == "open" and sys.stdout.write(f"{its[0]}\\n"))
run()
"""


def is_skipped(bed):
    done = bed.run(sys.executable, "-X", "importtime", "-m", "poolgate", *DUE)
    assert done.returncode == 0, done.stderr
    return not re.search(r"(?m)\| +click$", done.stderr)


def assert_noticed(bed):
    assert not is_skipped(bed)
    # A run that has published is confirmed by one that finds nothing to do.
    assert is_skipped(bed) or is_skipped(bed)


def test_no_change_is_missed(pools):
    bed = pools.bed
    map_file = bed.root / "state/maps/schedd.map"
    (bed.root / "banned.txt").write_text(f"{dn_of('bob')}\n")
    pools.install("schedd")
    job = pools.submit("alice", NEVER_STARTS, '+DESIRED_Sites = "Elsewhere"')
    assert_noticed(bed)

    pools.policy["lists"]["banned"] = {"source": "banned.txt"}
    pools.policy["identity"]["ban"] = ["banned"]
    pools.policy["tags"] = {}
    pools.save_policy()
    assert_noticed(bed)
    assert pools.poolgate("lists", "show", "banned").stdout == f"{dn_of('bob')}\n"

    whole = map_file.read_text()
    for damage in (map_file.unlink, lambda: map_file.write_text(whole.replace("alice", "mallo"))):
        damage()
        assert_noticed(bed)
        assert map_file.read_text() == whole

    # As if a run had been killed before the restamp, or config management had brought a new role.
    record = map_file.with_suffix(".json")
    record.write_text(re.sub(r'"loaded": ".*"', '"loaded": ""', record.read_text()))
    assert_noticed(bed)
    assert '"loaded": ""' not in record.read_text()
    pools.configure("POOLGATE_IDENTITY_VERSION = newer", name="99-zz.conf")
    assert_noticed(bed)
    assert " newer" in record.read_text()

    assert job.values("PoolgateDN") == [dn_of("alice")]
    pools.append("banned.txt", dn_of("alice"))
    assert_noticed(bed)
    assert map_file.read_text() != whole

    pools.policy["lists"]["lpc-users"]["refresh"] = "3s"
    pools.poolgate(*DUE)
    pools.serve(*map(dn_of, ("alice", "carol", "dave")))
    stored = bed.root / "state/lists/lpc-users.json"
    wait_for(
        "the list to fall due", lambda: not is_skipped(bed) and "dave" in stored.read_text().lower()
    )

    pools.policy["lists"]["lpc-users"]["refresh"] = "1h"
    pools.save_policy()
    pools.configure("include command : /bin/echo ANY = thing")
    assert not is_skipped(bed) and not is_skipped(bed)


def test_every_file_that_a_whole_run_reads_is_watched(pools):
    bed = pools.bed
    pools.policy["tags"] = {}
    pools.install()
    opened = bed.run(sys.executable, "-c", SAYS_WHAT_IT_OPENS, *DUE).stdout.splitlines()
    note = bed.root / ".cache/poolgate/refresh-due"
    watched = {Path(line.split(" ", 1)[1]) for line in note.read_text().splitlines()[1:-1]}
    read = {path for path in map(Path, opened) if bed.root in path.parents}
    assert {bed.policy, bed.root / "state/maps/ce.json"} <= read
    unwatched = {path for path in read if watched.isdisjoint([path, path.parent])}
    assert {path for path in unwatched if path.parent != note.parent} == {bed.root / "state/lock"}
