"""Tells a GPU that waits from one that works.

A rank that waits in a collective spins on a flag. That reads as fully busy, and yet it does no arithmetic,
moves no data and draws little power. One sign of work is enough to say that it is not waiting.
"""

import math

from msgspec.structs import replace

from hip_exporter.model.sample import Reading

_FULLY_BUSY = 0.95
# A spin's address arithmetic may run in the pipes of fp32 and fp16.
_WORKING_RATIOS = {"tensor": 0.001, "fp64": 0.001, "dram": 0.005, "fp16": 0.01, "fp32": 0.01}
_WORKING_BYTES_PER_SECOND = 2e9  # polling a flag in the host's memory or a peer's is traffic too
# A small card idles at a larger share of its limit than a large one.
_SPINNING_WATTS, _SPINNING_SHARE_OF_CAP = 30, 0.3


class WaitWatch:
    """Follows one GPU, since traffic is known only as a total."""

    def __init__(self) -> None:
        self._waiting: bool | None = None
        self._totals: dict[tuple[str, str], int] = {}
        self._totals_at = -math.inf

    def mark(self, reading: Reading, now: float, *, on_demand: bool) -> Reading:
        """Fill in `waiting`. A sample on demand repeats the last answer, as it does the last means."""
        if not on_demand:
            self._waiting = is_waiting(reading, self._bytes_per_second(reading, now))
        return replace(reading, waiting=self._waiting)

    def _bytes_per_second(self, reading: Reading, now: float) -> float:
        paths = {"pcie": reading.pcie.traffic_bytes, "links": reading.links.traffic_bytes}
        totals = {(path, way): total for path, ways in paths.items() for way, total in ways.items()}
        moved = max((total - self._totals.get(key, total) for key, total in totals.items()), default=0)
        seconds, self._totals, self._totals_at = now - self._totals_at, totals, now
        return moved / seconds


def is_waiting(reading: Reading, bytes_per_second: float = 0.0) -> bool | None:
    """Say whether the GPU is fully busy and does no work, or give None if its readings cannot tell."""
    means, power, cap = reading.activity_ratios, reading.power_watts, reading.power_cap_watts
    if reading.busy_ratio is None:
        return None
    signs_of_work = (
        min(reading.busy_ratio, means.get("graphics", 1)) < _FULLY_BUSY,  # its kernels end
        means.get("sm") == 0,  # a copy engine is what is busy
        any(means.get(resource, 0) >= ratio for resource, ratio in _WORKING_RATIOS.items()),
        reading.memory_busy_ratio,
        reading.video_busy_ratio,
        bytes_per_second >= _WORKING_BYTES_PER_SECOND,
        power and cap and power > _SPINNING_WATTS + _SPINNING_SHARE_OF_CAP * cap,
        not means.get("sm") and _is_unused(reading),  # a kernel in the units is better proof than the list
    )
    if any(signs_of_work):
        return False
    sees_memory = "dram" in means or reading.memory_busy_ratio is not None
    return True if sees_memory and ("tensor" in means or (power and cap)) else None


def _is_unused(reading: Reading) -> bool:
    """Some idle Radeons read 100% busy, and so may a Blackwell after its job was killed."""
    return reading.processes is not None and not any(one.compute for one in reading.processes)
