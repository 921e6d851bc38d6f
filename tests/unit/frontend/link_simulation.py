"""A site behind one link, on a simulated clock. The controller and the shares are the product's."""

import heapq
import random
from collections import deque
from dataclasses import dataclass, field

from poolgate.frontend.steering.doors import TURN
from poolgate.frontend.steering.link_control import LinkState, regulate
from poolgate.frontend.steering.link_shares import OnLink, share
from poolgate.frontend.steering.usage import Running
from poolgate.policy.network import Link

CYCLE, HOUR = 60, 3600
PILOT_CORES = 20
JOB_SECONDS = 37 * 60
USERS = ("al", "bo", "cy")


@dataclass
class Trace:
    limits: list = field(default_factory=list)
    loads: list = field(default_factory=list)
    started_by: dict = field(default_factory=lambda: dict.fromkeys(USERS, 0))

    def between(self, values, first_hour, last_hour):
        return values[int(first_hour * HOUR / CYCLE) : int(last_hour * HOUR / CYCLE)]


def simulate(seed, cores, hours, capacity, natural=lambda hour: 0.9, link=None):
    """`capacity` is how many jobs the link feeds, and `natural` a fed job's efficiency, by hour.

    The frontend sees the site two cycles late, and its verdicts take one more to arrive.
    """
    rng, link, state, trace = random.Random(seed), link or Link(), LinkState(), Trace()
    names = [f"p{number}" for number in range(cores // PILOT_CORES)]
    owners = {name: USERS[number % len(USERS)] for number, name in enumerate(names)}
    counts, jobs, progress = dict.fromkeys(names, 0), [], 0.0
    views, verdicts = deque([([], [])] * 2), deque([{}])
    for now in range(CYCLE, hours * HOUR + 1, CYCLE):
        fed = min(1, capacity(now / HOUR) * rng.gauss(1, 0.03) / max(1, len(jobs)))
        progress += fed * CYCLE
        while jobs and jobs[0][0] <= progress:
            counts[heapq.heappop(jobs)[1]] -= 1
        for name, allowed in verdicts.popleft().items():
            for _ in range(min(allowed, PILOT_CORES) - counts[name]):
                work = JOB_SECONDS * rng.uniform(0.6, 1.4)
                heapq.heappush(jobs, (progress + work, name, now, rng.gauss(1, 0.05)))
                counts[name] += 1
                trace.started_by[owners[name]] += 1
        level = fed * natural(now / HOUR)
        seen = [
            # A job uses next to no CPU while it starts up.
            Running(
                (1, 0, 0),
                True,
                now - start,
                level * own * rng.uniform(0.8, 1.2) * (now - start > 180),
            )
            for _, _, start, own in jobs
        ]
        views.append((seen, [OnLink(n, owners[n], c, PILOT_CORES - c) for n, c in counts.items()]))
        seen, pilots = views.popleft()
        regulate(state, link, seen, now)
        turn = now // (TURN * link.settle)
        verdicts.append(share(state.limit, pilots, dict.fromkeys(USERS, 10**6), turn).allowed)
        trace.limits.append(state.limit)
        trace.loads.append(len(jobs))
    return trace
