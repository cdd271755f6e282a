"""Which devices a machine has, and the samplers that it needs for them."""

import asyncio
import os
import time
from collections.abc import Callable, Collection

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.host.boot import is_module_changing
from hip_exporter.host.pci import DRIVERS, Bus, BusGpu, loaded_drivers
from hip_exporter.model.device import CPU_ADDRESS, Vendor
from hip_exporter.model.sample import Sampled, SamplerSetup
from hip_exporter.sampling.sampler import Sampler
from hip_exporter.supervisor import Child, Supervisor

_BETWEEN_DRIVERS_INTERVALS = 6


class Machine:
    """GPUs that are excluded, or passed through to a virtual machine, appear nowhere but in `ignored`."""

    def __init__(
        self,
        supervisor: Supervisor,
        settings: Settings,
        on_sample: Callable[[Sampled], None],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.settings = settings
        self.on_bus: dict[str, BusGpu] = {}
        self.ignored: frozenset[str] = frozenset()
        self.bus_error: str | None = None
        self.changing_drivers: frozenset[Vendor] = frozenset()  # as they were when the bus was read
        self.uses_cpu = False
        self.shared: frozenset[str] = frozenset()  # GPUs on which each process's busy share is wanted
        self._supervisor, self._on_sample, self._on_change = supervisor, on_sample, on_change
        self._bus = Bus(settings.path.sysfs)
        self._gpus: tuple[BusGpu, ...] = ()
        self._had_driver_at: dict[str, float] = {}
        self._drivers: set[Vendor] = set()
        self._samplers: dict[Vendor, Sampler] = {}

    def scan(self, *, has_had_gpus: bool = False) -> None:
        """Look at the bus and the drivers. What an unreadable bus held before is kept."""
        try:
            self._scan_bus()
            self.bus_error = None
        except OSError as error:
            self.bus_error = f"cannot read the PCI bus: {error.filename}: {error.strerror}"
        gpus = self._gpus
        self.ignored = frozenset(self.settings.gpus.exclude).union(
            gpu.address for gpu in gpus if gpu.passed_through
        )
        self.on_bus = {gpu.address: gpu for gpu in gpus if gpu.address not in self.ignored}
        self._drivers = loaded_drivers(self.settings.path.sysfs, self.settings.path.procfs)
        self._drivers.update(gpu.vendor for gpu in gpus if gpu.bound)
        # The cpu device never stands in for a GPU that is broken or gone.
        should_have_gpus = gpus or self._drivers or has_had_gpus or self.settings.gpus.expected
        self.uses_cpu = not should_have_gpus and not self.bus_error and CPU_ADDRESS not in self.ignored

    def sample(self, paused: Collection[str] = (), *, all_paused: bool = False) -> None:
        """Begin a cycle on each sampler that has something to do, and stop the others."""
        needed: set[Vendor] = {"cpu"} if self.uses_cpu else self._drivers
        for vendor in needed - self._samplers.keys():
            self._samplers[vendor] = self._new_sampler(vendor)
        for vendor, sampler in self._samplers.items():
            sampler.settings = self.settings.sample
            own = {address for address, gpu in self.on_bus.items() if gpu.vendor == vendor}
            own.update(sampler.offered)
            leave_alone = self.ignored.union(paused)
            if (leave_alone ^ sampler.setup.leave_alone) & own:
                sampler.stop()  # only the end of the process is sure to close every handle
            setup = self._setup(vendor, leave_alone)
            if replace(setup, leave_alone=sampler.setup.leave_alone) != sampler.setup:
                sampler.stop()  # the settings were reloaded
            sampler.setup = setup
            if vendor in needed and not all_paused and not (own and own <= leave_alone):
                sampler.cycle(self.shared)
                continue
            sampler.rest()
            if vendor not in needed:
                sampler.offered = ()

    async def look(self, vendor: Vendor, address: str) -> None:
        if sampler := self._samplers.get(vendor):
            await sampler.look(address)

    async def settled(self) -> None:
        await asyncio.gather(*(sampler.settled() for sampler in self._samplers.values()))

    @property
    def sees_bus(self) -> bool:
        return self._bus.has_devices and not self.bus_error

    @property
    def expected(self) -> int | None:
        """What the settings expect, less the GPUs that virtual machines have for now."""
        expected, excluded = self.settings.gpus.expected, self.settings.gpus.exclude
        lent = sum(gpu.passed_through and gpu.address not in excluded for gpu in self._gpus)
        return None if expected is None else max(expected - lent, 0)

    @property
    def has_answered(self) -> bool:
        return all(sampler.has_answered for sampler in self._samplers.values())

    @property
    def is_waiting(self) -> bool:
        return any(sampler.is_waiting for sampler in self._samplers.values())

    @property
    def clock_troubles(self) -> list[str | None]:
        """What each working sampler says of the host's clock: None if it is synchronised."""
        return [one.discovered.clock_trouble for one in self._samplers.values() if one.discovered]

    def dying_on(self, addresses: Collection[str]) -> list[Child]:
        """Stopped samplers that may still hold a handle on one of these GPUs, or on any if none is given."""
        return [
            child
            for sampler in self._samplers.values()
            if not addresses or set(sampler.offered).intersection(addresses)
            for child in sampler.dying
        ]

    def offered(self) -> dict[str, Vendor]:
        """The GPUs that a driver lists, less those that it cannot open."""
        return {
            address: vendor
            for vendor, sampler in self._samplers.items()
            for address in sampler.offered
            if address not in self.ignored and address not in sampler.unopened
        }

    def why_unopened(self, address: str) -> str | None:
        """Give the driver's error and its cure, for a GPU that it lists and cannot open."""
        samplers = (sampler for sampler in self._samplers.values() if address in sampler.unopened)
        return next((sampler.unopened[address] for sampler in samplers), None)

    def backend_errors(self) -> dict[Vendor, str | None]:
        """Each vendor that the machine needs and that has had its turn: None if it works."""
        errors: dict[Vendor, str | None] = {
            gpu.vendor: f"the {DRIVERS[gpu.vendor]} driver is not loaded: install it, or see dmesg"
            for gpu in self.on_bus.values()
            if gpu.vendor not in self._drivers
        }
        for vendor, sampler in self._samplers.items():
            if sampler.has_answered and (vendor in self._drivers or (vendor == "cpu" and self.uses_cpu)):
                errors[vendor] = sampler.error
        return errors

    def _scan_bus(self) -> None:
        gpus = self._bus.scan()
        unbound = {gpu.vendor for gpu in gpus if not gpu.bound and not gpu.passed_through}
        changing = self._changing(unbound)
        if unbound:
            # A module may start or finish during a scan, so its state is read before and after another.
            gpus = self._bus.scan()
            changing |= self._changing(DRIVERS)
        self.changing_drivers = changing & {gpu.vendor for gpu in gpus if not gpu.bound}
        self._gpus = tuple(map(self._with_driver_history, gpus))

    def _with_driver_history(self, gpu: BusGpu) -> BusGpu:
        now, last = time.monotonic(), self._had_driver_at.get(gpu.address)
        if gpu.driver:
            self._had_driver_at[gpu.address] = now
        elif last and now - last < _BETWEEN_DRIVERS_INTERVALS * self.settings.sample.interval_seconds:
            return replace(gpu, is_between_drivers=True)
        return gpu

    def _changing(self, vendors: Collection[Vendor]) -> frozenset[Vendor]:
        return frozenset(one for one in vendors if is_module_changing(self.settings.path.sysfs, DRIVERS[one]))

    def _new_sampler(self, vendor: Vendor) -> Sampler:
        setup = self._setup(vendor, frozenset())
        return Sampler(self._supervisor, setup, self.settings.sample, self._on_sample, self._on_change)

    def _setup(self, vendor: Vendor, leave_alone: frozenset[str]) -> SamplerSetup:
        settings = self.settings
        return SamplerSetup(
            vendor,
            os.path.abspath(settings.path.sysfs),
            os.path.abspath(settings.path.procfs),
            leave_alone,
            settings.probe.ignore_processes,
            settings.metrics.per_link,
        )
