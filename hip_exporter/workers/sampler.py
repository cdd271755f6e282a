"""The sampler child: one vendor's telemetry, read so that a GPU that blocks delays no other."""

import functools
import threading
import time
from collections import defaultdict

from msgspec.structs import replace

from hip_exporter.host.ignored_processes import IgnoredProcesses
from hip_exporter.host.time_sync import why_clock_is_unsure
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Discovered, Problem, Sample, Sampled, SampleRequest, SamplerSetup
from hip_exporter.vendors.telemetry import OutdatedError, Telemetry, TelemetryError
from hip_exporter.workers.channel import Channel
from hip_exporter.workers.host_work import HostWorkWatch
from hip_exporter.workers.network import NetworkWatch
from hip_exporter.workers.turns import Turns
from hip_exporter.workers.waiting import WaitWatch


def open_telemetry(setup: SamplerSetup) -> Telemetry:
    """Import only the vendor that is wanted, so that another's broken library cannot stop this sampler."""
    if setup.vendor == "amd":
        from hip_exporter.vendors.amd.telemetry import AmdTelemetry

        return AmdTelemetry(setup)
    if setup.vendor == "nvidia":
        from hip_exporter.vendors.nvidia.telemetry import NvidiaTelemetry

        return NvidiaTelemetry(setup)
    from hip_exporter.vendors.cpu.telemetry import CpuTelemetry

    return CpuTelemetry(setup)


class Sampling:
    def __init__(self, channel: Channel, setup: SamplerSetup) -> None:
        self._channel, self._setup = channel, setup
        self._telemetry = open_telemetry(setup)
        self._ignored = IgnoredProcesses(setup.procfs, setup.ignore_processes)
        self._turns = Turns()
        self._network = NetworkWatch(setup.sysfs, setup.procfs)
        self._waits = defaultdict[str, WaitWatch](WaitWatch)
        self._host_work = HostWorkWatch(setup.procfs, setup.sysfs)
        self._being_read: dict[str, threading.Lock] = {}

    def answer(self, request: SampleRequest) -> None:
        with self._channel.batch():
            self._turns.run(
                functools.partial(self._sample, address, request)
                for address in (self._discover() if request.addresses is None else request.addresses)
                if address not in self._setup.leave_alone and address not in request.skip
            )

    def _discover(self) -> tuple[str, ...]:
        addresses = tuple(self._telemetry.discover())
        self._host_work.begin_cycle()
        if self._setup.vendor != "cpu":
            self._network.begin_cycle()
        self._channel.send(Discovered(addresses, clock_trouble=why_clock_is_unsure()))
        return addresses

    def _sample(self, address: str, request: SampleRequest) -> None:
        with self._being_read.setdefault(address, threading.Lock()):
            started = time.monotonic()
            try:
                sample = self._ignored.mark(self._telemetry.sample(address, request))
                if reading := sample.reading:
                    reading = self._waits[address].mark(reading, started, on_demand=request.is_on_demand)
                    if self._setup.vendor != "cpu":
                        is_awake = not (reading.suspended or reading.sensors_skipped)
                        reading = replace(reading, network=self._network.of(address, is_awake=is_awake))
                    on_host = self._host_work.is_working(sample, started, on_demand=request.is_on_demand)
                    sample = replace(sample, reading=replace(reading, host_working=on_host))
            except Exception as error:  # one GPU's surprise must not cost the others their readings
                sample = Sample(
                    Identity(address, self._setup.vendor), None, (Problem("driver", repr(error)),)
                )
            self._channel.send(Sampled(sample, started))


def main() -> None:
    channel = Channel()
    try:
        sampling = Sampling(channel, channel.receive(SamplerSetup))
        while True:
            sampling.answer(channel.receive(SampleRequest))
    except TelemetryError as error:
        channel.send(Discovered((), str(error), isinstance(error, OutdatedError)))


if __name__ == "__main__":
    main()
