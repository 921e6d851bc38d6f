"""A whole refresh, beside a bare download-and-quote script. See docs/performance.md."""

import json
import random
import statistics
import sys
import time

import yaml

from poolgate.testbed.layout import temporary_testbed

RUNS = 5
BARE_SCRIPT = r"""
import sys, requests
lines = requests.get(sys.argv[1]).text.splitlines()
with open(sys.argv[2], "w") as file:
    for line in lines:
        file.write('* "' + line.replace("\\", "\\\\").replace('"', '\\"') + '" yes\n')
"""


def people(count, seed):
    """Shaped like CMS's: 1% have a slash in the CN, 1% an e-mail address, 0.1% an accent."""
    rng = random.Random(seed)
    endings = ["/host.example.org"] * 10 + ["/Email=a@example.org"] * 10 + ["ö"] + [""] * 979
    return [
        f"/DC=ch/DC=cern/OU=Organic Units/OU=Users/CN=u{rng.getrandbits(32):x}/CN={number}"
        f"/CN=Name Surname{rng.choice(endings)}\n"
        for number in range(count)
    ]


def timed(bed, *command):
    start = time.monotonic()
    done = bed.run(sys.executable, *command)
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - start, done.stdout


def measure(bed, count):
    """Median seconds of our refresh and the script's, when 1% of the list has changed."""
    url, members = f"http://127.0.0.1:{bed.web_port}/users.txt", people(count, seed=0)
    refresh = ("-m", "poolgate", "lists", "refresh", "lpc-users")
    (bed.www / "users.txt").write_text("".join(members))
    timed(bed, *refresh, "--accept-shrink")
    ours, bare = [], []
    for run in range(1, RUNS + 1):
        newcomers = people(count // 100, seed=run)
        (bed.www / "users.txt").write_text("".join(newcomers + members[len(newcomers) :]))
        bare.append(timed(bed, "-c", BARE_SCRIPT, url, "bare.map")[0])
        seconds, said = timed(bed, *refresh)
        assert f"{count} member(s)" in said and "published to: schedd" in said, said
        ours.append(seconds)
    assert (bed.root / "state/maps/schedd.map").read_text().count("\nlists ") >= count
    unchanged = statistics.median(timed(bed, *refresh)[0] for _ in range(3))
    found = {
        "ours": statistics.median(ours),
        "bare": statistics.median(bare),
        "unchanged": unchanged,
    }
    print(f"{count} DNs: {found}", file=sys.stderr)
    return found


def main():
    with temporary_testbed() as bed:
        bed.start("submit", "ce", "site")
        policy = yaml.safe_load(bed.policy.read_text())
        # The costliest case: with a trusted service, every DN goes into the schedd's map.
        policy["identity"]["trusted_services"] = [{"user": "crab@submit.test"}]
        bed.policy.write_text(yaml.safe_dump(policy))
        timed(bed, "-m", "poolgate", "install", "--role", "schedd")
        small, medium, large = (measure(bed, count) for count in (100, 100_000, 1_000_000))
    found = {
        "refresh_ratio": medium["ours"] / medium["bare"],
        "growth": (large["ours"] - small["ours"]) / (medium["ours"] - small["ours"]),
    }
    for name, each in {"100": small, "100000": medium, "1000000": large}.items():
        found |= {f"{key}_{name}_s": seconds for key, seconds in each.items()}
    print(json.dumps({name: round(value, 2) for name, value in found.items()}))


if __name__ == "__main__":
    main()
