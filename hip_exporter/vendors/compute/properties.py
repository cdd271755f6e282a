"""Turns a HIP or CUDA device's attributes into Properties.

The nominal bandwidth is an H100's rated peak, but an eighth of a GDDR6 Radeon's, and half of an MI300's
unless its firmware gives one. On RDNA a multiprocessor is a workgroup processor, with two compute units.
"""

from ctypes import c_int
from typing import Literal

from hip_exporter.model.device import Properties
from hip_exporter.vendors.compute.gpu_api import Attributes, Calls, Status
from hip_exporter.vendors.compute.library import Library

COMPUTE_MODES: dict[int | None, Literal["default", "exclusive", "prohibited", "exclusive_process"]] = {
    0: "default",
    1: "exclusive",
    2: "prohibited",
    3: "exclusive_process",
}


class ListedDevice:
    """One of the devices that a runtime lists. Asking about it opens no context."""

    def __init__(self, library: Library, calls: Calls, ordinal: int) -> None:
        self._library = library
        self._calls = calls
        self.handle = library.get(calls.device, ordinal)
        self.bus_id = library.get_text(calls.device_address, self.handle)

    def attribute(self, number: int | None) -> int | None:
        """Give an attribute's value, or None if this release does not know the attribute."""
        if number is None:
            return None
        value = c_int()
        unknown = (Status.INVALID_VALUE, Status.NOT_SUPPORTED)
        status = self._library.call(self._calls.device_attribute, value, number, self.handle, allow=unknown)
        return None if status else value.value

    def properties(
        self, ids: Attributes, platform: Literal["hip", "cuda"], architecture: str, address: str, version: str
    ) -> Properties:
        major, minor = self.attribute(ids.capability_major), self.attribute(ids.capability_minor)
        memory_hertz = self._amount(ids.memory_clock_kilohertz, 1000)
        bus_bits = self._amount(ids.memory_bus_width)
        # Data moves on both edges of the clock.
        bandwidth = 2 * memory_hertz * bus_bits // 8 if memory_hertz and bus_bits else None
        return Properties(
            platform=platform,
            name=self._library.get_text(self._calls.device_name, self.handle) or architecture,
            architecture=architecture,
            pci_address=address,
            compute_capability=f"{major}.{minor}" if major and minor is not None else None,
            runtime_version=version,
            total_memory_bytes=self._library.get(self._calls.total_memory, self.handle) or None,
            shared_memory_per_block_bytes=self._amount(ids.shared_memory_per_block),
            registers_per_block=self._amount(ids.registers_per_block),
            warp_size=self._amount(ids.warp_size),
            max_threads_per_block=self._amount(ids.max_threads_per_block),
            max_block_dimensions=self._dimensions(ids.max_block_x, ids.max_block_y, ids.max_block_z),
            max_grid_dimensions=self._dimensions(ids.max_grid_x, ids.max_grid_y, ids.max_grid_z),
            core_clock_hertz=self._amount(ids.core_clock_kilohertz, 1000),
            memory_clock_hertz=memory_hertz,
            memory_bus_width_bits=bus_bits,
            nominal_bandwidth_bytes_per_second=bandwidth,
            multiprocessors=self._amount(ids.multiprocessors),
            max_threads_per_multiprocessor=self._amount(ids.max_threads_per_multiprocessor),
            l2_cache_bytes=self._amount(ids.l2_cache),
            concurrent_kernels=self._flag(ids.concurrent_kernels),
            ecc_enabled=self._flag(ids.ecc_enabled),
            unified_addressing=self._flag(ids.unified_addressing),
            cooperative_launch=self._flag(ids.cooperative_launch),
            cooperative_multi_device_launch=self._flag(ids.cooperative_multi_device_launch),
            compute_mode=COMPUTE_MODES.get(self.attribute(ids.compute_mode)),
            integrated=self._flag(ids.integrated),
        )

    def _amount(self, number: int, scale: int = 1) -> int | None:
        """Give an amount, or None where the runtime gives 0 because it does not know."""
        value = self.attribute(number)
        return value * scale if value and value > 0 else None

    def _flag(self, number: int | None) -> bool | None:
        value = self.attribute(number)
        return None if value is None else bool(value)

    def _dimensions(self, *numbers: int) -> tuple[int, int, int] | None:
        x, y, z = map(self._amount, numbers)
        return (x, y, z) if x and y and z else None


def list_devices(library: Library, calls: Calls) -> list[ListedDevice]:
    library.call(calls.init, 0)
    return [ListedDevice(library, calls, ordinal) for ordinal in range(library.get(calls.device_count))]
