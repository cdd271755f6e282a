"""One GPU: puts its identity and a reading together."""

import time
from collections.abc import Callable

import pynvml
from msgspec.structs import replace

from hip_exporter.host.pci import has_stopped_answering
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.sample import (
    WHOLE_CYCLE,
    Links,
    PartitionReading,
    Problem,
    Reading,
    Sample,
    SampleRequest,
    tenants,
)
from hip_exporter.vendors.nvidia import mig
from hip_exporter.vendors.nvidia.activity import Activity
from hip_exporter.vendors.nvidia.fabric import awaits_attestation, read_fabric
from hip_exporter.vendors.nvidia.fabric_manager import FabricManager
from hip_exporter.vendors.nvidia.host import Host
from hip_exporter.vendors.nvidia.identity import identify
from hip_exporter.vendors.nvidia.links import NvLinks
from hip_exporter.vendors.nvidia.pcie import read_pcie, slot_lanes
from hip_exporter.vendors.nvidia.process_use import ProcessUse
from hip_exporter.vendors.nvidia.queries import CONSTANT, Queries
from hip_exporter.vendors.nvidia.reliability import read_reliability
from hip_exporter.vendors.nvidia.sensors import read_sensors
from hip_exporter.vendors.nvidia.usage import read_usage
from hip_exporter.vendors.nvidia.xids import Xids

_CURES = {
    pynvml.NVML_ERROR_NOT_FOUND: "give this process access to its /dev/nvidiaN, or look for NVRM in dmesg",
    pynvml.NVML_ERROR_NO_PERMISSION: "give this process access to its /dev/nvidiaN",
    pynvml.NVML_ERROR_GPU_IS_LOST: "it has fallen off the bus, so look for Xid 79 in dmesg and reboot",
    pynvml.NVML_ERROR_INSUFFICIENT_POWER: "check its power cables",
}


