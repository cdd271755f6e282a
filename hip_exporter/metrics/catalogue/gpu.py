"""The metrics of a GPU's identity, verdict and error counts. They stay when its readings go."""

from hip_exporter.metrics.catalogue.family import Family, from_zero, info_labels, one_hot
from hip_exporter.model.health import Verdict
from hip_exporter.model.sample import ErrorSource
from hip_exporter.model.snapshot import GpuStatus

_IDENTITY_LABELS = ("index", "uuid", "serial", "vendor", "model", "architecture")
_VERSION_LABELS = ("driver_version", "vbios_version", "part_number")

HEALTH: tuple[Family[GpuStatus], ...] = (
    Family(
        "hip_gpu_info",
        "The GPU's identity.",
        lambda gpu: info_labels(gpu.identity, *_IDENTITY_LABELS),
        _IDENTITY_LABELS,
    ),
    Family(
        "hip_gpu_version_info",
        "Versions of the GPU's driver, firmware and board.",
        lambda gpu: info_labels(gpu.identity, *_VERSION_LABELS),
        _VERSION_LABELS,
    ),
    Family(
        "hip_gpu_partition_info",
        "Each partition or MIG instance of a divided GPU.",
        lambda gpu: {
            (part.index, part.uuid, part.profile, gpu.identity.memory_partition): 1
            for part in gpu.identity.partitions
            if part.index is not None
        },
        ("gpu_partition", "uuid", "profile", "memory_partition"),
    ),
    Family("hip_gpu_up", "Whether the GPU has a fresh sample.", lambda gpu: gpu.reading is not None),
    Family(
        "hip_gpu_paused",
        "Whether `pause` has taken the exporter off the GPU.",
        lambda gpu: gpu.paused_until_unix is not None,
    ),
    Family(
        "hip_gpu_sample_last_success_timestamp_seconds",
        "When the last good sample was taken.",
        lambda gpu: gpu.sampled_unix,
    ),
    Family(
        "hip_gpu_sample_errors_total",
        "Samples in which the `driver` gave nothing, a `field` could not be read, or came a `timeout`.",
        lambda gpu: from_zero(ErrorSource, gpu.sample_errors),
        ("source",),
    ),
    Family(
        "hip_gpu_health_status",
        "The verdict: exactly one of `ok`, `degraded`, `failed` and `unknown` is 1.",
        lambda gpu: one_hot(Verdict, gpu.verdict),
        ("state",),
    ),
    Family(
        "hip_gpu_health_finding",
        "1 for each rule that has a finding now. Only a drill has `drill`, which is then `true`.",
        lambda gpu: {(finding.rule, "true" if finding.drill else None): 1 for finding in gpu.findings},
        ("rule", "drill"),
    ),
    Family(
        "hip_gpu_health_finding_failed",
        "For each real finding, 1 if it fails the GPU and 0 if not. It follows `health.severity`.",
        lambda gpu: {found.rule: found.verdict == "failed" for found in gpu.findings if not found.drill},
        ("rule",),
    ),
    Family(
        "hip_gpu_last_proved_timestamp_seconds",
        "When the card last passed a probe, whoever ran it. It outlasts restarts, and is absent until then.",
        lambda gpu: gpu.last_proved_unix,
    ),
    Family(
        "hip_gpu_faulty_unit_info",
        "The compute units that a finding blames, four at most.",
        lambda gpu: dict.fromkeys(
            [(found.partition, unit) for found in gpu.findings if not found.drill for unit in found.units][
                :4
            ],
            1,
        ),
        ("gpu_partition", "unit"),
    ),
    Family(
        "hip_runtime_errors_total",
        "HIP or CUDA calls that returned an error.",
        lambda gpu: {(call, error): count for call, error, count in gpu.runtime_errors},
        ("call", "error"),
    ),
    Family(
        "hip_gpu_xid_errors_total",
        "NVIDIA Xid events. A rare code shows 0 for four sample intervals first, for `increase()`.",
        lambda gpu: gpu.xids,
        ("code",),
    ),
    Family(
        "hip_gpu_last_xid",
        "The code of the last Xid since the exporter started, or 0.",
        lambda gpu: gpu.last_xid,
    ),
    Family(
        "hip_gpu_driver_events_total",
        "Events in the kernel log: amdgpu's, such as `reset` and `page_fault`, and any driver's `unknown`.",
        lambda gpu: gpu.driver_events,
        ("kind",),
    ),
)
