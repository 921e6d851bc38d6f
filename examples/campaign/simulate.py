#!/usr/bin/env python3
"""Smear each mass, from event FIRST on. Usage: simulate.py RESOLUTION FIRST INPUT OUTPUT"""

import random
import sys

resolution, first = float(sys.argv[1]), int(sys.argv[2])
with open(sys.argv[3]) as events, open(sys.argv[4], "w", buffering=1) as output:
    for event, mass in map(str.split, events):
        if int(event) >= first:
            smeared = random.Random(event).gauss(float(mass), resolution * float(mass))
            print(event, round(smeared, 3), file=output)
            print("next event", int(event) + 1, flush=True)
