"""Watches the GPUs while `check --duration` probes them again and again."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from hip_exporter.clock import Clock
from hip_exporter.config.durations import format_duration
from hip_exporter.examining.survey import Survey
from hip_exporter.health.journal import SilentJournal
from hip_exporter.health.node import Node
from hip_exporter.health.record import NodeRecord
from hip_exporter.health.rules import RULES
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.health import Finding
from hip_exporter.model.probe import Stage
from hip_exporter.model.sample import Reading, Sampled

_SAMPLE_SECONDS = 1.0
_LINES = 20  # of progress for each GPU, unless they would be too far apart
_LONGEST_SILENCE_SECONDS = 30.0
_BUSY_RATIO = 0.8


class Extremes(Struct):
    """What one GPU went through in a burn-in."""

    hottest_celsius: dict[str, float] = {}  # by sensor
    most_watts: float | None = None
    lowest_busy_clock_hertz: float | None = None
    highest_clock_hertz: float | None = None
    throttled_ratio: dict[str, float] = {}  # by cause, the share of samples
    new_errors: dict[str, int] = {}


class _Log:
    """Folds one GPU's readings into its extremes, in constant memory."""

    def __init__(self) -> None:
        self.stage = "starting"
        self.last = Reading()
        self.findings: dict[str, Finding] = {}
        self._extremes = Extremes()
        self._samples = 0
        self._throttled: Counter[str] = Counter()
        self._counts: dict[str, int] = {}
        self._errors: Counter[str] = Counter()

    def take(self, reading: Reading) -> None:
        self.last, self._samples, seen = reading, self._samples + 1, self._extremes
        for sensor, celsius in reading.temperatures_celsius.items():
            seen.hottest_celsius[sensor] = max(celsius, seen.hottest_celsius.get(sensor, celsius))
        if watts := reading.power_watts:
            seen.most_watts = max(watts, seen.most_watts or 0)
        if clock := reading.clocks_hertz.get("core"):
            seen.highest_clock_hertz = max(clock, seen.highest_clock_hertz or 0)
            if (reading.busy_ratio or 0) >= _BUSY_RATIO:
                seen.lowest_busy_clock_hertz = min(clock, seen.lowest_busy_clock_hertz or clock)
        self._throttled.update(cause for cause, holds in reading.throttled.items() if holds)
        for name, count in _error_counts(reading):
            self._errors[name] += max(count - self._counts.get(name, count), 0)
            self._counts[name] = count
        self._errors.update({f"Xid {code}": count for code, count in (reading.new_xids or {}).items()})

    def extremes(self) -> Extremes:
        self._extremes.throttled_ratio = {cause: n / self._samples for cause, n in self._throttled.items()}
        self._extremes.new_errors = dict(+self._errors)
        return self._extremes


def _error_counts(reading: Reading) -> Iterator[tuple[str, int]]:
    groups: dict[str, Mapping[str, int]] = {
        "corrected in": reading.reliability.corrected,
        "uncorrected in": reading.reliability.uncorrected,
        "PCIe": reading.pcie.errors,
        "link": reading.links.errors,
    }
    yield from ((f"{group} {name}", n) for group, counts in groups.items() for name, n in counts.items())
    if reading.pcie.replays is not None:
        yield "PCIe replays", reading.pcie.replays


class BurnIn:
    """Samples every second, and says how the GPUs are doing.

    It has a health engine of its own, with the daemon's waits. What it finds under load counts,
    though it has ended by the last look.
    """

    def __init__(self, survey: Survey, identities: Sequence[Identity], seconds: float) -> None:
        self._survey, self._seconds = survey, seconds
        self._addresses = [identity.address for identity in identities]
        self._logs: defaultdict[str, _Log] = defaultdict(_Log)
        self._node = Node(NodeRecord(), None, Clock(), SilentJournal())
        survey.listeners.append(self._take)

    def extremes(self, address: str) -> Extremes:
        extremes = self._logs[address].extremes()
        events = self._survey.kernel_events.items()
        extremes.new_errors |= {kind: n for (gpu, kind), n in events if gpu == address and kind != "xid"}
        return extremes

    def findings(self, address: str) -> list[Finding]:
        return list(self._logs[address].findings.values())

    def show(self, identity: Identity, _: Partition, stage: Stage) -> None:
        self._logs[identity.address].stage = stage.name

    async def watch(self, say: Callable[[str], None]) -> None:
        """Go on until cancelled."""
        began, next_line = time.monotonic(), 0.0
        while True:
            self._survey.machine.sample()
            self._survey.read_kernel_log()
            await asyncio.sleep(_SAMPLE_SECONDS)
            if (elapsed := time.monotonic() - began) >= next_line:
                next_line = elapsed + min(self._seconds / _LINES, _LONGEST_SILENCE_SECONDS)
                for address in self._addresses:
                    say(self._line(address, elapsed))

    def _take(self, sampled: Sampled) -> None:
        address, settings = sampled.sample.identity.address, self._survey.settings
        self._node.take_sample(sampled, settings.sample.interval_seconds)
        gpu, log = self._node.gpus[address], self._logs[address]
        self._node.judge_readings(gpu, settings)
        if sampled.sample.reading:
            log.take(sampled.sample.reading)
        for finding in gpu.findings:
            if RULES[finding.rule].test:  # the others latch, and the command's own engine has them
                log.findings.setdefault(finding.rule, finding)

    def _line(self, address: str, elapsed_seconds: float) -> str:
        log = self._logs[address]
        hottest, watts = max(log.last.temperatures_celsius.values(), default=None), log.last.power_watts
        clock = log.last.clocks_hertz.get("core")
        values = ((hottest, "°C"), (watts, "W"), (clock and clock / 1e6, "MHz"))
        readings = [f"{value:.0f} {unit}" for value, unit in values if value]
        done = f"{format_duration(round(elapsed_seconds))} of {format_duration(self._seconds)}"
        return f"{done:<16}{address}  {log.stage:<14}{'  '.join(readings)}".rstrip()
