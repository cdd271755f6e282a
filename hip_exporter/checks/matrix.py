"""Every unit's matrix cores multiply each data type that they have.

The host predicts a few products of small integers. The units vote on many more, of random operands in every
band of magnitude.
"""

from hip_exporter.checks.harness.rates import Load, measure_load
from hip_exporter.checks.harness.sweep import Job
from hip_exporter.checks.harness.trial import MASK32, THREADS, Trial
from hip_exporter.checks.harness.vote import ballot, can_vote, vote
from hip_exporter.checks.reference.matrix_formats import MatrixType, matrix_types
from hip_exporter.checks.reference.matrix_products import exact_products
from hip_exporter.model.device import Properties

# A block's threads times its rounds: each of a unit's 128 lanes makes 2,048 products.
_THREAD_ROUNDS = 1 << 16
_NVIDIA_THREADS = 512
_PRODUCTS_A_ROUND = 4
_LOAD_PRODUCTS_A_ROUND = 8
_LOAD_BLOCKS_PER_UNIT = 4
_RATE_SECONDS = 0.025  # the votes have already raised the clocks


def applies_to(properties: Properties) -> bool:
    return bool(matrix_types(properties))


def run(trial: Trial) -> None:
    jobs = {each.name: _job(trial, each) for each in matrix_types(trial.workspace.properties)}
    trial.variants = [name for name, sweep in vote(trial, jobs).items() if sweep.built]
    for load in matrix_loads(trial):
        measure_load(trial, load, _RATE_SECONDS)


def matrix_loads(trial: Trial) -> list[Load]:
    """Give a load for each data type that has one built. The cpu device and untried types have none."""
    kernels = {f"unit_matrix_load_{each.name}": each for each in matrix_types(trial.workspace.properties)}
    return [_load(kernel, each) for kernel, each in kernels.items() if trial.runtime.has_kernel(kernel)]


def _job(trial: Trial, matrix_type: MatrixType) -> Job:
    inputs, digest = exact_products(trial, matrix_type.instructions)
    operations = sum(_PRODUCTS_A_ROUND * each.sums * 2 * each.depth for each in matrix_type.instructions)
    # A lone block's wrong answer would look like every unit agreeing.
    blocks_per_unit = 1 if can_vote(trial) else 4
    threads = _NVIDIA_THREADS if trial.workspace.properties.platform == "cuda" else THREADS
    kernel, rounds = f"unit_matrix_{matrix_type.name}", _THREAD_ROUNDS // threads
    job = ballot(kernel, rounds, operations, blocks_per_unit=blocks_per_unit, threads=threads)
    untried = any(each.untried for each in matrix_type.instructions)
    return job._replace(inputs=inputs, expected=[digest << 32], known_bits=MASK32 << 32, untried=untried)


def _load(kernel: str, matrix_type: MatrixType) -> Load:
    fastest = matrix_type.instructions[-1]
    operations = _LOAD_PRODUCTS_A_ROUND * (fastest.load_sums or fastest.sums) * 2 * fastest.depth
    # One block of the largest shapes takes most of a unit's registers, and keeps it full alone.
    blocks_per_unit = 1 if fastest.load_sums else _LOAD_BLOCKS_PER_UNIT
    return Load(
        f"matrix_{matrix_type.name}",
        lambda rounds: ballot(kernel, rounds, operations, blocks_per_unit=blocks_per_unit),
        operations,
    )
