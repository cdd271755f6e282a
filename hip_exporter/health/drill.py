"""A staged fault. It goes on to the alerts, and never touches the GPU, its record or its verdict."""

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.health.rules import RULES
from hip_exporter.model.health import Finding
from hip_exporter.model.probe import FaultKind


class Drill:
    """One GPU's drill, if it has one."""

    def __init__(self, address: str, clock: Clock) -> None:
        self.ended: tuple[Finding, ...] = ()  # the last
        self._address, self._clock = address, clock
        self._finding: Finding | None = None
        self._end = 0.0

    def findings(self) -> tuple[Finding, ...]:
        if self._finding and self._clock.monotonic() >= self._end:
            self.stop()
        return (self._finding,) if self._finding else ()

    def start(self, kind: FaultKind, seconds: float) -> None:
        self.stop()
        rule, now_unix = kind.replace("-", "_"), self._clock.unix()
        message = f"This is a drill of a {kind.replace('-', ' ')}, and no real fault."
        ends = f"when the drill is over, or on `hip-exporter drill {self._address} stop`"
        finding = RULES[rule].finding(rule, message, now_unix)
        self._finding = replace(finding, ends=ends, ends_unix=now_unix + seconds, drill=True)
        self._end = self._clock.monotonic() + seconds

    def stop(self) -> None:
        if self._finding:
            self.ended, self._finding = (replace(self._finding, ended_unix=self._clock.unix()),), None
