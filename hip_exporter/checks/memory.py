"""Memory holds patterns and their complements: 16 MiB, more than the caches, or nearly all that is free."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median_high

from hip_exporter.checks.harness.memory_pass import MemoryKernels, Pass, Region, run_pass, run_passes
from hip_exporter.checks.harness.rates import warm_rate
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.checks.harness.workspace import MIB, SCRATCH_BYTES
from hip_exporter.checks.reference.patterns import KINDS, Pattern
from hip_exporter.model.device import Properties
from hip_exporter.model.probe import Level
from hip_exporter.vendors.runtime import CannotTestError

GIB = 1 << 30
_REGION_BYTES = 4 * GIB
_PAGE_BYTES = 2 * MIB
_BYTE_ACCESS_BYTES = MIB
_HOLD_SECONDS = 0.4  # one more pass and the freeing follow, all within a second
_WORD_ACCESS = MemoryKernels()
_BYTE_WRITES = MemoryKernels(fill="memory_fill_bytes", note=", written as bytes")
_BYTE_READS = MemoryKernels(verify="memory_verify_bytes", note=", read as bytes")


def run(trial: Trial) -> None:
    random, inverted = _patterns(trial, ["random"])
    scratch = Region(trial.workspace.scratch, 0, SCRATCH_BYTES)
    part = scratch._replace(size_bytes=_BYTE_ACCESS_BYTES)
    passes = [Pass([scratch], random, _WORD_ACCESS), Pass([scratch], inverted, _WORD_ACCESS)]
    run_passes(trial, [*passes, Pass([part], random, _BYTE_WRITES), Pass([part], inverted, _BYTE_READS)])
    trial.tested_bytes, trial.variants = SCRATCH_BYTES, [random.name, inverted.name]
    if trial.request.level in ("standard", "deep") and trial.clean:
        _run_large(trial, trial.request.level)


def beyond_caches_bytes(properties: Properties) -> int:
    """Give four times the last cache. HIP leaves Infinity Cache, up to 256 MiB, out of its L2 size."""
    least_bytes = 64 * MIB if properties.platform == "cpu" else GIB
    return max(least_bytes, 4 * (properties.l2_cache_bytes or 0))


def size_to_test(level: Level, properties: Properties, free_bytes: int) -> int:
    if properties.platform == "cpu" or properties.integrated:
        # It is the host's memory.
        cap_bytes = 256 * MIB if properties.platform == "cpu" else 8 * GIB
        room_bytes = min(cap_bytes, free_bytes // 4)
    elif level == "deep":
        room_bytes = free_bytes - max(256 * MIB, free_bytes // 50)
    else:
        room_bytes = free_bytes // 2
    size_bytes = room_bytes if level == "deep" else min(room_bytes, beyond_caches_bytes(properties))
    return max(0, size_bytes) // _PAGE_BYTES * _PAGE_BYTES


def _patterns(trial: Trial, kinds: Sequence[str]) -> list[Pattern]:
    key = trial.random_words("key", 1)[0]
    return [Pattern(kind, key, inverted) for kind in kinds for inverted in (False, True)]


def _run_large(trial: Trial, level: Level) -> None:
    properties = trial.workspace.properties
    size_bytes = size_to_test(level, properties, trial.runtime.free_bytes())
    if size_bytes < SCRATCH_BYTES:
        raise CannotTestError("low_memory", f"too little memory is free for the {level} level: free some")
    rate = (_run_deep if level == "deep" else _run_standard)(trial, size_bytes)
    # A smaller buffer would time the cache, and rank this GPU above its peers.
    if rate and (trial.tested_bytes or 0) >= beyond_caches_bytes(properties):
        trial.bytes_per_second["vram"] = rate


def _run_standard(trial: Trial, size_bytes: int) -> float | None:
    patterns = _patterns(trial, ["random"])
    with _allocated(trial, size_bytes) as regions:
        trial.tested_bytes = held_bytes = _size_of(regions)

        def run_both() -> tuple[int, float]:
            seconds = sum(run_pass(trial, regions, pattern, _WORD_ACCESS) for pattern in patterns)
            return 2 * held_bytes * len(patterns), seconds

        return warm_rate(trial, run_both)


def _run_deep(trial: Trial, size_bytes: int) -> float | None:
    """Pass every pattern over the memory.

    If a job may be given the GPU at any moment, the memory is taken just after asking, and is given back
    sooner than a job can start.
    """
    patterns = _patterns(trial, KINDS)
    trial.variants = [pattern.name for pattern in patterns]
    passes: list[tuple[int, float]] = []
    while len(passes) < len(patterns):
        trial.ask_for_memory()
        end = time.monotonic() + (_HOLD_SECONDS if trial.request.asks_for_memory else math.inf)
        with _allocated(trial, size_bytes, end) as regions:
            for pattern in patterns[len(passes) :]:
                passes.append((_size_of(regions), run_pass(trial, regions, pattern, _WORD_ACCESS)))
                trial.progress(len(passes) / len(patterns))
                if time.monotonic() >= end:
                    break
    trial.tested_bytes = min(held_bytes for held_bytes, _ in passes)
    if any(seconds <= 0 for _, seconds in passes):
        return None
    return median_high(2 * held_bytes / seconds for held_bytes, seconds in passes)


def _size_of(regions: Sequence[Region]) -> int:
    return sum(region.size_bytes for region in regions)


@contextmanager
def _allocated(trial: Trial, size_bytes: int, end: float = math.inf) -> Iterator[list[Region]]:
    """Allocate as much as can be had by `end`. An error frees nothing: a free waits for a hung device."""
    regions: list[Region] = []
    offset_bytes, piece_bytes = 0, _REGION_BYTES
    while offset_bytes < size_bytes and (not regions or time.monotonic() < end):
        piece_bytes = min(piece_bytes, size_bytes - offset_bytes)
        try:
            regions.append(Region(trial.runtime.allocate(piece_bytes), offset_bytes, piece_bytes))
        except CannotTestError:
            if not regions:
                raise
            break
        offset_bytes += piece_bytes
    yield regions
    for region in regions:
        trial.runtime.free(region.address)
