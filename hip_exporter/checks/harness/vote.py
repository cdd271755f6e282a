"""Has the units vote: all make the same operands from a seed, do the same work, and must agree.

The host computes nothing, so the work can be as long as the level allows.
"""

import time
from collections.abc import Mapping
from typing import Any

from hip_exporter.checks.harness.allowance import Allowance
from hip_exporter.checks.harness.judge import LEAST_VOTERS
from hip_exporter.checks.harness.sweep import Job, Sweep, run_on_every_unit, run_together
from hip_exporter.checks.harness.trial import Trial, fold
from hip_exporter.checks.harness.units import layout_of

# Four threads of a block share each of a unit's 128 lanes. So at the quick level, a defect that spoils one
# result in 256 on one lane strikes 6 times in an instruction that every round has.
_THREADS = 512
_ROUNDS = 384
_GROWTH = 8
_LONGEST_LAUNCH = 128  # as a multiple of the first
_LONGEST_LAUNCH_SECONDS = 0.08
_CPU_SHARE_OF_ROUNDS = 64
_CPU_SHARE_OF_TIME = 16
_SHARE_OF_TIMEOUT = 20


def ballot(kernel: str, rounds: int, operations_per_round: int, **fields: Any) -> Job:
    """Make a job of which the host knows no bit. `rounds` is its length at the quick level."""
    job = Job(
        kernel, b"", (0,), blocks_per_unit=1, known_bits=0, rounds=rounds, operations=operations_per_round
    )
    return job._replace(**fields)


def can_vote(trial: Trial) -> bool:
    """Say whether the device has enough units, with names, for one to be a small minority."""
    return layout_of(trial.workspace.properties) is not None and trial.workspace.units >= LEAST_VOTERS


def vote(trial: Trial, jobs: Mapping[str, Job]) -> dict[str, Sweep]:
    """Run each variant's job for as many rounds as the level asks, and give each one's first sweep.

    A slow device does fewer rounds, since the time is limited too. A job with no rounds runs once, as it is.
    One with no known bits is left out where the units cannot vote.
    """
    is_cpu = trial.workspace.properties.platform == "cpu"
    share = _CPU_SHARE_OF_ROUNDS if is_cpu else 1
    first = {
        variant: job._replace(rounds=-(-job.rounds // share), seed=trial.fresh_seed()) if job.rounds else job
        for variant, job in jobs.items()
        if job.known_bits or can_vote(trial)
    }
    sweeps = run_together(trial, first)

    seconds = trial.depth.seconds / (_CPU_SHARE_OF_TIME if is_cpu else 1)
    end = time.monotonic() + min(seconds, trial.request.timeout_seconds / _SHARE_OF_TIMEOUT)
    unfinished = [(variant, each) for variant, each in sweeps.items() if each.built and each.job.rounds]
    for done, (variant, each) in enumerate(unfinished):
        now = time.monotonic()
        if allowance := trial.workspace.allowance:
            _go_on_briefly(trial, each, variant, allowance)
        else:
            _go_on(trial, each, variant, now + (end - now) / (len(unfinished) - done))
    return sweeps


def anchor_and_vote(trial: Trial, exact: Job, operations_per_round: int, rounds: int = _ROUNDS) -> None:
    """Run an exact job, and then the vote of the kernel with the same name and `_vote` after it.

    The exact job is the anchor, since a vote misses a fault that all units share. `operations_per_round` is
    what the voted kernel does on every target, so where a target has further forms the count is low.
    """
    voted = ballot(f"{exact.kernel}_vote", rounds, operations_per_round, threads=_THREADS)
    vote(trial, {trial.name: exact._replace(blocks_per_unit=1), f"{trial.name} vote": voted})


def vote_once(trial: Trial, job: Job, variant: str) -> Sweep:
    """Run a job for exactly its rounds, on new operands."""
    return run_on_every_unit(trial, job._replace(seed=trial.fresh_seed()), variant)


def _go_on(trial: Trial, first: Sweep, variant: str, end: float) -> None:
    """Do the rest of the level's rounds, until `end` at the latest.

    The launches grow by a fixed rule, so that a seed replays the same operands. Only a slow device holds
    them back.
    """
    last, left = first, first.job.rounds * (trial.effort - 1)
    while left and trial.clean and time.monotonic() < end:
        rounds = min(last.job.rounds * _GROWTH, first.job.rounds * _LONGEST_LAUNCH)
        if last.kernel_seconds * rounds > _LONGEST_LAUNCH_SECONDS * last.job.rounds:
            rounds = last.job.rounds
        job = first.job._replace(rounds=min(rounds, left), seed=fold(first.job.seed, left))
        last = run_on_every_unit(trial, job, variant)
        left -= job.rounds


def _go_on_briefly(trial: Trial, first: Sweep, variant: str, allowance: Allowance) -> None:
    """Spend this vote's share of a tenant's time, in short launches.

    A launch's seed does not depend on its length, so a repeat meets nearly all of the same operands.
    """
    reserve_seconds, last, length, seed = allowance.begin_vote(first.kernel_seconds), first, 1, first.job.seed
    while trial.clean and (length := allowance.next_length(length, last.kernel_seconds, reserve_seconds)):
        seed = fold(seed, 1)
        job = first.job._replace(rounds=first.job.rounds * length, seed=seed)
        last = run_on_every_unit(trial, job, variant)
