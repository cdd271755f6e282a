"""Tells the processes in probe.ignore_processes, such as compositors and monitors, from tenants."""

import os
from collections.abc import Collection

from msgspec.structs import replace

from hip_exporter.host.namespaces import is_the_hosts_procfs
from hip_exporter.model.sample import Sample


class IgnoredProcesses:
    """A process whose name cannot be read stays a tenant."""

    def __init__(self, procfs: str, names: Collection[str]) -> None:
        self._procfs = procfs
        # In a container's own /proc, a driver's PID may name some other process.
        self._names = frozenset(map(os.fsencode, names) if is_the_hosts_procfs(procfs) else ())

    def mark(self, sample: Sample) -> Sample:
        reading = sample.reading
        if not self._names or reading is None or not reading.processes:
            return sample
        processes = tuple(
            replace(one, compute=False) if one.compute and self._name(one.pid) in self._names else one
            for one in reading.processes
        )
        return replace(sample, reading=replace(reading, processes=processes))

    def _name(self, pid: int) -> bytes | None:
        try:
            with open(f"{self._procfs}/{pid}/comm", "rb", buffering=0) as file:
                return file.read(64).removesuffix(b"\n")
        except OSError:
            return None
