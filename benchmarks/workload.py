"""A seeded, CMS-like queue and list of entries, as a snapshot. The distributions are invented."""

from itertools import accumulate
from random import Random

MATCH = """
    stringListMember(TARGET.GLIDEIN_CMSSite, MY.DESIRED_Sites)
    && MY.RequestCpus <= TARGET.GLIDEIN_CPUS
    && MY.RequestMemory <= TARGET.GLIDEIN_MaxMemMBs
    && MY.MaxWallTimeMins * 60 + TARGET.GLIDEIN_Retire_Time_Spread <= TARGET.GLIDEIN_Max_Walltime
    && (MY.REQUIRED_OS == "any" || TARGET.GLIDEIN_REQUIRED_OS == "any"
        || MY.REQUIRED_OS == TARGET.GLIDEIN_REQUIRED_OS)
    && stringListMember(MY.AcctGroup, TARGET.GLIDEIN_Groups)
"""
GROUPS = ["production", "analysis", "tier0", "highprio"]


def generate(jobs=100_000, shapes=2_000, entries=500, sites=150, seed=1):
    """Each shape has its own list of sites, which is the worst case for a matcher that groups."""
    rng = Random(seed)
    names = [f"T{1 if n < 8 else 2 if n < 60 else 3}_XX_Site{n:03}" for n in range(sites)]
    weights = [(rank + 1) ** -0.7 for rank in range(sites)]
    totals = list(accumulate(weights))

    def pick(values, odds=None):
        return rng.choices(values, odds)[0]

    def entry(number):
        site = names[number] if number < sites else rng.choices(names, cum_weights=totals)[0]
        cpus = pick((1, 4, 8, 16, 32), (8, 7, 65, 15, 5))
        attrs = {
            "GLIDEIN_CMSSite": site,
            "GLIDEIN_CPUS": cpus,
            "GLIDEIN_MaxMemMBs": cpus * pick((2000, 2500, 3000, 4000)),
            "GLIDEIN_Max_Walltime": 3600 * pick((24, 36, 48, 72), (2, 1, 6, 1)),
            "GLIDEIN_Retire_Time_Spread": pick((1800, 7200)),
            "GLIDEIN_REQUIRED_OS": pick(("any", "rhel8", "rhel9"), (8, 1, 1)),
            "GLIDEIN_Groups": ",".join(pick((GROUPS, GROUPS[:2], GROUPS[:1]), (7, 2, 1))),
        }
        cap = pick((5, 20, 50, 200, 1000), (20, 30, 30, 15, 5))
        return {"name": f"{site}_ce{number:04}", "attrs": attrs, "cap": cap}

    def job():
        ranked = sorted((rng.random() ** (1 / w), s) for s, w in zip(names, weights, strict=True))
        wanted = ranked[-1 - int(rng.random() ** 2 * 40) :]
        cpus = pick((1, 2, 4, 8, 16), (45, 5, 25, 22, 3))
        return {
            "DESIRED_Sites": ",".join(sorted(site for _, site in wanted)),
            "RequestCpus": cpus,
            "RequestMemory": cpus * pick(range(1000, 3001, 250)),
            "MaxWallTimeMins": 30 * pick(range(2, 93)),
            "REQUIRED_OS": pick(("any", "rhel7", "rhel8", "rhel9"), (2, 2, 4, 2)),
            "AcctGroup": pick(GROUPS, (50, 40, 4, 6)),
        }

    shares = [(rng.random() + 0.002) ** -0.9 for _ in range(shapes)]  # a heavy tail
    scale = (jobs - shapes) / sum(shares)
    counts = [1 + int(share * scale) for share in shares]
    for index in range(jobs - sum(counts)):
        counts[index] += 1
    return {
        "match": MATCH,
        "entries": [entry(number) for number in range(entries)],
        "shapes": [{"attrs": job(), "count": count} for count in counts],
    }
