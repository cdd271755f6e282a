"""The Runtime for AMD GPUs, on HIP."""

import ctypes
import os
import resource
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from hip_exporter.host.pci import parse_address
from hip_exporter.model.probe import CallFailure, ProbeRequest, Skip
from hip_exporter.vendors.amd.hip_api import (
    ATTRIBUTES,
    CALLS,
    PROPERTIES_BYTES,
    SIGNATURES,
    TARGET_OFFSET,
    HipStatus,
)
from hip_exporter.vendors.amd.hiprtc import Hiprtc
from hip_exporter.vendors.amd.rocm import load_rocm
from hip_exporter.vendors.compute.access import closed_device_file, prepare_environment, refused_device_file
from hip_exporter.vendors.compute.build_folder import build_folder
from hip_exporter.vendors.compute.cache import compile_cached
from hip_exporter.vendors.compute.gpu import GpuRuntime
from hip_exporter.vendors.compute.gpu_api import Status, common_skip
from hip_exporter.vendors.compute.library import Library
from hip_exporter.vendors.compute.properties import list_devices
from hip_exporter.vendors.runtime import CannotTestError, Fallback

_ENVIRONMENT = {
    "GPU_MAX_HW_QUEUES": "1",  # tenants share the card's few hardware queues
    "AMD_COMGR_CACHE": "0",  # HIP builds its own copy kernels with comgr, whose cache would be ~/.cache/comgr
}
_LEAST_FREE_BYTES = 8 << 20
_OLDEST_VERSION = 50700000
_FIRST_WITH_FUNCTION_NUMBERS = 60300000
_FIRST_TO_SURVIVE_FAULTS = 70000000


class _Hip(Library):
    def __init__(self, request: ProbeRequest) -> None:
        super().__init__(load_rocm().hip, SIGNATURES, request.address)
        self._request = request

    def describe(self, status: int) -> tuple[str, str]:
        return self.status_text("hipGetErrorName", status), self.status_text("hipGetErrorString", status)

    def skip_for(self, failure: CallFailure) -> Skip | None:
        said = f"{failure.call} gave {failure.name}"
        match failure.code:
            case Status.NO_DEVICE | Status.INVALID_DEVICE:
                return self.why_unlisted(said)
            case HipStatus.INSUFFICIENT_DRIVER:
                return Skip("no_runtime", f"amdgpu is too old for this ROCm ({said}). Upgrade the driver.")
            case HipStatus.INVALID_KERNEL_FILE:
                return common_skip(failure, Status.INVALID_IMAGE)
            case HipStatus.INVALID_CONFIGURATION:
                return common_skip(failure, Status.INVALID_VALUE)
        return common_skip(failure, failure.code)

    def why_unlisted(self, evidence: str) -> Skip:
        """Tell a GPU that we may not open from one that HIP does not support. HIP says the same of both."""
        minor = self._request.partition.render_minor
        files = ["/dev/kfd"] if minor is None else ["/dev/kfd", f"/dev/dri/renderD{minor}"]
        unsupported = Skip(
            "unsupported",
            f"HIP does not list {self._request.address} ({evidence}). "
            "Install a ROCm release that supports this GPU, or name it in gpus.exclude. "
            "HIP also lists nothing if this user may not open another AMD GPU's /dev/dri/renderD*.",
            "unlisted",
        )
        return closed_device_file(files) or refused_device_file(files) or unsupported


