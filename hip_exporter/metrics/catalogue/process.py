"""The metrics of the daemon's own process, most of them under the names that every exporter uses."""

from collections.abc import Mapping

from prometheus_client import PROCESS_COLLECTOR

from hip_exporter.logs import dropped_lines
from hip_exporter.metrics.catalogue.family import Family

ProcessReading = Mapping[str, float]  # by metric name

_DROPPED_LINES = "hip_exporter_log_lines_dropped_total"


def read_process() -> ProcessReading:
    """Take the figures that the families below export."""
    samples = (sample for metric in PROCESS_COLLECTOR.collect() for sample in metric.samples)
    return {one.name: one.value for one in samples} | {_DROPPED_LINES: dropped_lines()}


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
