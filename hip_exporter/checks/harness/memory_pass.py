"""Writes one pattern over memory, and reads it back in another launch.

The device counts the wrong words. The host plants one in each region, which the device must find.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from hip_exporter.checks.harness.trial import THREADS, Trial, wrong_word
from hip_exporter.checks.harness.workspace import CONTROL_BYTES
from hip_exporter.checks.reference.patterns import Pattern

TILE_BYTES = 16 << 10
REPORT_HEADER = struct.Struct("<3Q")
_SLOT = struct.Struct("<3Q")
_SLOTS = 1024
REPORT_BYTES = REPORT_HEADER.size + _SLOTS * _SLOT.size


class Region(NamedTuple):
    address: int
    offset_bytes: int  # into all the memory under test
    size_bytes: int  # whole tiles


class MemoryKernels(NamedTuple):
    fill: str = "memory_fill"
    verify: str = "memory_verify"
    note: str = ""


class Word(NamedTuple):
    index_: int
    expected: int
    actual: int


class Pass(NamedTuple):
    regions: Sequence[Region]
    pattern: Pattern
    access: MemoryKernels


def run_pass(trial: Trial, regions: Sequence[Region], pattern: Pattern, access: MemoryKernels) -> float:
    """Record what was wrong on the trial, and give the seconds that writing and reading took."""
    return run_passes(trial, [Pass(regions, pattern, access)])[0]


def run_passes(trial: Trial, passes: Sequence[Pass]) -> list[float]:
    """Do as `run_pass` does for up to four passes, with no copy or wait between them.

    Each pause in the stream costs a tenant of the same GPU two switches of context.
    """
    runtime, reports = trial.runtime, trial.workspace.control
    places = range(0, len(passes) * REPORT_BYTES, REPORT_BYTES)
    if places.stop > CONTROL_BYTES:
        raise ValueError(f"{len(passes)} reports do not fit in the control buffer")
    plants = [
        [plant_word(trial, region, each.pattern, each.access) for region in each.regions] for each in passes
    ]
    host = trial.workspace.staging(places.stop)
    host.view[:] = bytes(places.stop)
    kernels = {kernel for each in passes for kernel in (each.access.fill, each.access.verify)}
    with trial.on_device("memory_plant", *kernels):
        runtime.copy("host_to_device", reports, host.address, places.stop)
        marks = [
            _queue(trial, each, own, reports + at)
            for each, own, at in zip(passes, plants, places, strict=True)
        ]
        runtime.copy("device_to_host", host.address, reports, places.stop)
    for (regions, pattern, access), own, at in zip(passes, plants, places, strict=True):
        blocks = sum(blocks_for(trial, region) for region in regions)
        judge_report(trial, host.view[at:], own, blocks, pattern.name + access.note)
    return [runtime.elapsed_seconds(start, end) for start, end in marks]


def _queue(trial: Trial, each: Pass, plants: Sequence[Word], report: int) -> tuple[int, int]:
    """Queue one pass's launches, and give the marks before and after them."""
    runtime, (regions, pattern, access) = trial.runtime, each
    flip = trial.take_flip(sum(region.size_bytes for region in regions))

    def launch(kernel: str, region: Region, *more: int) -> None:
        where = region.address, region.size_bytes, region.offset_bytes // 8
        runtime.launch(kernel, blocks_for(trial, region), THREADS, *where, *pattern.arguments, *more)

    start = runtime.mark()
    # All regions are written before any is read, so two addresses that reach one cell are caught.
    for region in regions:
        launch(access.fill, region)
    for region, plant in zip(regions, plants, strict=True):
        runtime.launch(
            "memory_plant", 1, 1, region.address + 8 * plant.index_ - region.offset_bytes, plant.actual
        )
        if flip is not None and 0 <= flip - 8 * region.offset_bytes < 8 * region.size_bytes:
            trial.flip(region.address, flip - 8 * region.offset_bytes)
    for region in regions:
        launch(access.verify, region, report)
    return start, runtime.mark()


def blocks_for(trial: Trial, region: Region) -> int:
    """Many short blocks keep the memory busy to the end of a launch. Few are cheaper for a small region."""
    tiles, units = region.size_bytes // TILE_BYTES, trial.workspace.units
    return trial.workspace.safe_blocks(min(tiles, max(4 * units, min(tiles // 8, 256 * units))), THREADS)


def plant_word(trial: Trial, region: Region, pattern: Pattern, access: MemoryKernels) -> Word:
    bit = trial.random_below(f"{pattern.name}{access.note}/{region.offset_bytes}", 8 * region.size_bytes)
    index = region.offset_bytes // 8 + bit // 64
    return Word(index, pattern.word(index), pattern.word(index) ^ (1 << (bit % 64)))


def judge_report(trial: Trial, report: memoryview, plants: Sequence[Word], blocks: int, detail: str) -> None:
    finished_blocks, wrong_count, slots_taken = REPORT_HEADER.unpack_from(report)
    slots = report[REPORT_HEADER.size : REPORT_HEADER.size + min(slots_taken, _SLOTS) * _SLOT.size]
    found = set(map(Word._make, _SLOT.iter_unpack(slots)))
    expected_at = {word.index_: word.expected for word in found}
    planted = {plant.index_: plant.actual for plant in plants}
    if real := sorted(word for word in found if planted.get(word.index_) != word.actual):
        mismatches = [
            wrong_word(planted.get(index, expected), actual, detail, offset_bytes=8 * index)
            for index, expected, actual in real
        ]
        trial.fail(mismatches, max(len(real), wrong_count - len(plants)))
    elif missed := [plant for plant in plants if plant.index_ not in expected_at]:
        note = f"{detail}, a planted word was not found"
        trial.fail([wrong_word(actual, was, note, offset_bytes=8 * index) for index, was, actual in missed])
    elif wrong_count != len(plants):
        trial.fail([wrong_word(len(plants), wrong_count, f"{detail}, count of planted words")])
    elif finished_blocks != blocks:
        trial.fail([wrong_word(blocks, finished_blocks, f"{detail}, count of blocks that ran")])
    elif differing := [plant for plant in plants if plant not in found]:
        # The memory held all that the device wrote, so it is our pattern or the compiler that is suspect.
        index, expected, _ = differing[0]
        note = f"{detail}, the device's pattern is not the host's"
        trial.doubt(wrong_word(expected, expected_at[index], note, offset_bytes=8 * index))