class BoardReader:
    def __init__(
        self, address: str, device: str, host: Host, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._identity = Identity(address, "nvidia", driver_version=host.driver_version)
        self._device = device
        self._slot_lanes = slot_lanes(device)
        self._host, self._clock = host, clock
        self._gpu: Queries | None = None
        self._mig_enabled = False
        self._nvlinks = NvLinks(host.per_link)
        self._fabric_manager = FabricManager(host.procfs)
        self._linked_tenants: frozenset[int] = frozenset()
        self._xids = Xids()
        self._activity = Activity()
        self._process_use: ProcessUse | None = None

    def sample(self, request: SampleRequest = WHOLE_CYCLE) -> Sample:
        if self._is_suspended():
            return Sample(self._identity, Reading(suspended=True))
        if has_stopped_answering(self._device):  # NVML may then block, or say only Unknown Error
            return self._failed(pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST))
        try:
            if self._gpu is None:
                self._gpu = Queries(pynvml.nvmlDeviceGetHandleByPciBusId(self._identity.address), self._clock)
            reading = self._read(self._gpu, request)
        except pynvml.NVMLError as error:
            return self._failed(error)
        return Sample(self._identity, reading, tuple(dict.fromkeys(self._gpu.problems)))

    def _failed(self, error: pynvml.NVMLError) -> Sample:
        if self._gpu is not None:
            self._gpu.forget()
        cure = _CURES.get(error.value, "look for NVRM or Xid in dmesg")
        problem = Problem("driver", f"NVML cannot read the GPU ({error}): {cure}")
        lost = error.value == pynvml.NVML_ERROR_GPU_IS_LOST
        return Sample(self._identity, None, (problem,), lost, unopened=self._gpu is None and not lost)

    def _is_suspended(self) -> bool:
        """Any NVML call on a sleeping GPU wakes it."""
        try:
            with open(f"{self._device}/power/runtime_status", "rb", buffering=0) as status:
                return status.read(16).startswith(b"suspend")
        except OSError:
            return False

    def _read(self, gpu: Queries, request: SampleRequest) -> Reading:
        gpu.begin()
        if mig.is_enabled(gpu) not in (None, self._mig_enabled):
            self._mig_enabled = not self._mig_enabled
            gpu.forget()  # MIG changes what is supported
        load = gpu.get("UtilizationRates")
        instances = mig.read_instances(gpu, self._host) if self._mig_enabled else []
        identity = self._identity = identify(gpu, self._identity, tuple(one.partition for one in instances))
        reading = self._with_usage(gpu, read_sensors(gpu, load, self._host), instances)
        measured = (reading.memory_used_bytes, reading.busy_ratio, reading.power_watts)
        if measured == (None, None, None) and not (reading.temperatures_celsius or reading.clocks_hertz):
            _raise_unless_reset_is_asked(gpu)
        whole = Partition() if instances else identity.partitions[0]
        # A sample on demand repeats the last means. Its own would be of a moment, and of our own probe.
        if not request.is_on_demand:
            self._activity.advance(gpu, identity.partitions)
        reading = replace(reading, activity_ratios=self._activity.ratios(whole))
        if not request.is_on_demand:
            self._advance_process_use(gpu, reading, identity.address in request.shared)
        return replace(
            # MIG turns NVLink off, and takes the GPU out of its fabric.
            reading if self._mig_enabled else self._with_fabric(gpu, reading),
            processes=self._process_use.add_to(reading) if self._process_use else reading.processes,
            partitions=tuple(map(self._read_instance, instances)) or reading.partitions,
            pcie=read_pcie(gpu, identity, self._slot_lanes, self._activity.pcie_bytes(whole)),
            awaits_attestation=awaits_attestation(gpu),
            reliability=read_reliability(gpu, identity),
            new_xids=self._xids.drain(gpu),  # last, so that no failure drops what was drained
        )

    def _with_fabric(self, gpu: Queries, reading: Reading) -> Reading:
        """A shared fabric leaves out a GPU that is not given out, and turns off the links of a lone one."""
        links, fabric, manager = self._nvlinks.read(gpu), read_fabric(gpu), self._fabric_manager
        held_by = tenants(reading) or frozenset()
        self._linked_tenants = held_by if links.states.get("up") else held_by & self._linked_tenants
        is_unlinked = links.states.get("up") == 0 and not self._linked_tenants  # or they fell under a job
        # Before Hopper, only the links show it.
        is_outside = fabric.state == "in_progress" if fabric else is_unlinked and manager.has_switches()
        is_shared = (is_outside or (fabric and is_unlinked)) and manager.runs_shared()
        return replace(
            reading,
            links=Links() if is_shared and is_unlinked else links,
            fabric=fabric,
            exclusive="shared_fabric" if is_shared and is_outside else reading.exclusive,
        )

    def _advance_process_use(self, gpu: Queries, reading: Reading, is_wanted: bool) -> None:
        if not is_wanted or reading.exclusive in ("mig", "mps"):
            self._process_use = None
        elif self._process_use:
            self._process_use.advance(gpu, reading)
        else:
            self._process_use = ProcessUse(self._host.procfs, reading)

    def _read_instance(self, instance: mig.Instance) -> PartitionReading:
        ratios, usage = self._activity.ratios(instance.partition), instance.usage
        return PartitionReading(
            instance.partition.index,
            usage.size_bytes,
            usage.used_bytes,
            busy_ratio=ratios.get("graphics"),
            activity_ratios=ratios,
        )

    def _with_usage(self, gpu: Queries, reading: Reading, instances: list[mig.Instance]) -> Reading:
        usage = read_usage(gpu, self._host)
        processes = usage.processes
        if instances:
            listed = [one.usage.processes for one in instances]
            processes = None if None in listed else tuple(one for some in listed for one in some or ())
        virtualization = gpu.get("VirtualizationMode", keep_seconds=CONSTANT)
        serves_guests = virtualization == pynvml.NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU
        mode = gpu.get("ComputeMode")
        is_exclusive = mode not in (None, pynvml.NVML_COMPUTEMODE_DEFAULT)
        # Memory may then belong to an instance, a guest, the hypervisor or Linux's page cache.
        identity = self._identity
        has_other_owners = (
            self._mig_enabled or serves_guests or identity.virtual_function or identity.coherent_memory
        )
        return replace(
            reading,
            memory_size_bytes=usage.size_bytes,
            memory_used_bytes=usage.used_bytes,
            memory_free_bytes=usage.free_bytes,
            memory_reserved_bytes=usage.reserved_bytes,
            memory_unowned_bytes=None if has_other_owners else usage.unowned_bytes,
            processes=None if serves_guests else processes,
            partitions=(PartitionReading(None, usage.size_bytes, usage.used_bytes, reading.busy_ratio),),
            is_prohibited=mode == pynvml.NVML_COMPUTEMODE_PROHIBITED,
            exclusive=(
                "mig"
                if self._mig_enabled
                else "mps"
                if usage.mps
                else "exclusive_mode"
                if is_exclusive
                else None
            ),
        )


def _raise_unless_reset_is_asked(gpu: Queries) -> None:
    """A dead GPU often fails every call with a plain Unknown Error."""
    if pynvml.NVML_ERROR_RESET_REQUIRED not in gpu.errors:
        raise pynvml.NVMLError(max(gpu.errors, default=pynvml.NVML_ERROR_NOT_SUPPORTED))
