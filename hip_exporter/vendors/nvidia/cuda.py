"""The Runtime for NVIDIA GPUs, on the CUDA driver API."""

import ctypes
import os
from ctypes import c_uint32, c_uint64

from msgspec.structs import replace

from hip_exporter.host.pci import parse_address
from hip_exporter.model.probe import CallFailure, ProbeRequest, Skip
from hip_exporter.model.sample import MISMATCHED_LIBRARIES
from hip_exporter.vendors.compute.access import closed_device_file, prepare_environment
from hip_exporter.vendors.compute.cache import compile_cached
from hip_exporter.vendors.compute.gpu import GpuRuntime
from hip_exporter.vendors.compute.gpu_api import Status, common_skip
from hip_exporter.vendors.compute.library import Library
from hip_exporter.vendors.compute.properties import ListedDevice, list_devices
from hip_exporter.vendors.nvidia.cublaslt import Cublaslt
from hip_exporter.vendors.nvidia.cuda_api import (
    ATTRIBUTES,
    CALLS,
    KERNEL_DYNAMIC_SHARED_BYTES,
    MOST_SHARED_BYTES,
    MPS_ENABLED,
    SIGNATURES,
    TENSOR_MAP_BYTES,
    TENSOR_OF_WORDS,
    CudaStatus,
    Limit,
)
from hip_exporter.vendors.nvidia.libraries import has_mismatched_host
from hip_exporter.vendors.nvidia.nvrtc import Nvrtc, find_libraries
from hip_exporter.vendors.products import MatrixLibrary
from hip_exporter.vendors.runtime import CannotTestError, Fallback

_ENVIRONMENT = {
    "CUDA_DEVICE_MAX_CONNECTIONS": "1",  # one stream needs one channel, and each costs host memory
    "CUDA_MODULE_LOADING": "EAGER",  # each kernel that is loaded apart interrupts a tenant once more
    "CUDA_CACHE_DISABLE": "1",  # it would be ~/.nv
}
# The default reserves are half of a context's VRAM. Only the cache check has a stack, and no kernel the rest.
RESERVES_BYTES = {Limit.STACK_SIZE: 16, Limit.PRINTF_FIFO_SIZE: 0, Limit.MALLOC_HEAP_SIZE: 0}
_OPEN_CONTEXT = "cuDevicePrimaryCtxRetain"
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/nvidia-uvm")

_UNLISTED = Skip(
    "no_runtime",
    "CUDA does not list this GPU. Give this process its /dev/nvidiaN, or with MIG on, make an instance.",
    "unlisted",
)
_MPS = "An MPS server shares this GPU, and a probe would join its clients. Stop MPS to test it."
_NOT_READY = (
    "CUDA says that the system is not ready. With NVSwitches, start nvidia-fabricmanager, or in its shared "
    "mode activate this GPU's partition. In a confidential guest, set the GPUs ready."
)
_OUR_MISMATCH = Skip(
    "no_runtime",
    "This process's libcuda is not of the kernel module's release. Take other copies, such as cuda-compat's, "
    "off its library path, or restart its container.",
)
_MISMATCHES = (CudaStatus.SYSTEM_DRIVER_MISMATCH, CudaStatus.COMPAT_NOT_SUPPORTED_ON_DEVICE)
# Any status that is not here or in `common_skip` is a failed probe.
_SKIPS: dict[int, Skip] = {
    Status.NO_DEVICE: _UNLISTED,
    Status.INVALID_DEVICE: _UNLISTED,
    CudaStatus.STUB_LIBRARY: Skip(
        "no_runtime", "libcuda is the toolkit's stub. Take stubs off LD_LIBRARY_PATH."
    ),
    CudaStatus.DEVICE_NOT_LICENSED: Skip(
        "no_permission", "This virtual GPU has no licence. Check nvidia-gridd.", "licence"
    ),
    CudaStatus.OPERATING_SYSTEM: Skip("no_permission", "A system call was refused. Loosen the sandbox."),
    CudaStatus.TOO_MANY_PEERS: Skip(
        "busy", "Other processes use all the peers that a GPU may have. End them."
    ),
    CudaStatus.NOT_PERMITTED: Skip(
        "no_permission", "The driver refused this process. Run it with more rights."
    ),
    CudaStatus.SYSTEM_NOT_READY: Skip("no_runtime", _NOT_READY, "not_ready"),
    **dict.fromkeys(_MISMATCHES, _OUR_MISMATCH),
    **{status: Skip("exclusive", _MPS) for status in CudaStatus if status.name.startswith("MPS_")},
}


class _Driver(Library):
    def __init__(self, address: str) -> None:
        try:
            native = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise CannotTestError(
                "no_runtime",
                f"The CUDA driver library does not load ({error}). Install the NVIDIA driver's compute "
                "libraries; in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
            ) from None
        super().__init__(native, SIGNATURES, address)

    def describe(self, status: int) -> tuple[str, str]:
        return self._text("cuGetErrorName", status), self._text("cuGetErrorString", status)

    def _text(self, symbol: str, status: int) -> str:
        text = ctypes.c_char_p()
        # Not through `call`: a failure here would be described in turn.
        failed = self.native[symbol](status, ctypes.byref(text))
        return f"CUDA_ERROR_{status}" if failed or not text.value else text.value.decode(errors="replace")

    def skip_for(self, failure: CallFailure) -> Skip | None:
        if failure.code in _MISMATCHES and has_mismatched_host():
            return Skip("no_runtime", MISMATCHED_LIBRARIES, "libraries")
        if skip := _SKIPS.get(failure.code):
            skip = replace(skip, message=f"{skip.message} ({failure.call} gave {failure.name})")
        else:
            skip = common_skip(failure, failure.code)
        if skip and (failure.call, failure.code) == (_OPEN_CONTEXT, Status.OUT_OF_MEMORY):
            return replace(skip, obstacle="no_context")
        # A closed device file shows as one of several vague statuses.
        vague = skip is None or failure.code in (Status.NO_DEVICE, CudaStatus.OPERATING_SYSTEM)
        if failure.call == CALLS.init and vague:
            return closed_device_file(_DEVICE_FILES) or skip
        return skip


