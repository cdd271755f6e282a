"""Follows a GPU's error counters, to tell a storm of errors from the few that any GPU has."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from hip_exporter.health.ports import PortErrors, rises_between, within
from hip_exporter.health.record import ErrorCounts, Moment
from hip_exporter.model.sample import Reading

WINDOW_SECONDS = 600.0
WORKING_BUSY_RATIO = 0.5
_LONGEST_STEP_SECONDS = 60.0  # of work that one sample can vouch for
_STORED_FOR_SECONDS = 300.0  # since each change of the stored counts costs a write


class Source(NamedTuple):
    """One counter."""

    kind: str  # corrected, xid_92, pcie_fatal, pcie_replay, flap, or a kind of `Link.errors`
    link: int | None = None


class Trends:
    """A count at first sight is history, and one that falls was reset."""

    def __init__(self) -> None:
        self.rises: Counter[Source] = Counter()  # within the window
        self.work_seconds = 0.0  # for which the GPU has been seen busy
        self.fabric_unready_since: float | None = None
        self.max_lanes: int | None = None  # the last that was known in this slot
        self.ports = defaultdict[str, PortErrors](PortErrors)  # by `Port.key`
        self._steps: deque[tuple[float, Source, int]] = deque()
        self._counts: dict[str, int] = {}
        self._first: ErrorCounts | None = None
        self._links_up: set[int] = set()
        self._last_read: float | None = None

    def take(self, reading: Reading, at: Moment, stored: ErrorCounts | None) -> ErrorCounts:
        """Count what has risen, also between an earlier run's counts and our first. Give those to store."""
        now = at.seconds
        gap, self._last_read = now - (self._last_read or now), now
        if gap <= WINDOW_SECONDS and _is_working(reading):
            self.work_seconds += min(gap, _LONGEST_STEP_SECONDS)
        for port in reading.network.ports if reading.network else ():
            self.ports[port.key].take(port, now)
        self.max_lanes = reading.pcie.max_lanes or self.max_lanes
        if reading.fabric is None or reading.fabric.state == "ready" or reading.exclusive == "shared_fabric":
            self.fabric_unready_since = None
        elif self.fabric_unready_since is None:
            self.fabric_unready_since = now
        counts = _counts_in(reading)
        self._add_rises(self._counts, counts, gap, now)
        self._counts = self._counts | counts
        for link in reading.links.each:
            if link.index in self._links_up and link.state in ("down", "inactive"):
                self.add(Source("flap", link.index), 1, now)
        self._links_up = {link.index for link in reading.links.each if link.state == "up"}
        while self._steps and self._steps[0][0] < now - WINDOW_SECONDS:
            _, source, rise = self._steps.popleft()
            self.rises -= Counter({source: rise})
        return self._to_store(stored, at)

    def add(self, source: Source, rise: int, now: float) -> None:
        self._steps.append((now, source, rise))
        self.rises[source] += rise

    def forget(self) -> None:
        self._steps.clear()
        self.rises.clear()
        self.ports.clear()

    def _to_store(self, stored: ErrorCounts | None, at: Moment) -> ErrorCounts:
        latest = ErrorCounts(at, self._counts, {key: port.counts for key, port in self.ports.items()})
        first = self._first = self._first or latest
        if stored is None or stored.at.boot != at.boot:
            return latest
        if (unwatched := first.at.seconds - stored.at.seconds) <= 0:
            return stored if at.seconds - stored.at.seconds < _STORED_FOR_SECONDS else latest
        self._add_rises(stored.own, first.own, unwatched, at.seconds)
        for key, counts in first.of_ports.items():
            self.ports[key].add(rises_between(stored.of_ports.get(key, {}), counts), unwatched, at.seconds)
        return latest

    def _add_rises(
        self, before: Mapping[str, int], after: Mapping[str, int], seconds: float, now: float
    ) -> None:
        for name, rise in rises_between(before, after).items():
            kind, _, part = name.partition(" ")
            link = int(part) if part.isdigit() else None
            self.add(Source(kind, link), within(WINDOW_SECONDS, rise, seconds), now)


def _counts_in(reading: Reading) -> dict[str, int]:
    """Each by its kind, and its link or block."""
    links = reading.links
    counts = {f"{kind} {link.index}": count for link in links.each for kind, count in link.errors.items()}
    # Each block is followed alone, or one that is read again after a failure would look like a storm.
    blocks = {f"corrected in {block}": count for block, count in reading.reliability.corrected.items()}
    pcie = {"pcie_fatal": reading.pcie.errors.get("fatal"), "pcie_replay": reading.pcie.replays}
    sums = {} if counts else links.errors  # some drivers give only those
    return {**counts, **sums, **blocks, **{kind: count for kind, count in pcie.items() if count is not None}}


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
