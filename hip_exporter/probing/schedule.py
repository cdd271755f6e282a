"""When a GPU may be probed, and when a probe is due. Pure: times are monotonic, and are passed in."""

import math

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings
from hip_exporter.model.device import Identity
from hip_exporter.model.probe import Level, Skip
from hip_exporter.model.sample import PartitionReading, Reading

MIB = 1 << 20
QUICK_FREE_BYTES = 768 * MIB  # a CUDA context takes 526 MiB as it opens, and a probe then holds 300
AMPLE_FREE_BYTES = 2048 * MIB  # beside a tenant, or for the standard level
LEVEL_WITHIN_BYTES = 64 * MIB
PROBE_QUEUES = 2
LINGER_SECONDS = 1.0  # a driver may list a process for a moment after it has gone
JITTER_RATIO = 0.1
FIRST_STANDARD_SECONDS = 300.0  # soon, so that a rollout does not leave a fleet without rates for long

_EXCLUSIVE = {
    "exclusive_mode": "The GPU is in an exclusive compute mode, where a probe would lock tenants out.",
    "mps": "The GPU runs under MPS, where a probe's fault would reach every client.",
    "mig": "The GPU is divided by MIG, and is not probed.",
}


class Occupancy(Struct, frozen=True):
    """What successive looks have shown of a GPU's tenants."""

    idle_since: float | None = -math.inf  # None while it is held. A GPU that is free at start is idle.
    level_since: float | None = None  # None while the tenants are unknown
    pids: frozenset[int] = frozenset()
    allocated: bool | None = False
    used_bytes: int | None = None  # as it was at level_since, so that a slow creep is no level


class Situation(Struct, frozen=True):
    identity: Identity
    reading: Reading | None
    occupancy: Occupancy
    partition: int | None = None
    paused: bool = False
    neighbour_paused: bool = False  # another GPU is, and the runtime would open that one too


def tenants(reading: Reading | None) -> frozenset[int] | None:
    """The compute processes, or None when unsure. A compositor is no tenant."""
    if reading is not None and reading.suspended:
        return frozenset()
    if reading is None or reading.processes is None:
        return None
    return frozenset(process.pid for process in reading.processes if process.compute)


def observe(before: Occupancy, reading: Reading | None, allocated: bool | None, now: float) -> Occupancy:
    """Take in one look, which must not show our own probe. `allocated` is None when unsure."""
    pids = tenants(reading)
    if reading is None or pids is None:
        return Occupancy(idle_since=None, allocated=allocated)
    free = not pids and allocated is False
    idle_since = None if not free else now if before.idle_since is None else before.idle_since
    used = reading.memory_used_bytes
    if (
        before.level_since is not None
        and (pids, allocated) == (before.pids, before.allocated)
        and used is not None
        and before.used_bytes is not None
        and abs(used - before.used_bytes) <= LEVEL_WITHIN_BYTES
    ):
        return replace(before, idle_since=idle_since)
    return Occupancy(idle_since, now, pids, allocated, used)


def permit(settings: ProbeSettings, situation: Situation, now: float) -> Level | Skip:
    """The highest level that may run now, or why none may. Under `never` nothing is due, so do not ask."""
    if refusal := _forbidden(situation):
        return refusal
    free = _free_bytes(situation)
    idle_since = situation.occupancy.idle_since
    if idle_since is not None and now - idle_since >= settings.idle_for_seconds:
        ample = free is not None and free >= AMPLE_FREE_BYTES
        return _short_of(QUICK_FREE_BYTES, free) or ("standard" if ample else "quick")
    if settings.when == "always":
        return _short_of(QUICK_FREE_BYTES, free) or "quick"
    if settings.when == "steady" and idle_since is None:
        return _unsteady(settings, situation, now) or _short_of(AMPLE_FREE_BYTES, free) or "quick"
    return _busy(situation)


def pause(*, own: bool, neighbours: bool) -> Skip | None:
    if own:
        return Skip("paused", "The GPU is paused. `hip-exporter resume` ends that.")
    if neighbours:
        return Skip("paused", "Another AMD GPU is paused, and a probe of this one would open it too.")
    return None


