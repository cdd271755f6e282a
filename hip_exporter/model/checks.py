"""The table of checks. The module of the same name in hip_exporter.checks runs each one."""

from typing import Literal, NamedTuple

Level = Literal["quick", "standard", "deep"]


class Check(NamedTuple):
    name: str
    kernels: tuple[str, ...]  # its files in hip_exporter/kernels, in the order in which they are compiled
    levels: tuple[Level, ...] = ("quick", "standard", "deep")
    per_unit: bool = True  # whether it runs on every compute unit, and can blame one


_MATRIX = ("matrix_operands", "matrix", "matrix_warpgroup", "matrix_nvidia", "matrix_amd", "matrix_cpu")

# In the order in which they run.
CHECKS = (
    Check("launch", ("launch",), per_unit=False),
    Check("integer", ("operands", "integer")),
    Check("fp32", ("arithmetic", "operands", "float_votes")),
    Check("fp64", ("arithmetic", "operands", "float_votes")),
    Check("half", ("operands", "narrow_floats", "half")),
    Check("convert", ("operands", "narrow_floats", "convert")),
    Check("special", ("operands", "special")),
    Check("matrix", _MATRIX),
    Check("exchange", ("movement", "exchange")),
    Check("registers", ("movement", "registers")),
    Check("shared_memory", ("movement", "shared_memory")),
    Check("async_copy", ("movement", "async_copy", "cluster")),
    Check("cache", ("memory", "movement", "cache")),
    Check("atomics", ("operands", "atomics")),
    Check("mixed", ("movement", "mixed")),
    Check("copy", (), per_unit=False),
    Check("memory", ("memory",), per_unit=False),
    Check("library", ("library",), levels=("standard", "deep"), per_unit=False),
    Check("sustained", ("arithmetic", "memory", "matrix_operands", "sustained"), levels=("deep",)),
)


def checks_at(level: Level) -> tuple[str, ...]:
    return tuple(check.name for check in CHECKS if level in check.levels)


CHECK_NAMES = tuple(check.name for check in CHECKS)
UNIT_CHECKS = tuple(check.name for check in CHECKS if check.per_unit and "quick" in check.levels)

# A probe's seed names its generated program in the bits above these. So whatever records or repeats a seed
# has the program too. Program 0 is built with the other checks.
OPERAND_SEED_BITS = 32


def program_of(seed: int) -> int:
    return seed >> OPERAND_SEED_BITS
