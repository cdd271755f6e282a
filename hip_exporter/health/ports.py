"""Follows the RDMA ports that serve one GPU: which it has had, and how fast their errors rise."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hip_exporter.model.network import KnownPort, Network, Port

QUIET_SECONDS = 3600.0
_LONGEST_GAP_SECONDS = 600.0  # between readings of a port that counts as watched


class Limit(NamedTuple):
    errors: int
    seconds: float
    what: str


# By the kernel's name for the counter. The rates of errors are NVSentinel's.
LIMITS = {
    "link_downed": Limit(3, 3600, "drops within an hour"),  # a switch that restarts makes one
    "symbol_error": Limit(121, 3600, "symbol errors within an hour"),
    "link_error_recovery": Limit(5, 60, "link recoveries within a minute"),
    "port_rcv_errors": Limit(600, 60, "bad packets within a minute"),
    "rx_icrc_encapsulated": Limit(600, 60, "CRC errors within a minute"),
    "local_link_integrity_errors": Limit(1, 3600, "link integrity errors within an hour"),
    "excessive_buffer_overrun_errors": Limit(1, 3600, "buffer overruns within an hour"),
}


def with_ports(known: Mapping[str, KnownPort], gpu: str, network: Network | None) -> Mapping[str, KnownPort]:
    """Add the ports in use now. Drop those of another slot, and those that stood in for a nearer one."""
    ports = {key: one for key, one in known.items() if one.gpu == gpu}
    for port in network.ports if network else ():
        before, rate = ports.get(port.key), port.bits_per_second or 0
        is_well = port.state == "active" and rate >= (port.usual_bits_per_second or 0)
        best = max(rate, before.bits_per_second if before else 0)
        is_excused = bool(before and before.is_excused and not is_well)
        ports[port.key] = KnownPort(port.name, port.address, gpu, port.nearness, best, is_excused)
    nearest = max((one.nearness for one in ports.values()), default=0)
    return {key: one for key, one in ports.items() if one.nearness == nearest}


def excused(known: Mapping[str, KnownPort]) -> Mapping[str, KnownPort]:
    """Expect nothing of these ports. Dropping one would not do: its counters show that it had a link."""
    return {key: replace(one, bits_per_second=0, is_excused=True) for key, one in known.items()}


def within(window_seconds: float, rise: int, seconds: float) -> int:
    """The least that a counter must have risen in one window, if it rose so much over a longer time."""
    return math.ceil(rise / max(math.ceil(seconds / window_seconds), 1))


class PortErrors:
    """The errors of one port. A count at first sight is history, and one that falls was reset."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._was_active = False
        self._rises = defaultdict[str, deque[tuple[float, int]]](deque)
        # When each limit was last passed, and by what count.
        self._excesses: dict[str, tuple[float, int]] = {}
        self._last_read: float | None = None
        self._watched_seconds = 0.0

    @property
    def storms(self) -> dict[str, int | None]:
        """By counter: the count that lately passed its limit, or None after a quiet hour."""
        quiet = dict.fromkeys(LIMITS) if self._watched_seconds >= QUIET_SECONDS else {}
        since = (self._last_read or 0) - QUIET_SECONDS
        return quiet | {kind: count for kind, (at, count) in self._excesses.items() if at > since}

    def take(self, port: Port, now: float) -> None:
        gap, self._last_read = now - (self._last_read or now), now
        self._watched_seconds += gap if gap <= _LONGEST_GAP_SECONDS else 0
        rises = rises_between(self.counts, port.errors)
        if self._was_active and port.state == "down":  # its counter sticks at 255, and some NICs have none
            rises.setdefault("link_downed", 1)
        self.counts, self._was_active = {**self.counts, **port.errors}, port.state == "active"
        self.add(rises, gap, now)

    def add(self, rises: Mapping[str, int], seconds: float, now: float) -> None:
        for kind in rises.keys() & LIMITS.keys():
            limit, steps = LIMITS[kind], self._rises[kind]
            steps.append((now, within(limit.seconds, rises[kind], seconds)))
            while steps[0][0] <= now - limit.seconds:
                steps.popleft()
            if (count := sum(rise for _, rise in steps)) >= limit.errors:
                self._excesses[kind] = now, count


def rises_between(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    return {name: count - before[name] for name, count in after.items() if count > before.get(name, count)}
