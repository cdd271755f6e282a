"""What probes cost a job whose GPUs wait for each other: `python benchmarks/lockstep.py STALLS.json`.

This is a model, and no large job was run. Each GPU draws one probe's stalls from those that steady.py saw on
one real GPU, and a step of the job ends when its slowest GPU does.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

from tabulate import tabulate

INTERVAL_SECONDS = 300
CLOCK_ERROR_SECONDS = 0.01  # either way; NTP in one data centre does better
OPENING_SECONDS = 0.125  # what one context takes, if a node opens its eight one after another
JOB_SIZES = (1, 8, 256, 4096, 16384)


def lost_share(traces, gpus, step_seconds, *, on_the_clock=True, opening_seconds=0):
    """A trace is one probe's stalls, each as its time from the agreed instant and the seconds lost."""
    chance, longest = random.Random(1), Counter()
    for gpu in range(gpus):
        shift = chance.uniform(-CLOCK_ERROR_SECONDS, CLOCK_ERROR_SECONDS)
        shift += 0 if on_the_clock else chance.uniform(0, INTERVAL_SECONDS)
        queueing, own = gpu % 8 * opening_seconds, Counter()
        for at, lost in chance.choice(traces):
            is_opening = at < -CLOCK_ERROR_SECONDS
            own[(shift + at - is_opening * queueing) // step_seconds] += lost
        for step, lost in own.items():
            longest[step] = max(longest[step], lost)
    return longest.total() / INTERVAL_SECONDS


def table(traces):
    cases = [
        *((step, "On the clock", {}) for step in (0.005, 0.05, 1.0)),
        (0.05, "On the clock, a node's contexts opening in turn", {"opening_seconds": OPENING_SECONDS}),
        (0.05, "At random", {"on_the_clock": False}),
    ]
    rows = [
        (f"{step * 1e3:g} ms", name, *(f"{lost_share(traces, gpus, step, **how):.3%}" for gpus in JOB_SIZES))
        for step, name, how in cases
    ]
    return tabulate(rows, ("GPUs meet every", "Probes start", *(f"{gpus:,}" for gpus in JOB_SIZES)), "github")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stalls", type=Path, help="as `steady.py neighbour --stalls` writes them")
    print(table(json.loads(parser.parse_args().stalls.read_text())))