class HipRuntime(GpuRuntime):
    def __init__(self, request: ProbeRequest) -> None:
        _refuse_override()
        prepare_environment("ROCR_VISIBLE_DEVICES", request.partition.visible_as, _ENVIRONMENT)
        hip = _Hip(request)
        super().__init__(hip, CALLS)
        self._request = request
        devices = list_devices(hip, CALLS)
        version = hip.get("hipRuntimeGetVersion")
        if version < _OLDEST_VERSION:
            message = f"HIP {decode_version(version)} is too old. Install ROCm 5.7 or newer."
            raise CannotTestError("no_runtime", message)
        listed = [parse_address(device.bus_id) or "" for device in devices]
        ordinal = find_ordinal(listed, request, version)
        if ordinal is None:
            skip = hip.why_unlisted(f"it lists {', '.join(listed) or 'nothing'}")
            raise CannotTestError(skip.reason, skip.message, obstacle=skip.obstacle)
        if version >= _FIRST_TO_SURVIVE_FAULTS:
            _ask_for_errors_not_aborts()
        self._device = devices[ordinal]
        self._target = self._read_target()
        self.properties = self._device.properties(
            ATTRIBUTES, "hip", self._target.partition(":")[0], request.address, decode_version(version)
        )
        self.properties = replace(self.properties, target=self._target)
        if request.integrated:
            self.properties = replace(self.properties, integrated=True)

    def free_bytes(self) -> int:
        """Give the free VRAM, less a desktop's buffers, which HIP counts as free and amdgpu would evict."""
        unused = super().free_bytes()
        if self.properties.integrated:
            return unused  # its VRAM files describe a carve-out, which HIP may not be using
        folder = Path(self._request.sysfs, "bus/pci/devices", self._request.address)
        with suppress(OSError, ValueError):
            total, used = (int((folder / f"mem_info_vram_{name}").read_bytes()) for name in ("total", "used"))
            return max(0, min(unused, total - used))
        return unused

    @property
    def most_shared_bytes(self) -> int:
        return self.properties.shared_memory_per_block_bytes or 0

    def compile(self, source: str, otherwise: Fallback | None = None) -> bytes:
        hiprtc = Hiprtc(self._request.address)
        return compile_cached(hiprtc, self._target, self._request.cache_directory, source, otherwise)

    def load(self, code: bytes, overlay: bytes = b"") -> None:
        # HIP compiles its copy kernels while it makes a stream, and 7.2 segfaults if it cannot write them.
        with build_folder():
            super().load(code, overlay)

    def make_current(self) -> None:
        self._library.call("hipSetDevice", self._device.handle)

    def can_reach(self, peer: "HipRuntime") -> bool:
        return bool(self._library.get("hipDeviceCanAccessPeer", self._device.handle, peer._device.handle))

    def reach(self, peer: "HipRuntime") -> None:
        # Not hipCtxEnablePeerAccess, the twin of CUDA's call, which succeeds and does nothing.
        self._library.call("hipDeviceEnablePeerAccess", peer._device.handle, 0)

    def copy_between(
        self, receiver: "HipRuntime", destination: int, sender: "HipRuntime", source: int, size_bytes: int
    ) -> None:
        ends = (destination, receiver._device.handle, source, sender._device.handle)
        self._library.call("hipMemcpyPeerAsync", *ends, size_bytes, self._stream)

    def _open_context(self) -> None:
        self.make_current()
        # On a full card, HIP 6.3 and 7.2 segfault while they make a stream.
        if (free_bytes := self.free_bytes()) < _LEAST_FREE_BYTES:
            message = f"Too little memory is free ({free_bytes} bytes). Try again when some is freed."
            raise CannotTestError("low_memory", message)

    def _allow_shared(self, kernel: int, size_bytes: int) -> None:
        """Do nothing, since a block may have all of its LDS without asking."""

    def _read_target(self) -> str:
        properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
        self._library.call("hipGetDeviceProperties", properties, self._device.handle)
        return properties.raw[TARGET_OFFSET:].partition(b"\0")[0].decode(errors="replace")


def decode_version(number: int) -> str:
    return f"{number // 10**7}.{number // 10**5 % 100}.{number % 10**5}"


def find_ordinal(listed: Sequence[str], request: ProbeRequest, version: int) -> int | None:
    """Find the request's address among those that HIP lists. Give None unless exactly one can be it."""
    slot, _, function = request.address.rpartition(".")
    partition = request.partition
    # KFD ORs a partition's index into the function number (kfd_topology.c).
    spellings = {f"{slot}.{int(function) | (partition.index or 0)}"}
    if partition.visible_as is not None:
        # The mask has chosen, so allow for older kernels, which do not OR, and older HIP, which prints 0.
        spellings.add(request.address)
        if version < _FIRST_WITH_FUNCTION_NUMBERS:
            spellings.add(f"{slot}.0")
    ordinals = [ordinal for ordinal, address in enumerate(listed) if address in spellings]
    return ordinals[0] if len(ordinals) == 1 else None


def _ask_for_errors_not_aborts() -> None:
    """Set the core limit to 0. Otherwise HIP 7 meets a GPU fault with an abort, and gives no status."""
    # A limit of 0 does not stop a dump to a pipe, so leave all memory out of any dump.
    with suppress(OSError), open("/proc/self/coredump_filter", "w") as mappings:
        mappings.write("0")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _refuse_override() -> None:
    for name, value in os.environ.items():
        if name.startswith("HSA_OVERRIDE_GFX_VERSION") and value:
            raise CannotTestError(
                "unsupported",
                f"{name} is set, so kernels would be built for another GPU and could fail on a healthy one. "
                "Unset it for hip-exporter.",
            )
