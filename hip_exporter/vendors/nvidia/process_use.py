"""Each process's share of a GPU's time. It costs as much as the rest of a sample, so it is asked for.

NVML looks five times a second at who is running, and never sees work that keeps falling between its looks.
So a process that it leaves out reads as 0 only if the GPU was idle, or the process slept throughout.
"""

import time
from contextlib import suppress
from typing import Any

import pynvml
from msgspec.structs import replace

from hip_exporter.model.sample import Process, Reading
from hip_exporter.vendors.nvidia.queries import Queries


class ProcessUse:
    """Its first window begins when it is made."""

    def __init__(self, procfs: str, reading: Reading) -> None:
        self._procfs = procfs
        self._since_microseconds = time.time_ns() // 1000
        self._cpu_ticks = self._read_cpu_ticks(reading)
        self._ratios: dict[int, float] = {}

    def advance(self, gpu: Queries, reading: Reading) -> None:
        """End the present window and begin the next."""
        since, self._since_microseconds = self._since_microseconds, time.time_ns() // 1000
        before, self._cpu_ticks = self._cpu_ticks, self._read_cpu_ticks(reading)
        seen = gpu.ask("process use", "nvmlDeviceGetProcessUtilization", _fetch, since)
        pids = {one.pid for one in reading.processes or ()}
        if seen is not None and not pids.isdisjoint(seen):
            self._ratios = {pid: 0.0 for pid, _ in before.items() & self._cpu_ticks.items()} | seen
        elif seen is not None and reading.activity_ratios.get("graphics", reading.busy_ratio) == 0:
            self._ratios = dict.fromkeys(pids, 0.0)
        else:
            self._ratios = {}  # someone may be at work, and NVML has not said who

    def add_to(self, reading: Reading) -> tuple[Process, ...] | None:
        return reading.processes and tuple(
            replace(one, busy_ratio=self._ratios.get(one.pid)) for one in reading.processes
        )

    def _read_cpu_ticks(self, reading: Reading) -> dict[int, int]:
        ticks = {}
        for process in reading.processes or ():
            with suppress(OSError, ValueError), open(f"{self._procfs}/{process.pid}/stat", "rb") as stat:
                user, system = stat.read().rpartition(b")")[2].split()[11:13]
                ticks[process.pid] = int(user) + int(system)
        return ticks


def _fetch(handle: Any, since_microseconds: int) -> dict[int, float] | None:
    """Give one mean for each process that NVML saw. Beside a dead process, its whole list can be garbage."""
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(handle, since_microseconds)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):  # the binding raises both
            return {}
        raise
    ratios = {sample.pid: sample.smUtil / 100 for sample in samples if sample.smUtil}
    return None if any(ratio > 1 for ratio in ratios.values()) else ratios
