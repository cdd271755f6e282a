"""What a device is: facts that do not change from one sample to the next."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Vendor = Literal["amd", "nvidia", "cpu"]

CPU_ADDRESS = "cpu"


class Partition(Struct, frozen=True):
    """What a runtime sees as one device: a whole GPU, an AMD compute partition or a MIG instance."""

    index: int | None = None  # None for a GPU that is not divided
    uuid: str | None = None
    profile: str | None = None  # such as CPX or 1g.10gb
    compute_units: int | None = None  # CUs or SMs
    visible_as: str | None = None  # selects it alone in ROCR_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES
    card_minor: int | None = None
    render_minor: int | None = None
    platform_device: str | None = None  # amdgpu_xcp_N
    gpu_instance: int | None = None  # MIG's id


class Identity(Struct, frozen=True):
    """One physical GPU."""

    address: str  # the PCI address in lower case, or CPU_ADDRESS
    vendor: Vendor
    index: int | None = None  # as the vendor's SMI tool counts
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    architecture: str | None = None  # such as gfx942, sm_90 or x86_64
    driver_version: str | None = None
    vbios_version: str | None = None
    part_number: str | None = None
    memory_partition: str | None = None  # such as NPS1
    device_minor: int | None = None  # the N of /dev/nvidiaN
    integrated: bool = False  # its memory is the host's
    virtual_function: bool = False
    partitions: tuple[Partition, ...] = (Partition(),)  # never empty
    hive: str | None = None  # the id of the XGMI hive that it shares with other cards
    coherent_memory: bool = False  # Linux manages its memory as a NUMA node, as on GH200
    memory_bandwidth_bytes_per_second: int | None = None  # the firmware's peak, where it gives one


class Properties(Struct, frozen=True):
    """What the compute runtime says of the device that it opened."""

    platform: Literal["hip", "cuda", "cpu"]
    name: str
    architecture: str  # without feature flags: gfx942, sm_90, x86_64
    pci_address: str | None = None
    compute_capability: str | None = None
    runtime_version: str | None = None
    total_memory_bytes: int | None = None
    shared_memory_per_block_bytes: int | None = None
    registers_per_block: int | None = None
    warp_size: int | None = None
    max_threads_per_block: int | None = None
    max_block_dimensions: tuple[int, int, int] | None = None
    max_grid_dimensions: tuple[int, int, int] | None = None
    core_clock_hertz: int | None = None
    memory_clock_hertz: int | None = None
    memory_bus_width_bits: int | None = None
    nominal_bandwidth_bytes_per_second: int | None = None
    multiprocessors: int | None = None  # on RDNA these are WGPs, half the CUs
    max_threads_per_multiprocessor: int | None = None
    l2_cache_bytes: int | None = None
    concurrent_kernels: bool | None = None
    ecc_enabled: bool | None = None
    unified_addressing: bool | None = None
    cooperative_launch: bool | None = None
    cooperative_multi_device_launch: bool | None = None
    compute_mode: Literal["default", "exclusive", "prohibited", "exclusive_process"] | None = None
    integrated: bool | None = None
    target: str | None = None  # HIP's architecture with its feature flags, such as gfx942:sramecc+:xnack-
    matrix_library: str | None = None  # the path of the cuBLASLt that suits this driver

    def corrected_by(self, identity: Identity) -> "Properties":
        """Prefer the firmware's peak bandwidth, since HIP's clock and bus width give half of MI300's."""
        peak = identity.memory_bandwidth_bytes_per_second
        return replace(self, nominal_bandwidth_bytes_per_second=peak) if peak else self
