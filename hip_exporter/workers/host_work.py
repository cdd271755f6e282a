"""Tells a rank that works on the host from one that hangs. Both leave their GPU idle while the others wait.

A checkpoint moves data, and a compile computes in ever new memory. A hung process sleeps, or spins in the
memory that it already has.
"""

import math
import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from hip_exporter.host.namespaces import knows_pids_of
from hip_exporter.host.procfs import list_pids, read_proc
from hip_exporter.model.sample import Reading, Sample, tenants

_IDLE_BELOW = 0.5
_BYTES_PER_SECOND = 5e6  # far above any log
_COMPUTING_CORES, _FAULTS_PER_SECOND = 0.25, 100
_WRITING_CORES, _UNWRITTEN_BYTES = 0.005, 5e6  # in the kernel, and in its page cache
_MEMORY_CGROUP = re.compile(r"^\d+:(memory|):(.*)$", re.MULTILINE)  # of version 1, or 2
_TICK, _PAGE_BYTES = 1 / os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
_MOST_PROCESSES = 512  # of one GPU


class Effort(NamedTuple):
    """What a process has spent, or its ended children have. It is a total, or a rate."""

    user_seconds: float = 0
    kernel_seconds: float = 0
    faults: float = 0
    moved_bytes: float | None = 0  # only its own user and root may read this


class _Look(NamedTuple):
    at: float = -math.inf
    ranks: frozenset[int] = frozenset()
    totals: Mapping[tuple[int, str], Effort] = {}  # of the ranks and their descendants
    written_bytes: int = 0
    is_working: bool | None = None


class HostWorkWatch:
    """Follows the processes of idle GPUs. A busy GPU, or one with no process, costs nothing."""

    def __init__(self, procfs: str, sysfs: str) -> None:
        self._procfs, self._cgroups = procfs, f"{sysfs}/fs/cgroup"
        self._looks = defaultdict[str, _Look](_Look)
        self._parents: dict[int, int] = {}  # kept, so that each process of the host is read only once
        self._children: dict[int, list[int]] | None = None
        self._lock = threading.Lock()

    def begin_cycle(self) -> None:
        self._children = None

    def is_working(self, sample: Sample, now: float, *, on_demand: bool) -> bool | None:
        """None for a GPU that is not idle with a tenant. A sample on demand repeats the last answer."""
        address = sample.identity.address
        if not on_demand:
            ranks = _idle_ranks(sample.reading)
            can_see = ranks and knows_pids_of(sample.identity.vendor, self._procfs)
            self._looks[address] = self._look(ranks, self._looks[address], now) if can_see else _Look()
        return self._looks[address].is_working

    def _look(self, ranks: frozenset[int], last: _Look, now: float) -> _Look:
        totals = {(pid, whose): total for pid in self._families(ranks) for whose, total in self._totals(pid)}
        look = _Look(
            now, ranks, totals, _PAGE_BYTES * _count("nr_dirtied", read_proc(self._procfs, "vmstat") or "")
        )
        if not totals or ranks != last.ranks:
            return look
        seconds = now - last.at
        rates = (
            (key[0], _rate(last.totals.get(key, Effort()), total, seconds)) for key, total in totals.items()
        )
        host_writes = (look.written_bytes - last.written_bytes) / seconds
        return look._replace(is_working=any(self._is_work(pid, rate, host_writes) for pid, rate in rates))

    def _is_work(self, pid: int, rate: Effort, host_writes: float) -> bool:
        """Where a process's own traffic is hidden, the host's writes count if they seem to be its own."""
        if rate.user_seconds >= _COMPUTING_CORES and rate.faults >= _FAULTS_PER_SECOND:
            return True
        if rate.moved_bytes is not None:
            return rate.moved_bytes >= _BYTES_PER_SECOND
        may_write = rate.kernel_seconds >= _WRITING_CORES and host_writes >= _BYTES_PER_SECOND
        return may_write and self._unwritten_bytes(pid) >= _UNWRITTEN_BYTES

    def _unwritten_bytes(self, pid: int) -> int:
        groups = _MEMORY_CGROUP.findall(read_proc(self._procfs, pid, "cgroup") or "")
        stats = (read_proc(self._cgroups, *group, "memory.stat") or "" for group in groups)
        return sum(_count("(?:file_)?(?:dirty|writeback)", stat) for stat in stats)

    def _families(self, ranks: Collection[int]) -> Iterable[int]:
        """Compilers and data loaders run as a rank's children. Not every kernel lists those."""
        with self._lock:
            if (children := self._children) is None:
                self._parents = {pid: self._parent(pid) for pid in list_pids(self._procfs)}
                children = self._children = defaultdict(list)
                for pid, parent in self._parents.items():
                    children[parent].append(pid)
        found = list(ranks)
        for pid in found:
            found += children.get(pid, [])[: max(0, _MOST_PROCESSES - len(found))]
        return set(found)

    def _parent(self, pid: int) -> int:
        if pid in self._parents:
            return self._parents[pid]
        return stat[4] if (stat := self._stat(pid)) else 0

    def _totals(self, pid: int) -> Iterator[tuple[str, Effort]]:
        """Kept apart, or a rank that spins would borrow the faults of the monitors that it starts."""
        if stat := self._stat(pid):
            traffic = read_proc(self._procfs, pid, "io")
            moved = _count("rchar:", traffic) + _count("wchar:", traffic) if traffic else None
            yield "own", Effort(stat[14] * _TICK, stat[15] * _TICK, stat[10] + stat[12], moved)
            yield "children", Effort(stat[16] * _TICK, stat[17] * _TICK, stat[11] + stat[13])

    def _stat(self, pid: int) -> dict[int, int]:
        """The fields are numbered as in proc_pid_stat(5). The name before them may hold anything."""
        fields = (read_proc(self._procfs, pid, "stat") or "").rpartition(")")[2].split()
        return dict(enumerate(map(int, fields[1:15]), 4))


def _idle_ranks(reading: Reading | None) -> frozenset[int]:
    if reading is None or reading.busy_ratio is None or reading.busy_ratio >= _IDLE_BELOW:
        return frozenset()
    return tenants(reading) or frozenset()


def _count(name: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{name} (\d+)$", text, re.MULTILINE)))


def _rate(before: Effort, after: Effort, seconds: float) -> Effort:
    is_hidden = before.moved_bytes is None or after.moved_bytes is None
    rate = Effort(*(((new or 0) - (old or 0)) / seconds for old, new in zip(before, after, strict=True)))
    return rate._replace(moved_bytes=None) if is_hidden else rate
