"""Decides when a probe has had long enough, and whether the GPU or the host is to blame."""

from typing import Literal

from hip_exporter.host.stopwatch import Lap
from hip_exporter.model.probe import COMPILING, TURN_LEAD_SECONDS, WAITING, Skip

_PATIENCE_TIMEOUTS = 10  # how far a slow host may stretch a probe
_LEAST_PATIENCE_SECONDS = 30.0
_LONGEST_COMPILE_CPU_SECONDS = 600.0
_LONGEST_COMPILE_SECONDS = 2 * 3600.0

OUT_OF_TIME = Skip(
    "inconclusive",
    "Time ran out while the GPU was still answering. "
    "If this repeats, give the exporter more CPU or raise probe.timeout.",
)
STARVED = Skip(
    "inconclusive",
    "The host held the probe up, so the GPU was not tested. "
    "Give the exporter more CPU or memory, and see whether the host is swapping or frozen.",
)
_ENDLESS_COMPILE = Skip(
    "inconclusive", "The compiler did not finish. Give the exporter more CPU, or reinstall the compiler."
)

Expiry = Literal["hung"] | Skip


class Deadline:
    """Counts a probe's own time against its timeout: the time that it ran or slept, but was not held up.

    A compiler's CPU time is free. If it were not, a slow host would never get its kernels into the cache.
    So is the wait for a turn.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self.lap_seconds = min(max(timeout_seconds / 20, 0.01), 0.5)
        self._timeout_seconds = timeout_seconds
        self._stage: str | None = None
        self._own_seconds = self._wall_seconds = self._standstill_seconds = 0.0
        self._compiling = self._since_progress = Lap(0.0)

    def note_progress(self, stage: str) -> Expiry | None:
        """Take in that the probe has begun a stage, or got further with it."""
        self._stage, self._since_progress = stage, Lap(0.0)
        is_over = self._own_seconds >= self._timeout_seconds and stage != COMPILING
        return OUT_OF_TIME if is_over else None

    def note_lap(self, lap: Lap) -> Expiry | None:
        """Take in how the probe has spent its latest `lap_seconds`, and say why it must end, if it must."""
        self._standstill_seconds = 0.0 if lap.own_seconds else self._standstill_seconds + lap.seconds
        # CPU time moves in steps of 10 ms, so a short standstill may be only a slow crawl.
        if self._standstill_seconds >= max(self._timeout_seconds, 2.0):
            return STARVED
        if self._stage == COMPILING:
            return self._note_compiling(lap)
        self._since_progress = _add(self._since_progress, lap)
        if self._stage == WAITING and self._since_progress.own_seconds <= 2 * TURN_LEAD_SECONDS:
            return None
        self._own_seconds += lap.own_seconds
        self._wall_seconds += lap.seconds
        if self._is_hung():
            return "hung"
        patience_seconds = max(_PATIENCE_TIMEOUTS * self._timeout_seconds, _LEAST_PATIENCE_SECONDS)
        return STARVED if self._wall_seconds >= patience_seconds else None

    def _is_hung(self) -> bool:
        """A probe that was slow earlier must still be seen to wait, or to spin for a whole timeout."""
        has_waited = self._since_progress.asleep_seconds >= min(self._timeout_seconds / 4, 1.0)
        has_spun = self._since_progress.own_seconds >= self._timeout_seconds
        return has_spun or (has_waited and self._own_seconds >= self._timeout_seconds)

    def _note_compiling(self, lap: Lap) -> Expiry | None:
        spent = self._compiling = _add(self._compiling, lap)
        is_endless = (
            spent.asleep_seconds >= self._timeout_seconds
            or spent.busy_seconds >= _LONGEST_COMPILE_CPU_SECONDS
            or spent.seconds >= _LONGEST_COMPILE_SECONDS
        )
        return _ENDLESS_COMPILE if is_endless else None


def _add(first: Lap, second: Lap) -> Lap:
    return Lap(*map(sum, zip(first, second, strict=True)))
