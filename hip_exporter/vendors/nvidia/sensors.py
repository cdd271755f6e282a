"""Load, power, temperatures, clocks and what holds the clocks down."""

from typing import Any

import pynvml

from hip_exporter.model.sample import Reading
from hip_exporter.vendors.nvidia.host import Host
from hip_exporter.vendors.nvidia.queries import CONSTANT, COSTLY_SECONDS, Queries, known

_CLOCKS = {"core": pynvml.NVML_CLOCK_SM, "memory": pynvml.NVML_CLOCK_MEM}
_CRITICAL = {
    "core": pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN,
    "memory": pynvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX,
}
_THROTTLE_BITS = {
    "power": pynvml.nvmlClocksEventReasonSwPowerCap,
    "thermal": pynvml.nvmlClocksEventReasonSwThermalSlowdown | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "external": pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    "hardware": pynvml.nvmlClocksEventReasonHwSlowdown,  # for either reason above, or for one with no bit
}
_THROTTLED_NANOSECONDS = {
    "power": pynvml.NVML_FI_DEV_PERF_POLICY_POWER,
    "thermal": pynvml.NVML_FI_DEV_PERF_POLICY_THERMAL,
}
_BRAKED_NANOSECONDS = {"external": pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN}
_FIRST_WITH_BRAKED_TIME = (580,)  # driver 575 gives a setting of power smoothing under that number
_VIDEO_ENGINES = {"encoder": "EncoderUtilization", "decoder": "DecoderUtilization"}


def read_sensors(gpu: Queries, load: Any, host: Host) -> Reading:
    """`load` is NVML's utilization rates, or None."""
    engines = known(
        {name: (use := gpu.get(call)) and _ratio(use[0]) for name, call in _VIDEO_ENGINES.items()}
    )
    fan = _ratio(gpu.get("FanSpeed"))
    temperatures = _temperatures(gpu)
    critical = gpu.get_each("TemperatureThreshold", _CRITICAL, CONSTANT)
    # The newer name, ClocksEventReasons, is missing before driver 535.
    reasons = gpu.get("CurrentClocksThrottleReasons")
    braked = _BRAKED_NANOSECONDS if host.driver_release >= _FIRST_WITH_BRAKED_TIME else {}
    throttled = gpu.fields(_THROTTLED_NANOSECONDS | braked, COSTLY_SECONDS)
    return Reading(
        busy_ratio=load and _ratio(load.gpu),
        memory_busy_ratio=load and _ratio(load.memory),
        video_busy_ratio=max(engines.values(), default=None),
        video_engine_busy_ratios=engines,
        power_watts=_from_milli(gpu.get("PowerUsage")),
        power_cap_watts=_from_milli(gpu.get("EnforcedPowerLimit")),
        energy_joules=_from_milli(gpu.get("TotalEnergyConsumption")),
        fan_ratio=fan,
        fan_rpm=None if fan is None else gpu.get("FanSpeedRPM"),
        temperatures_celsius=temperatures,
        critical_temperatures_celsius={name: critical[name] for name in temperatures if critical.get(name)},
        clocks_hertz=_hertz(gpu.get_each("ClockInfo", _CLOCKS)),
        max_clocks_hertz=_hertz(gpu.get_each("MaxClockInfo", _CLOCKS, CONSTANT)),
        clocks_pinned=bool((reasons or 0) & pynvml.nvmlClocksEventReasonApplicationsClocksSetting),
        throttled={}
        if reasons is None
        else {why: bool(reasons & bits) for why, bits in _THROTTLE_BITS.items()},
        throttled_seconds={why: nanoseconds / 1e9 for why, nanoseconds in throttled.items()},
    )


def _temperatures(gpu: Queries) -> dict[str, float]:
    temperatures = gpu.get_each("Temperature", {"core": pynvml.NVML_TEMPERATURE_GPU})
    # A card with no memory sensor may answer 0.
    if memory := gpu.fields({"memory": pynvml.NVML_FI_DEV_MEMORY_TEMP}).get("memory"):
        temperatures["memory"] = memory
    return temperatures


def _ratio(percent: int | None) -> float | None:
    """A fan may be driven a little past 100%. Far past it is a sentinel."""
    return None if percent is None or percent >= 255 else min(percent, 100) / 100


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1000


def _hertz(megahertz: dict[str, int]) -> dict[str, float]:
    return {domain: value * 1e6 for domain, value in megahertz.items()}
