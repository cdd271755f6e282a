"""Memory holds patterns and their complements: 16 MiB, more than the caches, or nearly all that is free."""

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
    with _allocated(trial, size_bytes) as regions:
        trial.tested_bytes = size_bytes = sum(region.size_bytes for region in regions)
        rate = (_run_deep if level == "deep" else _run_standard)(trial, regions, size_bytes)
    # A smaller buffer would time the cache, and rank this GPU above its peers.
    if rate and size_bytes >= beyond_caches_bytes(properties):
        trial.bytes_per_second["vram"] = rate


def _run_standard(trial: Trial, regions: Sequence[Region], size_bytes: int) -> float | None:
    patterns = _patterns(trial, ["random"])

    def run_both() -> tuple[int, float]:
        seconds = sum(run_pass(trial, regions, pattern, _WORD_ACCESS) for pattern in patterns)
        return 2 * size_bytes * len(patterns), seconds

    return warm_rate(trial, run_both)


def _run_deep(trial: Trial, regions: Sequence[Region], size_bytes: int) -> float | None:
    patterns = _patterns(trial, KINDS)
    trial.variants = [pattern.name for pattern in patterns]
    seconds: list[float] = []
    for pattern in patterns:
        seconds.append(run_pass(trial, regions, pattern, _WORD_ACCESS))
        trial.progress(len(seconds) / len(patterns))
    return 2 * size_bytes / median_high(seconds) if min(seconds) > 0 else None


@contextmanager
def _allocated(trial: Trial, size_bytes: int) -> Iterator[list[Region]]:
    """Allocate as much as can be had. An error frees nothing, since a free waits for a hung device."""
    regions: list[Region] = []
    offset_bytes, piece_bytes = 0, _REGION_BYTES
    while offset_bytes < size_bytes:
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
