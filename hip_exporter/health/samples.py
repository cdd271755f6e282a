"""The last sample of one GPU, and how long it may be believed."""

import math

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.health.record import Card
from hip_exporter.model.sample import Reading, Sample, Sampled

FRESH_FOR_INTERVALS = 3


class Samples:
    def __init__(self, clock: Clock) -> None:
        self.last: Sample | None = None
        self.taken_at = self.read_at = self.fresh_until = -math.inf
        self.last_reading: Reading | None = None  # however old
        self.last_reading_unix: float | None = None
        self.is_lost: bool | None = None  # by its driver's word, until it gives a reading again
        self.read_since = math.inf  # when its unbroken run of readings began
        self._clock = clock

    @property
    def reading(self) -> Reading | None:
        """That of the last sample, while it is fresh."""
        return self.last.reading if self.last and self._clock.monotonic() <= self.fresh_until else None

    @property
    def has_failed_fields(self) -> bool:
        return bool(self.last and any(problem.source == "field" for problem in self.last.problems))

    def take(self, sampled: Sampled, interval_seconds: float) -> None:
        if self.reading is None:
            self.read_since = sampled.started_monotonic
        self.last, self.taken_at = sampled.sample, sampled.started_monotonic
        self.fresh_until = self.taken_at + FRESH_FOR_INTERVALS * interval_seconds
        if self.last.reading is None:
            self.is_lost = self.last.lost or self.is_lost
            return
        self.is_lost, self.last_reading, self.read_at = False, self.last.reading, self.taken_at
        self.last_reading_unix = self._clock.unix() - (self._clock.monotonic() - self.taken_at)

    def count_wired_links_as_down(self, card: Card) -> None:
        if self.last and (reading := self.last.reading):
            links = reading.links.expecting(card.links)
            if links is not reading.links:
                self.last_reading = replace(reading, links=links)
                self.last = replace(self.last, reading=self.last_reading)
