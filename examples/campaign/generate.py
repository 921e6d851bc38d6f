#!/usr/bin/env python3
"""Print a line for each event: its number, and a mass. Usage: generate.py SEED FIRST COUNT"""

import random
import sys

seed, first, count = map(int, sys.argv[1:])
for event in range(first, first + count):
    print(event, round(random.Random(f"{seed} {event}").gauss(91.2, 2.5), 3))
