"""Finds the units that take far longer than the rest over the same work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median_high

from hip_exporter.checks.harness.judge import LEAST_VOTERS
from hip_exporter.checks.harness.units import in_order

LEAST_LAUNCHES = 3
_UNITS_PER_SLOW_ONE = 8


class Pace:
    """Each unit's time over the median unit's, at its best among the launches of one load."""

    def __init__(self) -> None:
        self._best_ratios: dict[str, float] = {}
        self._launches: Counter[str] = Counter()

    def add(self, ticks: Mapping[str, Sequence[int]]) -> None:
        """Take in how long each block of one launch took, by its unit."""
        if len(ticks) < LEAST_VOTERS:
            return
        # However a unit shares itself among its blocks, the last one ends when all the work is done.
        usual_ticks = median_high([max(blocks) for blocks in ticks.values()])
        usual_blocks = median_high([len(blocks) for blocks in ticks.values()])
        if usual_ticks <= 0:
            return
        for unit, blocks in ticks.items():
            crowding = max(1, len(blocks) / usual_blocks)
            ratio = max(blocks) / usual_ticks / crowding
            self._best_ratios[unit] = min(ratio, self._best_ratios.get(unit, ratio))
            self._launches[unit] += 1

    def slow_units(self, least_ratio: float) -> dict[str, float]:
        """Give the units that were this slow in every launch, each with its best ratio.

        A preempted block is slow once. If many units are slow, they are another kind of core, or are shared.
        """
        slow = {
            unit: ratio
            for unit, ratio in self._best_ratios.items()
            if ratio >= least_ratio and self._launches[unit] >= LEAST_LAUNCHES
        }
        if len(slow) > max(1, len(self._launches) // _UNITS_PER_SLOW_ONE):
            return {}
        return {unit: round(slow[unit], 1) for unit in in_order(slow)}
