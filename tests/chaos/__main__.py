"""The fault campaign: `make chaos FAULTS=500 SEED=0`."""

import argparse
import itertools
import random
import sys
import time
from collections import Counter
from functools import partial

from tests.chaos.checker import ViolationError
from tests.chaos.cluster import faulty_cluster
from tests.chaos.faults import FAULTS, freeze, plan
from tests.chaos.loads import LOADS, ManyKeys
from tests.chaos.rounds import play_round
from tests.support.crashing_worker import HANDLING

FAULTS_PER_ROUND = 50

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

chance, started = random.Random(arguments.seed), time.monotonic()
done, totals = Counter(), Counter()
faults = plan(chance, arguments.faults)
print(f"seed {arguments.seed}", flush=True)
with faulty_cluster() as cluster:
    try:
        freezes = [partial(freeze, steps=[HANDLING])] * 4
        play_round(cluster, ManyKeys, freezes, chance, sabotage="no-fencing")
    except ViolationError as violation:
        print(f"With fencing removed, the checker finds {violation}", flush=True)
    else:
        sys.exit("the checker did not catch workers without fencing")
    for start, load in zip(range(0, len(faults), FAULTS_PER_ROUND), itertools.cycle(LOADS)):
        done.update(some := faults[start : start + FAULTS_PER_ROUND])
        totals.update(counts := play_round(cluster, load, some, chance))
        print(
            f"{done.total()} faults, {time.monotonic() - started:.0f} s: {load.__name__} {counts}",
            flush=True,
        )

print(
    "\n| Fault | Count |\n|---|--:|", *(f"| {name} | {done[name]} |" for name in FAULTS), sep="\n"
)
print(f"\nNothing lost or doubled: {dict(totals)}")
