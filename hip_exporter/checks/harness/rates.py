"""Measures a rate once the clocks have risen, on work whose answer is still checked."""

import time
from collections.abc import Callable
from statistics import median_high
from typing import NamedTuple

from hip_exporter.checks.harness.sweep import Job, Sweep
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.checks.harness.vote import vote_once

_MEASURE_SECONDS = 0.1
_LAUNCH_SECONDS = 0.004  # long enough to hide a launch, and short enough to keep a desktop drawing
_LEAST_TIMED_REPEATS = 16  # fewer may be too short for a working timer
_MOST_REPEATS = 1 << 20
_GROWTH = 8


class Load(NamedTuple):
    """A kernel that keeps one kind of unit full for as many repeats, or rounds, as it is given."""

    name: str
    job: Callable[[int], Job]
    operations_per_repeat: int  # in one thread


def warm_rate(
    trial: Trial, run: Callable[[], tuple[int, float]], duration: float = _MEASURE_SECONDS
) -> float | None:
    """Repeat `run`, which gives an amount and its seconds, and take the median of the later half.

    None if the device's timer gave nothing to divide by, or if an answer was wrong.
    """
    rates = []
    end = time.monotonic() + duration
    while trial.clean:
        amount, seconds = run()
        if seconds > 0:
            rates.append(amount / seconds)
        if time.monotonic() >= end:
            break
    return median_high(rates[len(rates) // 2 :]) if rates and trial.clean else None


def run_load(trial: Trial, load: Load, job: Job) -> Sweep:
    """Launch one of a load's jobs, and have it judged."""
    return vote_once(trial, job, f"{load.name} load")


def operations_in(load: Load, sweep: Sweep) -> int:
    """Count what all units did in a sweep's last launch."""
    job = sweep.job
    return sweep.blocks * job.threads * (job.rounds or job.repeats) * load.operations_per_repeat


def sized_job(trial: Trial, load: Load, seconds: float) -> Job:
    """Give a job whose launch takes about this long, judging by shorter ones."""
    repeats = 1
    while repeats < _MOST_REPEATS and trial.clean:
        job = load.job(repeats)
        taken = run_load(trial, load, job).kernel_seconds
        if taken >= seconds / _GROWTH:
            # Again, because a host that stalls between the two events makes a short launch look long.
            taken = min(taken, run_load(trial, load, job).kernel_seconds)
        if taken >= seconds / _GROWTH:
            repeats = max(1, round(repeats * seconds / taken))
            break
        if taken <= 0 and repeats >= _LEAST_TIMED_REPEATS:
            break
        repeats *= _GROWTH
    return load.job(min(repeats, _MOST_REPEATS))


def measure_load(trial: Trial, load: Load, duration: float = _MEASURE_SECONDS) -> None:
    """Record a load's rate under its name, at the levels that have rates."""
    if not trial.measures_rates or not trial.clean:
        return
    job = sized_job(trial, load, _LAUNCH_SECONDS)

    def run() -> tuple[int, float]:
        sweep = run_load(trial, load, job)
        return operations_in(load, sweep), sweep.kernel_seconds

    if rate := warm_rate(trial, run, duration):
        trial.operations_per_second[load.name] = rate
