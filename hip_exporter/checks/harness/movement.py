"""The jobs of the checks that move data. Their kernels compare what arrives, so they need no vote to fail."""

from typing import Any

from hip_exporter.checks.harness.sweep import Job
from hip_exporter.checks.harness.trial import MASK32, Trial
from hip_exporter.checks.harness.vote import ballot
from hip_exporter.checks.harness.workspace import SCRATCH_BYTES
from hip_exporter.model.device import Properties

OWN_SCRATCH_BYTES = SCRATCH_BYTES // 2
_MODEST_SHARED_BYTES = 16 << 10  # the most that a kernel needs on AMD
_WRONG_BITS = MASK32 << 32


def own_scratch(trial: Trial) -> int:
    """Give the address of the half of the scratch buffer that sweeps leave alone."""
    return trial.workspace.scratch + SCRATCH_BYTES - OWN_SCRATCH_BYTES


def is_rdna(properties: Properties) -> bool:
    return properties.architecture.startswith("gfx1")


def shares_its_units(trial: Trial) -> bool:
    """Say whether a tenant's blocks run on the same units as ours. On NVIDIA, the two take turns instead.

    A block that needs a nearly empty unit may then wait for as long as the tenant has smaller ones to start.
    """
    return trial.workspace.properties.platform == "hip" and trial.request.beside_tenant


def movement_job(kernel: str, rounds: int, operations_per_round: int, **fields: Any) -> Job:
    """Make a job whose answers must hold no wrong bits in their high half, and agree in the low half.

    Errors on many units are more likely a race of ours than a fault, so they fail nobody.
    """
    return ballot(kernel, rounds, operations_per_round, known_bits=_WRONG_BITS, minority_only=True, **fields)


def filling_each_unit(trial: Trial, job: Job) -> Job:
    """Give each block all the shared memory that it may have, which also spreads the blocks over the units.

    An RDNA workgroup processor has room for two such blocks.
    """
    blocks_per_unit = 2 if is_rdna(trial.workspace.properties) else 1
    shared_bytes = _MODEST_SHARED_BYTES if shares_its_units(trial) else trial.runtime.most_shared_bytes
    return job._replace(shared_bytes=shared_bytes, blocks_per_unit=blocks_per_unit)
