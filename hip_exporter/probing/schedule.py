"""When a GPU may be probed, and when a probe is due. Pure: times are monotonic, and are passed in."""

import math
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import DEFAULT_BUDGET_RATIO, ProbeSettings
from hip_exporter.model.device import Identity
from hip_exporter.model.probe import TURN_DUTY_RATIO, TURN_LEAD_SECONDS, Level, Skip, Turn
from hip_exporter.model.sample import PartitionReading, Reading, tenants

MIB = 1 << 20
QUICK_FREE_BYTES = 768 * MIB  # a CUDA context takes 526 MiB as it opens, and a probe then holds 300
AMPLE_FREE_BYTES = 2048 * MIB  # beside a tenant, or for the standard level
LEVEL_WITHIN_BYTES = 64 * MIB
PROBE_QUEUES = 2
LINGER_SECONDS = 1.0  # a driver may list a process for a moment after it has gone
JITTER_RATIO = 0.1
FIRST_STANDARD_SECONDS = 300.0  # soon, so that a rollout does not leave a fleet without rates for long
DEEP_INTERVAL_SECONDS = 86400.0  # where a scheduler can be asked, and the setting is silent
GAP_SECONDS = 30.0
LEAST_TURN_SECONDS = 0.04  # what a context and the quick level take from a tenant

Pool = Literal["vram", "gtt"] | int | None  # of memory: the board's, an APU's, or a partition's

WHY_EXCLUSIVE = {
    "exclusive_mode": "The GPU is in an exclusive compute mode, where a probe would lock tenants out.",
    "mps": "The GPU runs under MPS, where a probe's fault would reach every client.",
    "mig": "The GPU is divided by MIG, and is not probed.",
    "shared_fabric": "The GPU joins its shared NVSwitch fabric only when it is given out, and is not probed.",
}


class Peak(Struct, frozen=True):
    """The most memory that was seen in use while any of these processes has been there."""

    pids: frozenset[int] = frozenset()
    used_bytes: Mapping[Pool, int] = {}


class Occupancy(Struct, frozen=True):
    """What successive looks have shown of a GPU's tenants."""

    idle_since: float | None = -math.inf  # None while it is held. A GPU that is free at start is idle.
    level_since: float | None = None  # None while the tenants are unknown
    pids: frozenset[int] = frozenset()
    allocated: bool | None = False
    used_bytes: int | None = None  # as it was at level_since, so that a slow creep is no level
    released_at: float | None = None  # when a scheduler took it back, if no process has come since
    peak: Peak = Peak()

    def is_in_gap(self, now: float) -> bool:
        """Whether a job has only just ended, so that the next may be about to start."""
        return self.released_at is not None and now - self.released_at < GAP_SECONDS


class Situation(Struct, frozen=True):
    identity: Identity
    reading: Reading | None
    occupancy: Occupancy
    partition: int | None = None
    paused: bool = False
    neighbour_paused: bool = False  # another GPU is, and the runtime would open that one too
    has_scheduler: bool = False  # one that can be asked who has the GPU
    awaits_proof: bool = False  # it is out of service meanwhile, so it neither rests nor sleeps first


def observe(before: Occupancy, reading: Reading | None, allocated: bool | None, now: float) -> Occupancy:
    """Take in one look, which must not show our own probe. `allocated` is None when unsure."""
    pids = tenants(reading)
    released_at = _released_at(before, pids, allocated, now)
    if reading is None or pids is None:
        return Occupancy(idle_since=None, allocated=allocated, released_at=released_at, peak=before.peak)
    free = not pids and allocated is False
    idle_since = None if not free else now if before.idle_since is None else before.idle_since
    used = reading.memory_used_bytes
    after = Occupancy(idle_since, now, pids, allocated, used, released_at, _peak(before.peak, reading, pids))
    if (
        before.level_since is not None
        and (pids, allocated) == (before.pids, before.allocated)
        and used is not None
        and before.used_bytes is not None
        and abs(used - before.used_bytes) <= LEVEL_WITHIN_BYTES
    ):
        return replace(after, level_since=before.level_since, used_bytes=before.used_bytes)
    return after


def _released_at(
    before: Occupancy, pids: frozenset[int] | None, allocated: bool | None, now: float
) -> float | None:
    """A job's processes may outlast it for a moment, and so may its memory, with no owner in sight."""
    if allocated is not False:
        return None
    if before.allocated is not False:
        return now
    has_nobody_come = before.is_in_gap(now) if pids is None else pids <= before.pids
    return before.released_at if has_nobody_come else None


