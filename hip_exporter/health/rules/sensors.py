"""Temperatures, clocks, and the sensors themselves."""

from hip_exporter.health.baselines import sensors_of
from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.health.trends import busy_ratio_of, has_tenant
from hip_exporter.model.sample import Reading

# These are ours. NVML's manual says that a hardware slowdown at least halves the clock.
_BUSY_RATIO = 0.8
_SLOWED_RATIO = 0.6
_CRAWLING_RATIO = 1 / 3  # with no cause given
_SENSORS_LOST_FOR_INTERVALS = 10
_CAUSES = {
    "external": "a power brake",
    "hardware": "a hardware slowdown",
    "thermal": "heat",
    "thermal_memory": "hot memory",
    "thermal_regulator": "a hot voltage regulator",
    "current": "a current limit",
}


def overheated(seen: Observation) -> Answers:
    temperatures = seen.reading.temperatures_celsius
    return {
        sensor: holds_if(
            celsius >= critical - seen.settings.overheated_margin_celsius,
            f"The {sensor} sensor last read {celsius:g} °C, and {critical:g} °C is critical.",
        )
        for sensor, critical in seen.reading.critical_temperatures_celsius.items()
        if (celsius := temperatures.get(sensor)) is not None
    }


OVERHEATED = RuleEntry(
    "overheated",
    "degraded",
    title="Overheated",
    starts="A sensor stays at its critical temperature for `health.overheated_for`.",
    until="the GPU cools",
    advice="Check the fans, the airflow or coolant, and the heat sink.",
    test=overheated,
    wait_seconds=lambda settings: settings.health.overheated_for_seconds,
    alert=Alert(
        "HipGpuOverheated",
        "{gpu} is at its critical temperature.",
        runbook="""
            A sensor has been at its critical temperature for over 5 minutes, and the GPU is slowing itself
            down.

            If the GPUs beside it are hot too, check the airflow or the coolant. If it is the only one,
            check its fan and heat sink.
        """,
    ),
)


def slowed(seen: Observation) -> Answers:
    return {**_slowed_core(seen), **_slowed_memory(seen.reading)}


def _slowed_memory(reading: Reading) -> Answers:
    """A memory clock may rest while the cores work, so only a load on the memory itself tells."""
    clock, top = reading.clocks_hertz.get("memory"), reading.max_clocks_hertz.get("memory")
    if not clock or not top:
        return CANNOT_TELL
    if clock / top >= _CRAWLING_RATIO or reading.clocks_pinned:
        return {"memory": None}
    is_loaded = min(reading.memory_busy_ratio or 0, reading.busy_ratio or 0) >= _BUSY_RATIO
    if not is_loaded or not has_tenant(reading) or reading.throttled.get("power"):
        return CANNOT_TELL
    return {"memory": f"The memory clock last read {clock / 1e6:.0f} of {top / 1e6:.0f} MHz under load."}


def _slowed_core(seen: Observation) -> Answers:
    reading = seen.reading
    clock, top = reading.clocks_hertz.get("core"), reading.max_clocks_hertz.get("core")
    if not clock or not top:
        return CANNOT_TELL
    if not _is_busy(reading):
        return CANNOT_TELL  # an idle GPU's clock says nothing, high or low
    cause = _cause_of_slowness(seen, clock / top) if clock / top < _SLOWED_RATIO else None
    megahertz = f"{clock / 1e6:.0f} of {top / 1e6:.0f} MHz"
    return {"clock": holds_if(cause, f"The clock last read {megahertz} under load, held down by {cause}.")}


SLOWED = RuleEntry(
    "slowed",
    "degraded",
    title="Held far below its clock",
    starts="A busy GPU is held far below its core or memory clock for `health.slowed_for`.",
    until="the GPU works at its clock again",
    advice="It holds back every job that uses it. Check the power supplies, cables and cooling.",
    test=slowed,
    wait_seconds=lambda settings: settings.health.slowed_for_seconds,
    alert=Alert(
        "HipGpuSlowed",
        "{gpu} is busy, and held far below its clock.",
        runbook="""
            The GPU is busy, but something other than its ordinary power cap holds it far below its top
            clock. The metric `hip_gpu_throttled` names the cause.

            The cause `external` is a power brake, which the host applies. Check the power supplies, their
            cables and the BMC's log. If the cause is heat, follow [HipGpuOverheated](#hipgpuoverheated).
            With no cause, undo any `nvidia-smi --lock-gpu-clocks`, and else power the node off and on.
        """,
    ),
)


