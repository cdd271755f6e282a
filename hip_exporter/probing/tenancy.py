"""Follows one GPU's tenants, and tells them from our own probe."""

import math
import time
from typing import Protocol

from msgspec.structs import replace

from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading, Sampled, tenants
from hip_exporter.probing.schedule import LINGER_SECONDS, Occupancy, observe

_OPENING_SECONDS = 0.25  # for which our own context's memory may show with no owner


class Watched(Protocol):
    """A GPU, as it was last sampled."""

    @property
    def identity(self) -> Identity: ...

    @property
    def reading(self) -> Reading | None: ...

    @property
    def sampled_at(self) -> float: ...


class Tenancy:
    """Pass each of the GPU's samples through `without_our_probe`, before anything else reads it."""

    def __init__(self, gpu: Watched, *, sees_host_pids: bool) -> None:
        self.address = gpu.identity.address
        self.occupancy = Occupancy()
        self.probe_pid: int | None = None
        self.probe_lingers_until = -math.inf
        self.gpu, self._sees_host_pids = gpu, sees_host_pids
        self._unsure_since: float | None = None

    def note_probe_start(self, pid: int) -> None:
        self.probe_pid, self.probe_lingers_until, self._unsure_since = pid, math.inf, None

    def note_probe_end(self) -> None:
        self.probe_lingers_until = time.monotonic() + LINGER_SECONDS

    def without_our_probe(self, sampled: Sampled) -> Sampled:
        reading = sampled.sample.reading
        if sampled.started_monotonic > self.probe_lingers_until or not (reading and reading.processes):
            return sampled
        others = tuple(one for one in reading.processes if one.pid != self.probe_pid)
        return replace(sampled, sample=replace(sampled.sample, reading=replace(reading, processes=others)))

    def may_show_our_probe(self) -> bool:
        """By a pid that we cannot recognise, or by memory that a level tenant would seem to have taken."""
        if self.gpu.sampled_at > self.probe_lingers_until or self.gpu.reading is None:
            return False
        return tenants(self.gpu.reading) != frozenset() or bool(self.occupancy.pids)

    def observe(self, allocated: bool | None) -> None:
        if not self.may_show_our_probe():
            self.occupancy = observe(self.occupancy, self.gpu.reading, allocated, time.monotonic())

    def has_new_tenant(self) -> bool:
        """Say whether a process has come since the probe began.

        No reading is no tenant: a hung GPU often gives none, and making way would hide the hang.
        """
        pids, sampled_at = tenants(self.gpu.reading), self.gpu.sampled_at
        if pids is None and self.gpu.reading:
            # Memory with no owner in sight: a hidden tenant, or for a moment our own context as it opens.
            self._unsure_since = self._unsure_since or sampled_at
            return sampled_at > self._unsure_since + _OPENING_SECONDS
        self._unsure_since = None
        # KFD gives the host's pids, so from another namespace one of them may be ours.
        may_be_ours = not self._sees_host_pids and self.gpu.identity.vendor == "amd"
        return len((pids or frozenset()) - self.occupancy.pids) > may_be_ours
