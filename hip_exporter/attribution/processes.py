"""Looks a GPU's processes up in procfs, but only where their PIDs mean the same there."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hip_exporter.host.namespaces import knows_pids_of
from hip_exporter.host.procfs import read_proc
from hip_exporter.model.sample import Process, Sample

# cgroup v1: /slurm[_NODE]/uid_U/job_N. v2: [NODE_]slurmstepd.scope/job_N, or a SLUID from Slurm 26.05.
_JOB = re.compile(
    r"(?:/slurm[^/\n]*/uid_\d+|slurmstepd\.scope)/job_(\d{1,10})(?:/|$)|slurmstepd\.scope/(s[0-9A-Z]{13})(?:/|$)",
    re.MULTILINE,
)
# podUID/ID under cgroupfs, and podUID.slice/RUNTIME-ID.scope or podUID.slice:RUNTIME:ID under systemd.
_CONTAINER = re.compile(r"pod[0-9a-f_-]{32,36}[^\n]*?([0-9a-f]{64})")


class Tenant(NamedTuple):
    process: Process
    job: str | None
    container: str | None  # of a pod other than our own


class Procfs:
    """Made afresh for each look, since PIDs are reused."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.hides_processes = self.read(2, "comm") is None  # hidepid hides that one, which is root's
        self.own_container = _first_group(_CONTAINER, self.read("self", "cgroup") or "")

    def knows_pids_of(self, sample: Sample) -> bool:
        return knows_pids_of(sample.identity.vendor, self._path)

    def read(self, pid: int | str, name: str) -> str | None:
        return read_proc(self._path, pid, name)

    def tenant(self, process: Process) -> Tenant | None:
        """None if it has exited, or is hidden from us."""
        cgroups = self.read(process.pid, "cgroup")
        if cgroups is None:
            return None
        container = _first_group(_CONTAINER, cgroups)
        return Tenant(
            process, _first_group(_JOB, cgroups), None if container == self.own_container else container
        )


class Tenants(NamedTuple):
    """The processes of one GPU that could be looked up, and how busy the GPU is."""

    found: tuple[Tenant, ...]
    complete: bool
    busy_ratios: Mapping[int | None, float | None]  # by partition, with None for the whole GPU

    def on(self, partition: int | None) -> list[Tenant]:
        return [one for one in self.found if partition in (None, one.process.partition)]

    def memory_of(self, own: Sequence[Tenant] | None) -> int | None:
        """Give the VRAM of a holder's processes, which is known only if none can have been missed."""
        if own is None or not self.complete:
            return None
        sizes = [one.process.memory_bytes for one in own]
        return None if None in sizes else sum(filter(None, sizes))

    def busy_ratio_of(
        self, own: Sequence[Tenant] | None, partition: int | None, *, sole_holder: bool
    ) -> float | None:
        """Give the share of time for which a holder's processes kept its GPU or partition busy.

        `sole_holder` says that a scheduler gave that place to nobody else.
        """
        all_seen = own is not None and self.complete
        shares = [one.process.busy_ratio for one in own or ()]
        if all_seen and shares and None not in shares:
            return min(1.0, sum(filter(None, shares)))
        pids = {one.process.pid for one in own or ()}
        has_company = any(one.process.compute and one.process.pid not in pids for one in self.on(partition))
        if not has_company and (sole_holder or (all_seen and own)):
            return self.busy_ratios.get(partition)
        return 0.0 if all_seen and not own else None

    def has_several_owners(self) -> bool:
        return len({(one.job, one.container) for one in self.found}) > 1


def find_tenants(sample: Sample, procfs: Procfs) -> Tenants:
    if sample.reading is None:
        return Tenants((), False, {})
    processes = sample.reading.processes
    busy = {part.index: part.busy_ratio for part in sample.reading.partitions}
    busy[None] = sample.reading.busy_ratio
    if not processes or not procfs.knows_pids_of(sample):
        return Tenants((), processes == (), busy)
    found = tuple(filter(None, map(procfs.tenant, processes)))
    # The driver may go on listing a process that has died, which is no longer any holder's.
    return Tenants(found, len(found) == len(processes) or not procfs.hides_processes, busy)


def _first_group(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[match.lastindex or 0] if match else None
