"""Every unit runs a generated program, in which instructions of all kinds feed each other."""

from hip_exporter.checks.harness.movement import movement_job, own_scratch
from hip_exporter.checks.harness.trial import THREADS, Trial
from hip_exporter.checks.harness.vote import vote
from hip_exporter.model.checks import program_of

_ROUNDS = 8
_TABLE_BYTES = 4096
_CELL_BYTES = 16
# Steps of a round. A target has at least this many, and a step is one instruction or more.
_STEPS = {"cuda": 400, "hip": 200, "cpu": 100}


def run(trial: Trial) -> None:
    job = movement_job(
        "unit_mixed",
        _ROUNDS,
        _STEPS[trial.workspace.properties.platform],
        inputs=trial.random_bytes("table", _TABLE_BYTES),
        argument=own_scratch(trial),
        area_bytes=THREADS * _CELL_BYTES,
        generated=True,
    )
    program = program_of(trial.request.seed)
    trial.variants.append(f"program {program if trial.runtime.has_kernel(f'mixed_program_{program}') else 0}")
    vote(trial, {"bits that changed when a round was repeated, then a digest": job})
