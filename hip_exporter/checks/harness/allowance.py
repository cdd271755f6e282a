"""Counts the time that a probe takes from a tenant, and spreads it thinly."""

import time
from collections.abc import Mapping, Sequence

from hip_exporter.model.device import Properties
from hip_exporter.model.probe import TURN_DUTY_RATIO

# What a tenant of an H100 loses, with a margin: while a context opens, loads and closes, and for each time
# that the GPU switches to the probe and back. benchmarks/steady.py holds the sum against a real job's loss.
_CONTEXT_SECONDS = 0.022
_SWITCH_SECONDS = 0.0004
_LAUNCH_SECONDS = 0.0015  # within one of NVIDIA's time slices
_LEAST_HELD_SECONDS = 1e-5  # a timer may give 0
_GROWTH = 16


class Allowance:
    """One probe's share of a tenant's time. Make it at the instant when the work begins."""

    def __init__(self, seconds: float, properties: Properties) -> None:
        self.left_seconds = seconds - _CONTEXT_SECONDS
        self.voted_seconds = 0.0  # the first launches of all votes so far
        self.multiple = 0.0  # how long a vote may go on, as a multiple of its first launch
        self._is_time_sliced = properties.platform == "cuda"
        self._next_turn = time.monotonic()

    def take_turn(self) -> None:
        """Wait until the GPU may be used again.

        The pace follows from what has been spent and not from the host's speed, so all GPUs keep in step.
        """
        time.sleep(max(0, self._next_turn - time.monotonic()))
        self.charge(_SWITCH_SECONDS)

    def charge(self, seconds: float) -> None:
        self.left_seconds -= seconds
        self._next_turn += seconds / TURN_DUTY_RATIO

    def held_seconds(self, kernel_seconds: float, ticks: Mapping[str, Sequence[int]]) -> float:
        """Give the time for which a launch kept the tenant waiting.

        Where contexts take turns, the time between two events includes the tenant's turns. So the blocks'
        own times count there, which NVIDIA gives in nanoseconds.
        """
        if self._is_time_sliced and ticks:
            kernel_seconds = min(kernel_seconds, max(map(sum, ticks.values())) / 1e9)
        return max(kernel_seconds, _LEAST_HELD_SECONDS)

    def begin_vote(self, first_seconds: float) -> float:
        """Give how much must be left when a vote ends, whose first launch took this long."""
        self.voted_seconds += first_seconds
        return max(0, self.left_seconds - self.multiple * first_seconds)

    def next_length(self, last_length: int, last_seconds: float, reserve_seconds: float) -> int:
        """Give the length of a vote's next launch, as a multiple of its first. 0 ends the vote."""
        each_seconds = last_seconds / last_length
        affordable = int((self.left_seconds - reserve_seconds - _SWITCH_SECONDS) / each_seconds)
        short = max(1, int(_LAUNCH_SECONDS / each_seconds))
        return max(0, min(affordable, short, _GROWTH * last_length))
