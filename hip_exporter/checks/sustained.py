"""Every unit stays right, and keeps pace, through seconds of work at full rate on random data.

The work goes in cycles. Each has memory and the cooler loads, then the matrix loads that reach the power
limit, and then the per-unit checks while the card is hot.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from hip_exporter.checks.fp32 import fp32_load
from hip_exporter.checks.harness.memory_pass import MemoryKernels, Region, run_pass
from hip_exporter.checks.harness.movement import shares_its_units
from hip_exporter.checks.harness.pace import LEAST_LAUNCHES, Pace
from hip_exporter.checks.harness.rates import Load, run_load, sized_job
from hip_exporter.checks.harness.sweep import RaceError
from hip_exporter.checks.harness.trial import Depth, Trial
from hip_exporter.checks.harness.vote import ballot
from hip_exporter.checks.harness.workspace import SCRATCH_BYTES
from hip_exporter.checks.matrix import matrix_loads
from hip_exporter.checks.memory import size_to_test
from hip_exporter.checks.reference.patterns import Pattern
from hip_exporter.model.checks import UNIT_CHECKS

_GPU_SECONDS = 2.0  # a burn-in asks for more
_CPU_SECONDS = 0.5
_CYCLE_SECONDS = 5.0
# Of a cycle. The rest is for the per-unit checks, and for launches that run over.
_MEMORY_SHARE = 0.03
_COOL_SHARE = 0.07
_HOT_SHARE = 0.78
_LAUNCH_SECONDS = 0.05  # the device rests for a millisecond or two while each launch is judged
_HOT_CHECKS = Depth(effort=8, seconds=0.01)
_COOL_MATRIX_LOADS = ("matrix_fp32", "matrix_fp64")
_FLOAT_OPERATIONS_A_ROUND = 2 * 64
# How many times the median unit's time is far too long. The two halves of an RDNA unit may be loaded
# unevenly. A CPU's cores may be of two kinds, and share their arithmetic with other programs.
_SLOW_RATIOS = {"cuda": 2.0, "hip": 3.0, "cpu": 5.0}


class _Phase:
    """One load's part of each cycle, and how the units have kept pace at it."""

    def __init__(self, trial: Trial, load: Load, seconds: float) -> None:
        self.pace = Pace()
        self._trial = trial
        self._load = load
        self._seconds = seconds
        self._job = sized_job(trial, load, min(_LAUNCH_SECONDS, seconds / LEAST_LAUNCHES))

    def run(self) -> None:
        end, launches = time.monotonic() + self._seconds, 0
        while self._trial.clean and (launches < LEAST_LAUNCHES or time.monotonic() < end):
            self.pace.add(run_load(self._trial, self._load, self._job).ticks)
            launches += 1


def run(trial: Trial) -> None:
    seconds = _CPU_SECONDS if trial.workspace.properties.platform == "cpu" else _GPU_SECONDS
    seconds = trial.request.load_seconds or min(seconds, trial.request.timeout_seconds / 4)
    # Its answer is exact, so it can blame a unit on a device with too few to vote.
    sized_job(trial, fp32_load(trial), 0.001)

    loads = all_loads(trial)
    trial.variants = [*(load.name for load in loads), "memory"]
    size_bytes = size_to_test("standard", trial.workspace.properties, trial.runtime.free_bytes())
    if size_bytes <= SCRATCH_BYTES:
        sustain(trial, seconds, loads, Region(trial.workspace.scratch, 0, SCRATCH_BYTES))
    else:
        memory = Region(trial.runtime.allocate(size_bytes), 0, size_bytes)
        sustain(trial, seconds, loads, memory)
        # After an error it is not freed, since a free waits for a hung device.
        trial.runtime.free(memory.address)


def all_loads(trial: Trial) -> list[Load]:
    return [_float_load("fp32"), _float_load("fp64"), *matrix_loads(trial)]


def is_hot(load: Load) -> bool:
    """Say whether a load is among those that draw the most power."""
    return load.name.startswith("matrix") and load.name not in _COOL_MATRIX_LOADS


def sustain(trial: Trial, seconds: float, loads: Sequence[Load], memory: Region | None = None) -> None:
    """Cycle through these loads and the per-unit checks, for about this long or until a wrong answer."""
    began, cycle = time.monotonic(), min(_CYCLE_SECONDS, seconds)
    hot = [load for load in loads if is_hot(load)] or loads
    cool = [load for load in loads if load not in hot]
    shares = (cool, _COOL_SHARE), (hot, _HOT_SHARE)
    phases = [_Phase(trial, load, cycle * share / len(group)) for group, share in shares for load in group]

    while trial.clean:
        if memory:
            _stream_memory(trial, memory, cycle * _MEMORY_SHARE)
        for phase in phases:
            phase.run()
            trial.progress(min(1, (time.monotonic() - began) / seconds))
        _check_units(trial)
        if time.monotonic() - began > seconds - cycle / 2:
            break
    trial.progress(1)

    least_ratio = _SLOW_RATIOS[trial.workspace.properties.platform]
    for phase in phases:
        for unit, ratio in phase.pace.slow_units(least_ratio).items():
            trial.slow_units[unit] = max(ratio, trial.slow_units.get(unit, 0))


def _float_load(name: str) -> Load:
    operations = _FLOAT_OPERATIONS_A_ROUND
    return Load(
        name,
        lambda rounds: ballot(f"unit_sustained_{name}", rounds, operations, blocks_per_unit=4),
        operations,
    )


def _stream_memory(trial: Trial, memory: Region, seconds: float) -> None:
    end = time.monotonic() + seconds
    while trial.clean:
        run_pass(trial, [memory], Pattern("random", trial.fresh_seed(), False), MemoryKernels())
        if time.monotonic() >= end:
            break


def _check_units(trial: Trial) -> None:
    for check in UNIT_CHECKS:
        if trial.clean and not (check == "registers" and shares_its_units(trial)):
            with suppress(RaceError):  # that says nothing of the load
                trial.nested(check, depth=_HOT_CHECKS)
