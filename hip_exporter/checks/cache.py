"""Every unit reads a pattern from L2 and then from its L1, and L2 holds patterns and their complements.

All units share L2, so a wrong word in it is reported by its offset. They all read the same words too, so
such a word makes them wrong alike, which blames none of them. On MI300 and MI350 each die has its own L2,
and a bad one shows as dissent by that die's units.
"""

import re
import struct

from hip_exporter.checks.harness.memory_pass import TILE_BYTES, MemoryKernels, Region, run_pass
from hip_exporter.checks.harness.movement import movement_job, own_scratch
from hip_exporter.checks.harness.trial import THREADS, Trial
from hip_exporter.checks.harness.vote import vote
from hip_exporter.checks.harness.workspace import MIB
from hip_exporter.checks.reference.patterns import Pattern
from hip_exporter.model.device import Properties

_QUICK_BYTES = 2 * MIB  # enough to pass several values through each cell of an L1
_USUAL_L2_BYTES = MIB  # for a device that does not say
_L2_ON_EACH_DIE = re.compile(r"gfx94[012]|gfx950")
_DIE_L2_BYTES = 4 * MIB
_MOST_DIES = 8
_SHARE_OF_FREE = 4
_STACK_WORDS_A_ROUND = 16
_COMMON_WORDS_BYTES = 8 * 16 * THREADS  # which cache_fill writes after a window
_IN_L2 = MemoryKernels("cache_write", "cache_verify", ", in L2")


def run(trial: Trial) -> None:
    """Test windows of at most half an L2, which stay there. Above the quick level they span all twice."""
    l2_bytes, l2_count = _l2_caches(trial.workspace.properties)
    window_bytes = max(1 << (l2_bytes.bit_length() - 2), 2 * TILE_BYTES)
    windows = 0
    if trial.request.level != "quick":
        windows = min(2 * l2_count * l2_bytes, trial.runtime.free_bytes() // _SHARE_OF_FREE) // window_bytes
    if windows:
        address = trial.runtime.allocate(windows * window_bytes + _COMMON_WORDS_BYTES)
        _read_on_every_unit(trial, address, window_bytes)
        _look_for_bad_words(trial, address, window_bytes, windows)
        trial.runtime.free(address)
    else:
        window_bytes, windows = min(window_bytes, _QUICK_BYTES), 1
        _read_on_every_unit(trial, own_scratch(trial), window_bytes)
        # Each launch interrupts a tenant, and the memory check passes its patterns over these words anyway.
        if not trial.clean:
            _look_for_bad_words(trial, own_scratch(trial), window_bytes, windows)
    trial.tested_bytes = windows * window_bytes


def _l2_caches(properties: Properties) -> tuple[int, int]:
    """Give the size of one L2, and the most that a device has. HIP reports one die's size, or their sum."""
    reported = properties.l2_cache_bytes or _USUAL_L2_BYTES
    if _L2_ON_EACH_DIE.fullmatch(properties.architecture):
        return min(reported, _DIE_L2_BYTES), _MOST_DIES
    return reported, 1


def _read_on_every_unit(trial: Trial, address: int, window_bytes: int) -> None:
    seed = trial.fresh_seed()
    trial.runtime.launch("cache_fill", trial.workspace.units, THREADS, address, window_bytes, seed)
    is_cuda = trial.workspace.properties.platform == "cuda"
    tile_bytes = 16 * THREADS * (8 if is_cuda else 2)
    words = 2 * tile_bytes // 4 // THREADS + (_STACK_WORDS_A_ROUND if is_cuda else 0)
    job = movement_job("unit_cache", _QUICK_BYTES // tile_bytes, words, argument=address)
    job = job._replace(inputs=struct.pack("<Q", seed), repeats=window_bytes // tile_bytes)
    vote(trial, {"wrong bits, then a sum": job})


def _look_for_bad_words(trial: Trial, address: int, window_bytes: int, windows: int) -> None:
    key = trial.random_words("key", 1)[0]
    for offset in range(0, windows * window_bytes, window_bytes):
        window = Region(address + offset, offset, window_bytes)
        for inverted in (False, True):
            run_pass(trial, [window], Pattern("random", key, inverted), _IN_L2)
