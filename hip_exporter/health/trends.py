"""Follows a GPU's error counters, to tell a storm of errors from the few that any GPU has."""

import math
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from hip_exporter.health.ports import PortErrors
from hip_exporter.model.sample import Reading

WINDOW_SECONDS = 600.0
WORKING_BUSY_RATIO = 0.5
_LONGEST_STEP_SECONDS = 60.0  # of work that one sample can vouch for


class Source(NamedTuple):
    """One counter."""

    kind: str  # corrected, xid_92, pcie_fatal, pcie_replay, flap, or a kind of `Link.errors`
    link: int | None = None


class Trends:
    """It keeps nothing across a restart. A count at first sight is history, and one that falls was reset."""

    def __init__(self) -> None:
        self.rises: Counter[Source] = Counter()  # within the window
        self.work_seconds = 0.0  # for which the GPU has been seen busy
        self.fabric_unready_since: float | None = None
        self.max_lanes: int | None = None  # the last that was known in this slot
        self.ports = defaultdict[str, PortErrors](PortErrors)  # by `Port.key`
        self._steps: deque[tuple[float, Source, int]] = deque()
        self._counts: dict[Source, int] = {}
        self._last_parts: tuple[object, ...] = ()
        self._links_up: set[int] = set()
        self._last_read = -math.inf

    def take(self, reading: Reading, now: float) -> None:
        gap, self._last_read = now - self._last_read, now
        if gap > WINDOW_SECONDS:  # what rose meanwhile may have risen slowly
            self._counts, self._last_parts, self._links_up = {}, (), set()
        elif _is_working(reading):
            self.work_seconds += min(gap, _LONGEST_STEP_SECONDS)
        for port in reading.network.ports if reading.network else ():
            self.ports[port.key].take(port, now)
        self.max_lanes = reading.pcie.max_lanes or self.max_lanes
        if reading.fabric is None or reading.fabric.state == "ready":
            self.fabric_unready_since = None
        elif self.fabric_unready_since is None:
            self.fabric_unready_since = now
        parts = (reading.reliability.corrected, reading.pcie.errors, reading.pcie.replays, reading.links.each)
        if parts != self._last_parts:  # they seldom differ
            self._last_parts = parts
            self._take_counts(reading, now)
        while self._steps and self._steps[0][0] < now - WINDOW_SECONDS:
            _, source, rise = self._steps.popleft()
            self.rises -= Counter({source: rise})

    def add(self, source: Source, rise: int, now: float) -> None:
        self._steps.append((now, source, rise))
        self.rises[source] += rise

    def forget(self) -> None:
        self._steps.clear()
        self.rises.clear()
        self.ports.clear()

    def _take_counts(self, reading: Reading, now: float) -> None:
        links = reading.links.each
        counts = {Source(kind, link.index): count for link in links for kind, count in link.errors.items()}
        if not counts:  # some drivers give only the sums
            counts = {Source(kind): count for kind, count in reading.links.errors.items()}
        # Each block is followed alone, or one that is read again after a failure would look like a storm.
        counts |= {Source(f"corrected {block}"): n for block, n in reading.reliability.corrected.items()}
        pcie = {"pcie_fatal": reading.pcie.errors.get("fatal"), "pcie_replay": reading.pcie.replays}
        counts |= {Source(kind): count for kind, count in pcie.items() if count is not None}
        for source, count in counts.items():
            if (rise := count - self._counts.get(source, count)) > 0:
                self.add(Source(source.kind.partition(" ")[0], source.link), rise, now)
        self._counts |= counts
        for link in links:
            if link.index in self._links_up and link.state in ("down", "inactive"):
                self.add(Source("flap", link.index), 1, now)
        self._links_up = {link.index for link in links if link.state == "up"}


def has_tenant(reading: Reading) -> bool | None:
    return None if reading.processes is None else any(process.compute for process in reading.processes)


def busy_ratio_of(reading: Reading) -> float | None:
    """Under MIG only the instances have a load. They share one clock and one link, so the busiest counts."""
    if reading.busy_ratio is not None:
        return reading.busy_ratio
    return max((one.busy_ratio for one in reading.partitions if one.busy_ratio is not None), default=None)


def _is_working(reading: Reading) -> bool:
    if reading.busy_ratio is None:  # as under MIG
        return bool(has_tenant(reading))
    return reading.busy_ratio >= WORKING_BUSY_RATIO