class CudaRuntime(GpuRuntime):
    def __init__(self, request: ProbeRequest) -> None:
        prepare_environment("CUDA_VISIBLE_DEVICES", request.partition.visible_as, _ENVIRONMENT)
        driver = _Driver(request.address)
        super().__init__(driver, CALLS)
        self._version = driver.get("cuDriverGetVersion")
        library = next(iter(find_libraries("cublasLt", "cublas", self._version)), None)
        if library and (request.level != "quick" or request.hunt == "library"):
            os.environ["CUDA_MODULE_LOADING"] = "LAZY"  # or every one of its kernels would be loaded
        self._request = request
        self._context = 0
        self._device = _choose(list_devices(driver, CALLS), request.address)
        major, minor = map(self._device.attribute, (ATTRIBUTES.capability_major, ATTRIBUTES.capability_minor))
        properties = self._device.properties(
            ATTRIBUTES, "cuda", f"sm_{major}{minor}", request.address, decode_version(self._version)
        )
        self.properties = replace(properties, matrix_library=library)

    @property
    def most_shared_bytes(self) -> int:
        return self._device.attribute(MOST_SHARED_BYTES) or self.properties.shared_memory_per_block_bytes or 0

    def compile(self, source: str, otherwise: Fallback | None = None) -> bytes:
        nvrtc, target = Nvrtc(self._version, self._request.address), self.properties.architecture
        return compile_cached(nvrtc, target, self._request.cache_directory, source, otherwise)

    def open_matrix_library(self) -> MatrixLibrary:
        return Cublaslt(self.properties, self._stream, self._request.address)

    def tensor_map(self, address: int, rows: int, columns: int, box_rows: int, box_columns: int) -> bytes:
        room = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
        aligned = ctypes.addressof(room) + -ctypes.addressof(room) % TENSOR_MAP_BYTES
        sizes, row_bytes = (c_uint64 * 2)(columns, rows), (c_uint64 * 1)(4 * columns)
        box, steps = (c_uint32 * 2)(box_columns, box_rows), (c_uint32 * 2)(1, 1)
        plain = (0, 0, 0, 0)  # no interleaving, swizzling, promotion to L2 or filling
        shape = (len(sizes), address, sizes, row_bytes, box, steps)
        self._library.call("cuTensorMapEncodeTiled", aligned, TENSOR_OF_WORDS, *shape, *plain)
        return ctypes.string_at(aligned, TENSOR_MAP_BYTES)

    def make_current(self) -> None:
        self._library.call("cuCtxSetCurrent", self._context)

    def can_reach(self, peer: "CudaRuntime") -> bool:
        return bool(self._library.get("cuDeviceCanAccessPeer", self._device.handle, peer._device.handle))

    def reach(self, peer: "CudaRuntime") -> None:
        self._library.call("cuCtxEnablePeerAccess", peer._context, 0)

    def copy_between(
        self, receiver: "CudaRuntime", destination: int, sender: "CudaRuntime", source: int, size_bytes: int
    ) -> None:
        ends = (destination, receiver._context, source, sender._context)
        self._library.call("cuMemcpyPeerAsync", *ends, size_bytes, self._stream)

    def _allow_shared(self, kernel: int, size_bytes: int) -> None:
        self._library.call("cuFuncSetAttribute", kernel, KERNEL_DYNAMIC_SHARED_BYTES, size_bytes)

    def _open_context(self) -> None:
        mode = self.properties.compute_mode
        if mode not in ("default", None):
            raise CannotTestError(
                "exclusive",
                f"The compute mode is {mode}, so a probe could lock a job out. "
                "`nvidia-smi --compute-mode=DEFAULT` allows probes.",
            )
        if self._device.attribute(MPS_ENABLED):
            raise CannotTestError("exclusive", _MPS)
        self._context = self._library.get(_OPEN_CONTEXT, self._device.handle)
        self.make_current()
        for limit, size_bytes in RESERVES_BYTES.items():
            refused = (CudaStatus.UNSUPPORTED_LIMIT, Status.INVALID_VALUE)
            self._library.call("cuCtxSetLimit", limit, size_bytes, allow=refused)


def decode_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _choose(devices: list[ListedDevice], address: str) -> ListedDevice:
    for device in devices:
        if parse_address(device.bus_id) == address:
            return device
    listed = ", ".join(device.bus_id.lower() for device in devices) or "nothing"
    message = f"{_UNLISTED.message} (It lists {listed}, and not {address}.)"
    raise CannotTestError(_UNLISTED.reason, message, obstacle=_UNLISTED.obstacle)