def _peak(before: Peak, reading: Reading, pids: frozenset[int]) -> Peak:
    most = dict(before.used_bytes) if pids & before.pids else {}
    for pool, used_bytes in _used_bytes(reading).items():
        most[pool] = max(used_bytes, most.get(pool, 0))
    return Peak(pids, most)


def _used_bytes(reading: Reading) -> dict[Pool, int]:
    pools: dict[Pool, int | None] = {"vram": reading.memory_used_bytes, "gtt": reading.gtt_used_bytes}
    pools.update((part.index, part.memory_used_bytes) for part in reading.partitions)
    return {pool: used_bytes for pool, used_bytes in pools.items() if used_bytes is not None}


def permit(settings: ProbeSettings, situation: Situation, now: float) -> Level | Skip:
    """The highest level that may run now, or why none may. Under `never` nothing is due, so do not ask."""
    if refusal := _forbidden(situation):
        return refusal
    free, occupancy = _free_bytes(situation), situation.occupancy
    has_rested = occupancy.idle_since is not None and now - occupancy.idle_since >= settings.idle_for_seconds
    # Jobs that are known only by their processes seem to end between their steps.
    is_released = situation.has_scheduler and occupancy.released_at is not None
    if has_rested or (occupancy.idle_since is not None and (is_released or situation.awaits_proof)):
        if situation.reading and situation.reading.suspended:
            return "standard"  # all of its memory is free
        if free is None or free < AMPLE_FREE_BYTES:
            return _short_of(QUICK_FREE_BYTES, free) or "quick"
        goes_deep = has_rested and deep_interval_seconds(settings, has_scheduler=situation.has_scheduler)
        return "deep" if goes_deep else "standard"
    if settings.when == "always":
        return _short_of(QUICK_FREE_BYTES, free) or "quick"
    if settings.when == "steady" and occupancy.idle_since is None:
        return _unsteady(settings, situation, now) or _short_at_peak(situation) or "quick"
    return _busy(settings, situation)


def deep_interval_seconds(settings: ProbeSettings, *, has_scheduler: bool) -> float:
    """0 is never. With no scheduler to ask, a job may start at any moment and find the memory taken."""
    if settings.deep_interval_seconds is not None:
        return settings.deep_interval_seconds
    return DEEP_INTERVAL_SECONDS if has_scheduler else 0


def turn_of(settings: ProbeSettings) -> Turn:
    """Give the turn beside a tenant. It follows from the settings alone, so it is the same on every node.

    A budget that is set leaves out as many rounds as it must to afford one probe.
    """
    period, ratio = settings.interval_seconds, settings.budget_ratio
    if ratio is not None:
        period *= math.ceil(LEAST_TURN_SECONDS / (ratio * period))
    return Turn(period, min(ratio or DEFAULT_BUDGET_RATIO, TURN_DUTY_RATIO / 2) * period)


def seconds_to_launch(turn: Turn, now_unix: float, served_unix: float) -> float:
    """Give the time until a probe should be started for a turn's next instant, other than the one served.

    A probe that started too close to it would open a context for nothing, unless another comes soon.
    """
    instant = turn.next_instant(now_unix)
    is_too_close = turn.period_seconds > TURN_LEAD_SECONDS and instant - now_unix < TURN_LEAD_SECONDS / 2
    if is_too_close or math.isclose(instant, served_unix, rel_tol=0, abs_tol=turn.period_seconds / 2):
        instant += turn.period_seconds
    return max(0, instant - min(TURN_LEAD_SECONDS, turn.period_seconds) - now_unix)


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
    if reading.suspended and not (situation.awaits_proof and situation.occupancy.idle_since is not None):
        return Skip("suspended", "The GPU is asleep, and is probed when something else has woken it.")
    if reading.exclusive:
        return Skip("exclusive", WHY_EXCLUSIVE[reading.exclusive])
    return None


def _busy(settings: ProbeSettings, situation: Situation) -> Skip:
    occupancy = situation.occupancy
    if occupancy.pids:
        cause = "A compute process holds the GPU. It is probed between jobs."
    elif occupancy.allocated:
        cause = "A pod or job is allocated the GPU. It is probed between jobs."
    elif occupancy.allocated is None:
        cause = "Attribution is not working, so the GPU may be allocated. The log gives the cause."
    elif tenants(situation.reading) is None:
        cause = "The GPU's processes cannot be seen, so it may be in use. Run `hip-exporter doctor`."
    else:
        rest = format_duration(settings.idle_for_seconds)
        cause = f"The GPU was in use a moment ago. It is probed once it has been free for {rest}."
    return Skip("busy", cause)


