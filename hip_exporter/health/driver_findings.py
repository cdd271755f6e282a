"""Turns what a driver logs and counts into findings and signs of a reset.

The meaning of each message comes from host/driver_faults.py, so no text is known here. Each function gives
the card as it is afterwards.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from hip_exporter.health import life
from hip_exporter.health.record import Card, Cause, Cure, DriverRun, JobFault, Moment, later
from hip_exporter.host.driver_faults import FaultClass, Meaning, meaning
from hip_exporter.model.device import Vendor
from hip_exporter.model.sample import KernelEvent, Reliability

ASKS_FOR_A_PROBE: tuple[FaultClass, ...] = ("tenant", "suspect", "recovered", "started")
_REQUEST = meaning("xid", 154).subject  # the same request that a reading gives as `recovery_action`
_UNCORRECTABLE_EVENTS = ("fatal", "poison_consumption")
_MOST_RESETS = 10
_MOST_JOB_FAULTS = 32
_ONE_FAULT_SECONDS = 60.0  # a job's fault is logged many times over, and NVML tells of it too
_HOLDER_LAG_SECONDS = 60.0  # a job may have gone before its fault is read


def cure_of(meant: Meaning, vendor: Vendor) -> Cure:
    """amdgpu logs each reset, so one that it asks for must be seen. NVIDIA's driver logs none."""
    if meant.ends_with_a_reading:
        return "reading"
    if meant.fault_class == "inspect":
        return "person"
    if meant.fault_class == "reboot":
        return "recovery" if meant.ends_on_recovery else "reboot"
    return "recovery" if vendor == "amd" else "reset"


def after_event(card: Card, event: KernelEvent, at: Moment, unix: float, now: Moment) -> Card:
    """Only an event that the vendor classes as the GPU's own fault is a finding, and never a tenant's."""
    meant = meaning(event.kind, event.code, event.text)
    if meant.is_fault:
        causes = {meant.subject: Cause(meant.told, cure_of(meant, card.identity.vendor), at)}
        return life.raised(card, life.new_episode("driver_fault", causes, unix), now)
    if meant.fault_class in ("recovered", "started"):
        return after_reset(card, at, now)
    return _after_job_fault(card, event.process, unix) if meant.fault_class == "tenant" else card


def explaining_silence(card: Card, event: KernelEvent, now: Moment, now_unix: float) -> Card:
    """For a command, which knows too little of what came after an old fault to hold it against a GPU."""
    meant = meaning(event.kind, event.code, event.text)
    causes = {meant.subject: Cause(meant.told, "reading", now)}
    return life.raised(card, life.new_episode("driver_fault", causes, now_unix), now)


def after_reset_began(card: Card, unix: float) -> Card:
    return replace(card, resets_unix=(*card.resets_unix, unix)[-_MOST_RESETS:])


def after_reset(card: Card, at: Moment, now: Moment) -> Card:
    return replace(card, reset_at=later(card.reset_at, at, now))


def after_undated_reset(card: Card, now: Moment) -> Card:
    """It cures the faults on record, and none that the kernel log has yet to deliver."""
    causes = (cause for episode in card.episodes for cause in episode.causes.values())
    times = [cause.at.seconds for cause in causes if not cause.at.is_of_another_boot(now)]
    return after_reset(card, Moment(now.boot, math.nextafter(max(times), math.inf)), now) if times else card


def after_request_taken_back(card: Card, read_since: Moment, now: Moment) -> Card:
    """Call it while the driver asks for no recovery action.

    A request that only the log told of counts if it came before `read_since`, when the present run of
    readings began. No GPU can be reset while we read it.
    """
    asked, logged = card.episode("reset_required"), card.episode("driver_fault")
    if asked and "action" in asked.causes:
        return after_undated_reset(card, now)
    request = logged and logged.causes.get(_REQUEST)
    return after_reset(card, read_since, now) if request and read_since.is_after(request.at, now) else card


def in_driver_run(card: Card, run: DriverRun, now: Moment) -> Card:
    """A driver that was loaded anew has reset the GPU, and counts its errors from 0."""
    last = card.driver_run
    if run.is_later_than(last):
        card = replace(
            after_undated_reset(card, now), driver_run=run, error_counts=None, has_shared_fabric=False
        )
        if card.identity.virtual_function:  # its host counts on
            return card
        return replace(
            card, uncorrected=dict.fromkeys(card.uncorrected, 0), ras_events=dict.fromkeys(card.ras_events, 0)
        )
    known = DriverRun(run.boot or last.boot, run.load or last.load)
    return card if known == last else replace(card, driver_run=known)


def after_error_counts(card: Card, reliability: Reliability, now: Moment, now_unix: float) -> Card:
    """Errors from before the card was first seen raise no finding, since nothing dates them."""
    blocks = reliability.uncorrected
    events = {kind: count for kind, count in reliability.events.items() if kind in _UNCORRECTABLE_EVENTS}
    if blocks.items() <= card.uncorrected.items() and events.items() <= card.ras_events.items():
        return card
    risen = _rises(card.uncorrected, blocks, "in")
    if not reliability.events_are_shared:  # a hive's events show on each of its cards
        risen += _rises(card.ras_events, events, "as")
    card = replace(card, uncorrected={**card.uncorrected, **blocks}, ras_events={**card.ras_events, **events})
    if not risen:
        return card
    # A count has no date, so a reset that the driver made at once cannot be told from one before it.
    cause = Cause(f"The GPU reported new uncorrectable errors: {', '.join(risen)}.", "reset", now)
    return life.raised(card, life.new_episode("uncorrectable_error", {"errors": cause}, now_unix), now)


def _rises(before: Mapping[str, int], after: Mapping[str, int], word: str) -> list[str]:
    """A count that has fallen began again at 0."""
    rises = {name: count - before.get(name, count) for name, count in after.items()}
    return [
        f"{new} {word} {name}" for name, rise in rises.items() if (new := after[name] if rise < 0 else rise)
    ]


def _after_job_fault(card: Card, program: str | None, unix: float) -> Card:
    holders = [one for one in card.holders if one.came_unix <= unix]
    there = [one for one in holders if (one.left_unix or unix) >= unix] or [
        one for one in holders if (one.left_unix or unix) >= unix - _HOLDER_LAG_SECONDS
    ]
    fault, faults = JobFault(unix, there[0].name if len(there) == 1 else None, program), card.job_faults
    if faults and unix - faults[-1].unix < _ONE_FAULT_SECONDS and faults[-1].job == fault.job:
        if program in (None, faults[-1].program):
            return card
        faults = faults if faults[-1].program else faults[:-1]
    return replace(card, job_faults=(*faults, fault)[-_MOST_JOB_FAULTS:])
