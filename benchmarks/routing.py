"""Routing on real daemons, beside plain routes and stock timers. See docs/performance.md."""

import json
import random
import statistics
import sys
import time
from pathlib import Path

import yaml

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.jobs import count_polls, submit, wait_for_polls
from poolgate.testbed.layout import temporary_testbed
from poolgate.waiting import wait_for

JOBS, CLUSTERS, ROUTES, SITES_A_JOB = 10_000, 100, 100, 20
POLLS, LATENCY_RUNS = 7, 3
ROUTED_SITES = [f"T{2 + n % 2}_{['US', 'DE', 'IT', 'UK'][n % 4]}_Site{n}" for n in range(ROUTES)]
OTHER_SITES = [f"T{2 + n % 2}_{['US', 'DE', 'IT', 'UK'][n % 4]}_Other{n}" for n in range(200)]
FOREIGN = """
JOB_ROUTER_ROUTE_NAMES = $(JOB_ROUTER_ROUTE_NAMES) Admins
JOB_ROUTER_ROUTE_Admins @=end
  REQUIREMENTS WantOverflow =?= true
  UNIVERSE vanilla
@end
"""


def say(text):
    print(text, file=sys.stderr, flush=True)


def poolgate(bed, *arguments):
    done = bed.run(sys.executable, "-m", "poolgate", *arguments)
    if done.returncode:
        sys.exit(done.stderr)


def person(number):
    return f"/DC=ch/DC=cern/OU=Users/CN=user{number}/CN={600000 + number}/CN=Some Name"


def write_list(bed, size):
    (bed.www / "users.txt").write_text("".join(f"{person(n)}\n" for n in range(size)))


def queue_unwanted_jobs(bed):
    """Half are outsiders' jobs for routed sites; half are members' jobs for other sites."""
    rng = random.Random(1)
    for cluster in range(CLUSTERS):
        is_member = cluster % 2
        sites = ",".join(rng.sample(OTHER_SITES if is_member else ROUTED_SITES, SITES_A_JOB))
        dn = person(cluster) if is_member else dn_of(f"outsider {cluster}")
        lines = (f'+DESIRED_Sites = "{sites}"', f'+CRAB_UserDN = "{dn}"', "log =")
        assert submit(bed, "crab", *lines, f"queue {JOBS // CLUSTERS}").id


def plain_routes(bed):
    """What an admin writes by hand: a site test and a userMap in each route."""
    members = (bed.www / "users.txt").read_text().splitlines()
    (bed.root / "plain.map").write_text("".join(f'* "{dn}" yes\n' for dn in members))
    text = f"""
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
CLASSAD_USER_MAPFILE_users = {bed.root}/plain.map
JOB_ROUTER_CLASSAD_USER_MAP_NAMES = users
JOB_ROUTER_ROUTE_NAMES = {" ".join(ROUTED_SITES)}
"""
    for site in ROUTED_SITES:
        wanted = f'JobUniverse == 5 && stringListMember("{site}", DESIRED_Sites ?: "")'
        text += f"""JOB_ROUTER_ROUTE_{site} @=end
  REQUIREMENTS {wanted} && userMap("users", CRAB_UserDN ?: "") =?= "yes"
  UNIVERSE vanilla
@end
"""
    return text