def _unsteady(settings: ProbeSettings, situation: Situation, now: float) -> Skip | None:
    occupancy = situation.occupancy
    if occupancy.level_since is None or occupancy.allocated is None:
        return _busy(settings, replace(situation, occupancy=replace(occupancy, pids=frozenset())))
    if now - occupancy.level_since < settings.steady_for_seconds or _free_bytes(situation) is None:
        rest = format_duration(settings.steady_for_seconds)
        return Skip(
            "busy", f"The GPU is probed once its processes and their memory have not changed for {rest}."
        )
    part = _partition(situation)
    has_room = (part.spare_queues or 0) >= PROBE_QUEUES and (part.spare_process_slots or 0) >= 1
    if situation.identity.vendor == "amd" and not has_room:
        return Skip("busy", "The GPU has no spare queue or process slot: a probe would slow every tenant.")
    return None


def _short_of(needed_bytes: int, free_bytes: int | None) -> Skip | None:
    if free_bytes is None or free_bytes >= needed_bytes:
        return None
    return Skip("low_memory", f"Less than {needed_bytes // MIB} MiB is free. The probe waits until more is.")


def _short_at_peak(situation: Situation) -> Skip | None:
    """A job that has given memory back, as between its phases, will want it again."""
    free = _free_bytes(situation, situation.occupancy.peak)
    if free is None or free >= AMPLE_FREE_BYTES:
        return None
    return Skip(
        "low_memory",
        f"At their fullest the tenants leave less than {AMPLE_FREE_BYTES // MIB} MiB free, "
        "so the GPU is probed between jobs.",
    )


def _partition(situation: Situation) -> PartitionReading:
    partitions = situation.reading.partitions if situation.reading else ()
    return next((part for part in partitions if part.index == situation.partition), PartitionReading())


def _free_bytes(situation: Situation, peak: Peak | None = None) -> int | None:
    """Give what is free now, or what would be at this peak."""
    reading, part = situation.reading, _partition(situation)
    if reading is None:
        return None
    free: dict[Pool, int | None] = {"vram": reading.memory_free_bytes}
    if situation.identity.integrated and reading.gtt_size_bytes and reading.gtt_used_bytes is not None:
        free = {"gtt": reading.gtt_size_bytes - reading.gtt_used_bytes}  # an APU's VRAM is a small carve-out
    elif part.memory_size_bytes is not None and part.memory_used_bytes is not None:
        free[part.index] = part.memory_size_bytes - part.memory_used_bytes
    most = peak.used_bytes if peak else {}
    rise = {pool: max(0, most.get(pool, 0) - used) for pool, used in _used_bytes(reading).items()}
    return min((left - rise.get(pool, 0) for pool, left in free.items() if left is not None), default=None)


class Timetable(Struct, frozen=True):
    """When a partition was last probed. Due times follow from the settings, so a reload applies at once."""

    found: float
    last_probe: float = -math.inf
    last_standard: float | None = None
    chance: float = 0.5  # from 0 to 1, drawn anew after each probe, so that a fleet drifts apart

    last_deep: float | None = None
    phase: float = 0.5  # from 0 to 1: how far into its interval the first deep probe comes

    def after(self, level: Level, now: float, chance: float) -> "Timetable":
        last_standard = self.last_standard if level == "quick" else now
        last_deep = now if level == "deep" else self.last_deep
        return Timetable(self.found, now, last_standard, chance, last_deep, self.phase)

    def quick_due(self, settings: ProbeSettings) -> float:
        return math.inf if settings.when == "never" else self._due(self.last_probe, settings.interval_seconds)

    def standard_due(self, settings: ProbeSettings) -> float:
        if settings.when == "never" or not settings.standard_interval_seconds:
            return math.inf
        if self.last_standard is None:
            return self._due(self.found, min(settings.standard_interval_seconds, FIRST_STANDARD_SECONDS))
        return self._due(self.last_standard, settings.standard_interval_seconds)

    def deep_due(self, settings: ProbeSettings) -> float:
        """The first comes at random, so that a rollout does not heat a whole fleet at once."""
        interval_seconds = deep_interval_seconds(settings, has_scheduler=True)
        if settings.when == "never" or not interval_seconds:
            return math.inf
        if self.last_deep is None:
            return self.found + self.phase * interval_seconds
        return self._due(self.last_deep, interval_seconds)

    def _due(self, last: float, interval_seconds: float) -> float:
        return last + interval_seconds * (1 + JITTER_RATIO * (2 * self.chance - 1))