def _forbidden(situation: Situation) -> Skip | None:
    reading = situation.reading
    if paused := pause(own=situation.paused, neighbours=situation.neighbour_paused):
        return paused
    if reading is None:
        return Skip("busy", "The GPU has no fresh sample, so it may be in use. Run `hip-exporter doctor`.")
    if reading.suspended:
        return Skip("suspended", "The GPU is asleep, and is probed when something else has woken it.")
    if reading.exclusive:
        return Skip("exclusive", _EXCLUSIVE[reading.exclusive])
    return None


def _busy(situation: Situation) -> Skip:
    occupancy = situation.occupancy
    if occupancy.pids:
        cause = (
            "A compute process holds the GPU. It is probed between jobs; see probe.when for other choices."
        )
    elif occupancy.allocated:
        cause = (
            "A pod or job is allocated the GPU. It is probed between jobs; see probe.when for other choices."
        )
    elif occupancy.allocated is None:
        cause = "Attribution is not working, so the GPU may be allocated. The log gives the cause."
    elif tenants(situation.reading) is None:
        cause = "The GPU's processes cannot be seen, so it may be in use. Run `hip-exporter doctor`."
    else:
        cause = "The GPU was in use a moment ago. It is probed once it has been free for probe.idle_for."
    return Skip("busy", cause)


def _unsteady(settings: ProbeSettings, situation: Situation, now: float) -> Skip | None:
    occupancy = situation.occupancy
    if occupancy.level_since is None or occupancy.allocated is None:
        return _busy(replace(situation, occupancy=replace(occupancy, pids=frozenset())))
    if now - occupancy.level_since < settings.steady_for_seconds or _free_bytes(situation) is None:
        return Skip("busy", "The tenants' processes and memory have changed within probe.steady_for.")
    part = _partition(situation)
    has_room = (part.spare_queues or 0) >= PROBE_QUEUES and (part.spare_process_slots or 0) >= 1
    if situation.identity.vendor == "amd" and not has_room:
        return Skip("busy", "The GPU has no spare queue or process slot: a probe would slow every tenant.")
    return None


def _short_of(needed_bytes: int, free_bytes: int | None) -> Skip | None:
    if free_bytes is None or free_bytes >= needed_bytes:
        return None
    return Skip("low_memory", f"Less than {needed_bytes // MIB} MiB is free. The probe waits until more is.")


def _partition(situation: Situation) -> PartitionReading:
    partitions = situation.reading.partitions if situation.reading else ()
    return next((part for part in partitions if part.index == situation.partition), PartitionReading())


def _free_bytes(situation: Situation) -> int | None:
    reading, part = situation.reading, _partition(situation)
    if reading is None:
        return None
    if situation.identity.integrated and reading.gtt_size_bytes and reading.gtt_used_bytes is not None:
        return reading.gtt_size_bytes - reading.gtt_used_bytes  # an APU's VRAM is a small carve-out
    known = [reading.memory_free_bytes]
    if part.memory_size_bytes is not None and part.memory_used_bytes is not None:
        known.append(part.memory_size_bytes - part.memory_used_bytes)
    return min((free for free in known if free is not None), default=None)


class Timetable(Struct, frozen=True):
    """When a partition was last probed. Due times follow from the settings, so a reload applies at once."""

    found: float
    last_probe: float = -math.inf
    last_standard: float | None = None
    chance: float = 0.5  # from 0 to 1, drawn anew after each probe, so that a fleet drifts apart

    def after(self, level: Level, now: float, chance: float) -> "Timetable":
        return Timetable(self.found, now, self.last_standard if level == "quick" else now, chance)

    def quick_due(self, settings: ProbeSettings) -> float:
        return math.inf if settings.when == "never" else self._due(self.last_probe, settings.interval_seconds)

    def standard_due(self, settings: ProbeSettings) -> float:
        if settings.when == "never" or not settings.standard_interval_seconds:
            return math.inf
        if self.last_standard is None:
            return self._due(self.found, min(settings.standard_interval_seconds, FIRST_STANDARD_SECONDS))
        return self._due(self.last_standard, settings.standard_interval_seconds)

    def _due(self, last: float, interval_seconds: float) -> float:
        return last + interval_seconds * (1 + JITTER_RATIO * (2 * self.chance - 1))
