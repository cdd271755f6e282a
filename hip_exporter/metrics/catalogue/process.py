"""The metrics of the daemon's own process, most of them under the names that every exporter uses."""

import contextlib
import functools
import os
import resource
import time
from collections.abc import Mapping

from prometheus_client import PROCESS_COLLECTOR

from hip_exporter.logs import dropped_lines
from hip_exporter.metrics.catalogue.family import Family

ProcessReading = Mapping[str, float]  # by metric name

_DROPPED_LINES = "hip_exporter_log_lines_dropped_total"


def read_process() -> ProcessReading:
    """Take the figures that the families below export, for a third of the CPU of the library's collector."""
    reading = {
        "process_cpu_seconds_total": time.process_time(),
        "process_max_fds": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        _DROPPED_LINES: dropped_lines(),
    }
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as pages:
        virtual, resident = pages.read(64).split()[:2]
        reading["process_virtual_memory_bytes"] = int(virtual) * resource.getpagesize()
        reading["process_resident_memory_bytes"] = int(resident) * resource.getpagesize()
    with contextlib.suppress(KeyError):  # with no descriptor to spare, the collector gives nothing
        reading["process_start_time_seconds"] = _start_time()
    with contextlib.suppress(OSError):
        reading["process_open_fds"] = len(os.listdir("/proc/self/fd"))
    return reading


@functools.cache
def _start_time() -> float:
    samples = (sample for metric in PROCESS_COLLECTOR.collect() for sample in metric.samples)
    return {one.name: one.value for one in samples}["process_start_time_seconds"]


def _family(name: str, help: str) -> Family[ProcessReading]:
    return Family(name, help, lambda reading: reading.get(name))


PROCESS = (
    _family("process_cpu_seconds_total", "CPU time that the daemon has used, in user and kernel mode."),
    _family("process_resident_memory_bytes", "The daemon's resident memory."),
    _family("process_virtual_memory_bytes", "The size of the daemon's address space."),
    _family("process_open_fds", "File descriptors that the daemon has open."),
    _family("process_max_fds", "File descriptors that the daemon may have open."),
    _family("process_start_time_seconds", "When the daemon's process started."),
    _family(_DROPPED_LINES, "Log lines that were lost because stderr was stalled or could not be written."),
)