def _is_busy(reading: Reading) -> bool:
    if reading.busy_ratio is not None:
        return reading.busy_ratio >= _BUSY_RATIO
    if (busy_ratio_of(reading) or 0) >= _BUSY_RATIO:
        return True
    # MIG may give no load, and a process that holds memory may be idle, so the hardware must say so too.
    is_braked = reading.throttled.get("external") or reading.throttled.get("hardware")
    is_fast = reading.clocks_hertz["core"] >= _SLOWED_RATIO * reading.max_clocks_hertz["core"]
    return bool(is_braked or is_fast) and bool(has_tenant(reading))


def _cause_of_slowness(seen: Observation, clock_ratio: float) -> str | None:
    """None for what somebody has chosen: a power cap that the GPU reaches, or a clock that was set."""
    reading = seen.reading
    if causes := [cause for cause in _CAUSES if reading.throttled.get(cause)]:
        return _CAUSES[causes[0]]
    if reading.clocks_pinned:
        return None
    watts, cap = reading.power_watts, reading.power_cap_watts
    is_far_below_cap = bool(watts and cap and watts < cap / 2)
    if reading.throttled.get("power"):
        if watts and cap and watts > 2 * cap:  # no GPU draws that at a low clock, so the sensor is wrong
            return f"a power limit, since its sensor reads {watts:.0f} W against a cap of {cap:.0f} W"
        return "a power limit, though it draws under half of its cap" if is_far_below_cap else None
    is_uncapped = is_far_below_cap if cap else bool(reading.throttled)  # or its driver would have said so
    # Some idle Radeons read 100% busy, so there a tenant must be seen.
    is_used = has_tenant(reading) or (reading.processes is None and seen.card.identity.vendor == "nvidia")
    is_crawling = clock_ratio < _CRAWLING_RATIO and is_uncapped and is_used
    return "nothing that the driver names" if is_crawling else None


def sensors_lost(seen: Observation) -> Answers:
    """One sensor may go quiet by design, as at idle. It is lost if its read fails, or if they all go."""
    if not seen.has_reading or seen.reading.suspended or seen.reading.sensors_skipped:
        return CANNOT_TELL
    answering = sensors_of(seen.reading)
    answers: dict[str, str | None] = dict.fromkeys(answering)
    lost = sorted(seen.card.sensors - answering)
    if lost and (seen.has_failed_fields or not answering):
        answers |= dict.fromkeys(lost, f"These sensors have stopped answering: {', '.join(lost)}.")
    if answering:
        answers["all"] = None
    elif not lost and seen.has_failed_fields and _should_have_sensors(seen):
        answers["all"] = "None of the GPU's sensors answers."
    return answers


def _should_have_sensors(seen: Observation) -> bool:
    """For a card whose firmware had stopped before we first saw it."""
    like = (one.card for one in seen.siblings if one.card.identity.model == seen.card.identity.model)
    return bool(seen.reading.critical_temperatures_celsius) or any(card.sensors for card in like)


SENSORS_LOST = RuleEntry(
    "sensors_lost",
    "degraded",
    title="Sensors lost",
    starts="Temperatures, power or clocks that should answer have failed for ten sample intervals.",
    until="the sensors answer",
    advice="The GPU's power firmware may have stopped. See dmesg, and reset the GPU between jobs.",
    test=sensors_lost,
    wait_seconds=lambda settings: _SENSORS_LOST_FOR_INTERVALS * settings.sample.interval_seconds,
    from_memory=True,
    alert=Alert(
        "HipGpuSensorsLost",
        "Sensors of {gpu} have stopped answering.",
        runbook="""
            Sensors that should answer have stopped, although the driver still lists the GPU. The card's
            management firmware may have hung. If the card overheated now, nobody would see it.

            Look for SMU or GSP errors in `dmesg`, and reset the GPU between jobs.
        """,
    ),
)