def router_cpu_seconds(bed):
    log = (bed.pools["submit"].folder / "log/JobRouterLog").read_text()
    pid = log.rpartition("** PID = ")[2].split()[0]
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def poll_ms(bed, label, admin_config):
    """Router CPU per poll. A member's job must then be routed, or the figure means nothing."""
    (bed.pools["submit"].folder / "config.d/50-admin.conf").write_text(admin_config)
    bed.host("submit").reconfig()
    wait_for_polls(bed, 3)

    def at_next_poll():
        seen = count_polls(bed)
        while count_polls(bed) == seen:
            time.sleep(0.005)
        return seen + 1, router_cpu_seconds(bed)

    first, start = at_next_poll()
    wait_for("the polls", lambda: count_polls(bed) >= first + POLLS, 300)
    last, end = at_next_poll()
    assert not bed.host("submit").values("RoutedBy isnt undefined", [])

    lines = (f'+DESIRED_Sites = "{ROUTED_SITES[-1]}"', f'+CRAB_UserDN = "{person(1)}"')
    wanted = submit(bed, "crab", *lines)
    wait_for(
        "a member's job to be routed", lambda: wanted.values("RoutedBy", where="isString(RoutedBy)")
    )
    bed.run("condor_rm", wanted.id)
    wait_for("that job to go", lambda: not wanted.values("ClusterId"))
    milliseconds = 1000 * (end - start) / (last - first)
    say(f"{label}: {milliseconds:.1f} ms a poll")
    return milliseconds


def measure_polls():
    with temporary_testbed() as bed:
        bed.start("submit", "ce", "site")
        policy = yaml.safe_load(bed.policy.read_text())
        policy["identity"] = {
            "trusted_services": [{"user": f"{bed.accounts['crab'].name}@submit.test"}]
        }
        route = {"allow": "lpc-users", "schedd": "local"}
        policy["routes"] = {site: route | {"site": site} for site in ROUTED_SITES}
        bed.policy.write_text(yaml.safe_dump(policy))
        write_list(bed, 10_000)
        queue_unwanted_jobs(bed)
        plain = plain_routes(bed)
        found = {
            "plain_ms": poll_ms(bed, "plain routes", plain),
            "plain_beside_foreign_ms": poll_ms(bed, "plain, and the admin's", plain + FOREIGN),
        }
        (bed.pools["submit"].folder / "config.d/50-admin.conf").unlink()
        poolgate(bed, "install", "--role", "schedd")
        found["ours_ms"] = poll_ms(bed, "ours", "")
        found["ours_beside_foreign_ms"] = poll_ms(bed, "ours, and the admin's", FOREIGN)
        for size in (100, 100_000):
            write_list(bed, size)
            poolgate(bed, "lists", "refresh", "--accept-shrink")
            found[f"ours_{size}_dns_ms"] = poll_ms(bed, f"ours, {size} DNs", "")
    return found


def measure_latency(low_latency):
    """Submit to output, with HTCondor's stock timers in all three pools."""
    with temporary_testbed(fast=False) as bed:
        bed.start("submit", "ce", "site")
        bed.policy.write_text(f"{bed.policy.read_text()}low_latency: {low_latency}\n")
        poolgate(bed, "install", "--role", "ce")
        poolgate(bed, "install", "--role", "schedd")
        if low_latency:
            site = bed.pools["site"].folder / "condor_config"
            command = (sys.executable, "-m", "poolgate", "install", "--role", "central-manager")
            assert bed.run(*command, env={"CONDOR_CONFIG": str(site)}).returncode == 0
        seconds = []
        for _ in range(LATENCY_RUNS):
            start = time.monotonic()
            job = submit(bed, "alice")
            job.wait_for_output(900)
            seconds.append(time.monotonic() - start)
            say(f"low_latency {low_latency}: output after {seconds[-1]:.1f} s")
            wait_for("the job to leave", lambda job=job: not job.values("ClusterId"), 900)
    return statistics.median(seconds)


def main():
    found = measure_polls()
    found |= {"stock_s": measure_latency(False), "low_latency_s": measure_latency(True)}
    ratios = {
        "poll_ratio": found["plain_ms"] / found["ours_ms"],
        "poll_ratio_beside_foreign": found["plain_beside_foreign_ms"]
        / found["ours_beside_foreign_ms"],
        "list_growth": found["ours_100000_dns_ms"] / found["ours_100_dns_ms"],
        "latency_ratio": found["stock_s"] / found["low_latency_s"],
    }
    print(json.dumps({name: round(value, 2) for name, value in (ratios | found).items()}))


if __name__ == "__main__":
    main()
