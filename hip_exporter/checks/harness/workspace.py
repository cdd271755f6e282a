"""The memory that checks share, so that a probe allocates little and seldom."""

from collections.abc import Mapping
from functools import cached_property

from hip_exporter.checks.harness.allowance import Allowance
from hip_exporter.model.probe import Skip
from hip_exporter.vendors.runtime import HostBuffer, Runtime

MIB = 1 << 20
SCRATCH_BYTES = 16 * MIB
CONTROL_BYTES = 128 << 10
# A preempted queue's registers go to a save area, and one that overflows hangs the GPU. Before November 2025,
# ROCm and Linux sized gfx1151's for two thirds of them: this many threads a unit, at 256 registers each.
_MOST_THREADS_PER_UNIT = {"gfx1151": 512}


class Workspace:
    """One open device. Any number of probes may use it, one after another."""

    def __init__(self, runtime: Runtime, unbuilt: Mapping[str, Skip] | None = None) -> None:
        self.runtime = runtime
        self.unbuilt = unbuilt or {}  # the checks whose kernels the runtime lacks, and why
        self.allowance: Allowance | None = None  # while a probe works beside a tenant, within a budget
        self.properties = runtime.properties
        self.units = self.properties.multiprocessors or 1
        self.scratch = runtime.allocate(SCRATCH_BYTES)
        self.control = runtime.allocate(CONTROL_BYTES)
        self._staging = runtime.allocate_host(3 * MIB)

    def safe_blocks(self, blocks: int, threads: int) -> int:
        """Give as many of these blocks as one launch may have, whatever registers its kernel takes."""
        most_threads = _MOST_THREADS_PER_UNIT.get(self.properties.architecture)
        return min(blocks, self.units * (most_threads // threads)) if most_threads else blocks

    def staging(self, size_bytes: int) -> HostBuffer:
        """Lend pinned memory, which is the caller's until the next call."""
        if len(self._staging.view) < size_bytes:
            self._staging = self.runtime.allocate_host(size_bytes)
        return HostBuffer(self._staging.address, self._staging.view[:size_bytes])

    @cached_property
    def spare_byte(self) -> HostBuffer:
        """Give a byte of pinned memory, for use while the staging buffer is taken."""
        return self.runtime.allocate_host(1)
