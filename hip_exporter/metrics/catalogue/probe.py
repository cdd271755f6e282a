"""The metrics of the probes."""

from collections.abc import Callable

from hip_exporter.metrics.catalogue.family import Family, Values, from_zero, info_labels
from hip_exporter.model.probe import FailureReason, SkipReason
from hip_exporter.model.snapshot import ProbeStatus

_RUNTIME_LABELS = ("platform", "runtime_version", "compute_capability")


def _property(field: str) -> Callable[[ProbeStatus], Values]:
    return lambda probes: getattr(probes.properties, field) if probes.properties else None


def _by_check(field: str) -> Callable[[ProbeStatus], Values]:
    return lambda probes: {name: getattr(check, field) for name, check in probes.checks.items()}


# These carry gpu_partition on a divided GPU.
PROBE: tuple[Family[ProbeStatus], ...] = (
    Family("hip_probe_runs_total", "Probes that ended in a pass or a failure.", lambda probes: probes.runs),
    Family(
        "hip_probe_failures_total",
        "Probes that ended in a `wrong_answer`, `runtime_error`, `timeout` or `crash`.",
        lambda probes: from_zero(FailureReason, probes.failures),
        ("reason",),
    ),
    Family(
        "hip_probe_skips_total",
        "Probes that were due and could not test the GPU. A skip is never a fault.",
        lambda probes: from_zero(SkipReason, probes.skips),
        ("reason",),
    ),
    Family(
        "hip_probe_verified_operations_total",
        "Operations whose results probes have compared, over all compute units.",
        lambda probes: probes.verified_operations,
    ),
    Family(
        "hip_probe_blocked",
        "1 while the probe that is due cannot run, with the reason.",
        lambda probes: {probes.skip.reason: 1} if probes.skip else None,
        ("reason",),
    ),
    Family("hip_check_success", "Whether a check's last run passed.", _by_check("passed"), ("check",)),
    Family(
        "hip_check_duration_seconds",
        "The GPU time of a check's last run.",
        _by_check("duration_seconds"),
        ("check",),
    ),
    Family(
        "hip_check_last_run_timestamp_seconds",
        "When a check last ran.",
        _by_check("finished_unix"),
        ("check",),
    ),
    Family(
        "hip_probe_units_seen",
        "Compute units that the last probe reached.",
        lambda probes: len(probes.coverage.seen) if probes.coverage else None,
    ),
    Family(
        "hip_probe_units_expected",
        "Compute units that a probe should reach.",
        lambda probes: probes.coverage.expected if probes.coverage else None,
    ),
    Family(
        "hip_probe_launch_latency_seconds",
        "From launching an empty kernel to seeing it done.",
        lambda probes: probes.launch_latency_seconds,
    ),
    Family(
        "hip_probe_bandwidth_bytes_per_second",
        "The last standard probe's warmed-up rate: `vram`, `host_to_device` or `device_to_host`.",
        lambda probes: probes.bytes_per_second,
        ("path",),
    ),
    Family(
        "hip_probe_operations_per_second",
        "The last standard probe's warmed-up rate: `fp32`, or a matrix rate such as `matrix_fp16`.",
        lambda probes: probes.operations_per_second,
        ("kind",),
    ),
    Family(
        "hip_probe_rates_timestamp_seconds",
        "When those rates were measured.",
        lambda probes: probes.rates_unix,
    ),
    Family(
        "hip_gpu_runtime_info",
        "The compute runtime that the last probe opened.",
        lambda probes: info_labels(probes.properties, *_RUNTIME_LABELS),
        _RUNTIME_LABELS,
    ),
    Family("hip_gpu_multiprocessors", "SMs, CUs or, on RDNA, WGPs.", _property("multiprocessors")),
    Family("hip_gpu_l2_cache_bytes", "The L2 cache's size.", _property("l2_cache_bytes")),
    Family(
        "hip_gpu_memory_nominal_bandwidth_bytes_per_second",
        "The firmware's peak where it gives one, else twice the memory clock times the bus width.",
        _property("nominal_bandwidth_bytes_per_second"),
    ),
)
