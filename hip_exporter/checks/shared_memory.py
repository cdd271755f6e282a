"""All the shared memory (LDS) that a block may have holds a pattern and its complement, at three widths."""

from hip_exporter.checks.harness.movement import filling_each_unit, movement_job
from hip_exporter.checks.harness.trial import THREADS, Trial
from hip_exporter.checks.harness.vote import vote

_ROUNDS = 4


def run(trial: Trial) -> None:
    job = filling_each_unit(trial, movement_job("unit_shared_memory", _ROUNDS, 0))
    size_bytes = job.shared_bytes
    # It is read twice in words, once in bytes, and once 16 bytes at a time.
    loads = 2 * size_bytes // 4 + size_bytes + size_bytes // 16
    # Nothing here can race, and a card may have more bad units than a vote would blame.
    vote(trial, {"wrong bits, then a sum": job._replace(operations=loads // THREADS, minority_only=False)})
    trial.tested_bytes = size_bytes
