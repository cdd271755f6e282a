"""How hard each part of a GPU worked between two samples, from NVML's GPM (Hopper and newer).

GPM needs no privilege, and leaves free the counters that a tenant's profiler uses.
"""

import math
from collections.abc import Collection
from typing import Any

import pynvml

from hip_exporter.model.device import Partition
from hip_exporter.vendors.nvidia.queries import CONSTANT, Queries

_PERCENTS = {
    "graphics": pynvml.NVML_GPM_METRIC_GRAPHICS_UTIL,
    "sm": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "occupancy": pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    "tensor": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "dram": pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
    "fp16": pynvml.NVML_GPM_METRIC_FP16_UTIL,
    "fp32": pynvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp64": pynvml.NVML_GPM_METRIC_FP64_UTIL,
}
_PCIE_MEBIBYTES_A_SECOND = {
    "receive": pynvml.NVML_GPM_METRIC_PCIE_RX_PER_SEC,
    "transmit": pynvml.NVML_GPM_METRIC_PCIE_TX_PER_SEC,
}
_METRICS = _PCIE_MEBIBYTES_A_SECOND | _PERCENTS
_SHORTEST_WINDOW_SECONDS = 0.15  # nvml.h asks for over 100 ms
# Counters that a reset has cleared give absurd rates. A true one is at most a rounding over its limit.
_MOST_PERCENT, _MOST_MEBIBYTES_A_SECOND = 110, 1 << 19


class Meter:
    """Measures a whole GPU or one MIG instance, in two buffers that take turns as the older sample."""

    def __init__(self, gpu_instance: int | None) -> None:
        self.ratios: dict[str, float] = {}
        self.pcie_bytes: dict[str, int] = {}
        self._gpu_instance = gpu_instance
        self._pcie_totals = dict.fromkeys(_PCIE_MEBIBYTES_A_SECOND, 0)
        self._older_taken = -math.inf
        self._buffers: list[Any] = []
        self._request = pynvml.c_nvmlGpmMetricsGet_t(
            pynvml.NVML_GPM_METRICS_GET_VERSION, numMetrics=len(_METRICS)
        )
        self._entries = dict(zip(_METRICS, self._request.metrics, strict=False))
        for name, entry in self._entries.items():
            entry.metricId = _METRICS[name]

    def advance(self, gpu: Queries) -> None:
        """End the present window and begin the next."""
        seconds = gpu.now - self._older_taken
        if seconds < _SHORTEST_WINDOW_SECONDS:
            return
        values = gpu.ask(("gpm", self._gpu_instance), "GPM", self._measure, gpu.now) or {}
        self.ratios = {
            name: round(min(values[name] / 100, 1.0), 4)
            for name in _PERCENTS
            if 0 <= values.get(name, math.nan) <= _MOST_PERCENT
        }
        self.pcie_bytes = {}
        for direction in self._pcie_totals:
            if 0 <= (rate := values.get(direction, math.nan)) <= _MOST_MEBIBYTES_A_SECOND:
                self._pcie_totals[direction] += round(rate * seconds * 2**20)
                self.pcie_bytes[direction] = self._pcie_totals[direction]

    def close(self) -> None:
        while self._buffers:
            pynvml.nvmlGpmSampleFree(self._buffers.pop())

    def _measure(self, handle: Any, now: float) -> dict[str, float]:
        while len(self._buffers) < 2:
            self._buffers.append(pynvml.nvmlGpmSampleAlloc())
        older, newer = self._buffers
        if self._gpu_instance is None:
            pynvml.nvmlGpmSampleGet(handle, newer)
        else:
            pynvml.nvmlGpmMigSampleGet(handle, self._gpu_instance, newer)
        is_first, self._older_taken = self._older_taken == -math.inf, now
        self._buffers.reverse()
        if is_first:
            return {}
        self._request.sample1, self._request.sample2 = older, newer
        for entry in self._entries.values():
            entry.nvmlReturn = pynvml.NVML_ERROR_UNKNOWN  # NVML may leave an entry untouched
        pynvml.nvmlGpmMetricsGet(self._request)
        return {name: entry.value for name, entry in self._entries.items() if not entry.nvmlReturn}


class Activity:
    """Keeps a meter for the whole GPU, or under MIG for each instance while it lasts."""

    def __init__(self) -> None:
        self._meters: dict[Partition, Meter] = {}

    def advance(self, gpu: Queries, partitions: Collection[Partition]) -> None:
        support = gpu.ask("gpm", "GPM", pynvml.nvmlGpmQueryDeviceSupport, keep_seconds=CONSTANT)
        # Compute instances that share a GPU instance cannot be told apart.
        owners = [one.gpu_instance for one in partitions]
        wanted = [
            one
            for one in (partitions if support and support.isSupportedDevice else ())
            if owners.count(one.gpu_instance) == 1 and (one.index is None) == (one.gpu_instance is None)
        ]
        for gone in self._meters.keys() - wanted:
            self._meters.pop(gone).close()
        for partition in wanted:
            if partition not in self._meters:
                self._meters[partition] = Meter(partition.gpu_instance)
            self._meters[partition].advance(gpu)

    def ratios(self, partition: Partition) -> dict[str, float]:
        return self._meters[partition].ratios if partition in self._meters else {}

    def pcie_bytes(self, whole: Partition) -> dict[str, int]:
        return self._meters[whole].pcie_bytes if whole in self._meters else {}
