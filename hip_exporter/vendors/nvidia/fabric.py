"""What CUDA waits for before it starts: the NVSwitch fabric, and a confidential guest's attestation."""

import ctypes
from typing import Any, Literal

import pynvml

from hip_exporter.model.sample import Fabric
from hip_exporter.vendors.nvidia.queries import CONSTANT, Queries

Health = Literal["healthy", "limited", "unhealthy"]

# The newest first. Each driver knows only the layouts of its time.
_CALLS = (
    (pynvml.c_nvmlGpuFabricInfo_v3_t, pynvml.nvmlDeviceGetGpuFabricInfoV),
    (pynvml.c_nvmlGpuFabricInfo_v2_t, pynvml.nvmlDeviceGetGpuFabricInfoV),
    (pynvml.c_nvmlGpuFabricInfo_t, pynvml.nvmlDeviceGetGpuFabricInfo),
)
_SUMMARIES: dict[int, Health] = {1: "healthy", 2: "unhealthy", 3: "limited"}
# The mask's fields, by their lowest bit. In each, 0 means unknown, 1 true and 2 false.
_FLAGS: dict[int, tuple[Health, str]] = {
    0: ("limited", "its bandwidth is degraded"),
    2: ("limited", "a route is being recovered"),
    4: ("unhealthy", "a route is unhealthy"),
    6: ("limited", "it is recovering from an access timeout"),
}
_CONFIGURATION_BIT = 8  # four bits, where 0 means unknown, 1 correct, and more names a mistake


def read_fabric(gpu: Queries) -> Fabric | None:
    for layout, call in _CALLS:
        if fabric := gpu.ask(layout, call.__name__, _fetch, layout, call):
            return fabric  # type: ignore[no-any-return]
    return None


def awaits_attestation(gpu: Queries) -> bool:
    """A confidential guest's GPUs take no work until someone has set them ready."""
    state = _ask_system(gpu, "nvmlSystemGetConfComputeState", CONSTANT)
    if state is None or state.ccFeature == pynvml.NVML_CC_SYSTEM_FEATURE_DISABLED:
        return False
    is_ready = _ask_system(gpu, "nvmlSystemGetConfComputeGpusReadyState", 0.0)
    return bool(is_ready == pynvml.NVML_CC_ACCEPTING_CLIENT_REQUESTS_FALSE)


def _ask_system(gpu: Queries, call: str, keep_seconds: float) -> Any:
    return gpu.ask(call, call, lambda _: getattr(pynvml, call)(), keep_seconds=keep_seconds)


def _fetch(handle: Any, layout: Any, call: Any) -> Fabric:
    info = layout()
    call(handle, ctypes.byref(info))
    state = info.state & 0xFF  # one byte in nvml.h, and four in the binding
    if state == pynvml.NVML_GPU_FABRIC_STATE_NOT_STARTED:
        return Fabric("not_started")
    if state == pynvml.NVML_GPU_FABRIC_STATE_IN_PROGRESS:
        return Fabric("in_progress")
    if state != pynvml.NVML_GPU_FABRIC_STATE_COMPLETED or info.status == pynvml.NVML_ERROR_NOT_SUPPORTED:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    if info.status:
        return Fabric("failed", faults=(f"its registration failed ({pynvml.NVMLError(info.status)})",))
    return _ready(getattr(info, "healthMask", 0), getattr(info, "healthSummary", 0))


def _ready(mask: int, summary: int) -> Fabric:
    faults = [fault for bit, fault in _FLAGS.items() if (mask >> bit) & 0b11 == 1]
    if (mask >> _CONFIGURATION_BIT) & 0xF > 1:
        faults.append(("unhealthy", "it is configured wrongly"))
    # Drivers before 580 give no summary. Of the two words, the worse happens to sort last.
    from_mask: Health | None = max((health for health, _ in faults), default="healthy" if mask else None)
    return Fabric("ready", _SUMMARIES.get(summary, from_mask), tuple(words for _, words in faults))
