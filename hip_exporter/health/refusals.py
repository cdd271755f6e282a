"""Follows the probes that could not test a GPU. The rules decide whether a job would fare better."""

import math
from collections.abc import Iterable

from hip_exporter.config.settings import Settings
from hip_exporter.health import software
from hip_exporter.health.record import Card
from hip_exporter.model.probe import COMPILING, ProbeResult
from hip_exporter.model.sample import Reading, tenants
from hip_exporter.probing.repeats import has_tested

_OURS_TO_MEND = ("no_runtime", "no_permission", "unsupported")
# Each with how long it must last to be the site's choice. A job or a prolog may bring some for a while.
_EXCLUSIVE = {
    "mig": ("it is divided by MIG", 0),
    "shared_fabric": ("its fabric is shared", 0),
    "mps": ("it runs under MPS", 3600),
    "exclusive_mode": ("it is in an exclusive mode", 3600),
}


class Refusals:
    """One GPU's. They are not stored: a probe is due when the daemon starts."""

    def __init__(self) -> None:
        self.last: ProbeResult | None = None  # until a probe or a job has started
        self.count: int | None = None  # in a row, and None until either has tried
        self._obstacle: ProbeResult | None = None  # the last, if it was the second or later in a row
        self._tenants_then: frozenset[int] | None = None  # at the last refusal, or else at our first look
        self._exclusive_since = math.inf

    def take_result(self, result: ProbeResult, reading: Reading | None) -> None:
        if result.outcome == "could_not_test":
            self._obstacle = result if self.last or self._obstacle else None
            self.last, self.count = result, (self.count or 0) + 1
            self._tenants_then = tenants(reading) or frozenset()
        elif result.checks or has_tested(result):
            self.last, self.count, self._obstacle = None, 0, None

    def take_reading(self, reading: Reading, now: float, *, is_whole: bool) -> None:
        """A new job shows that the GPU starts, and may keep probes away for days.

        MIG or a shared fabric takes the whole GPU, which met the refusal, out of use.
        """
        held_by = tenants(reading) or frozenset()
        if self._tenants_then is None:
            self._tenants_then = held_by
        is_exclusive = reading.exclusive and not reading.is_prohibited
        self._exclusive_since = min(self._exclusive_since, now) if is_exclusive else math.inf
        is_out_of_use = is_whole and reading.exclusive in ("mig", "shared_fabric")
        if is_out_of_use or held_by - self._tenants_then:
            self.last, self.count = None, 0

    def why_never_probed(
        self, card: Card, node: Iterable[Card], reading: Reading | None, settings: Settings, now: float
    ) -> str | None:
        """Give why the daemon can never probe this GPU, to follow "since". None if it may yet."""
        if settings.probe.when == "never":
            return "probe.when is never"
        if reading and reading.exclusive:
            why, seconds = _EXCLUSIVE[reading.exclusive]
            return why if now - self._exclusive_since >= seconds else None
        obstacle = self._obstacle
        if obstacle is None or obstacle.skip is None or obstacle.skip.reason not in _OURS_TO_MEND:
            return None
        if obstacle.skip.obstacle not in (None, "unlisted"):  # it will pass, or a job would meet it too
            return None
        # Software that has opened this GPU, or supports a like one, should open it. So it may be at fault.
        alike = software.like_cards(card, node) if obstacle.skip.reason == "unsupported" else [card]
        ours = software.software_of(card, obstacle)
        has_worked = any(software.has_passed_under(ours, one) for one in alike)
        return None if has_worked and obstacle.stage != COMPILING else "no probe can run on this host"
