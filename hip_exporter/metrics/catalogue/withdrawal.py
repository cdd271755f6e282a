"""The metrics of withdrawal. They are absent while it is off."""

from hip_exporter.metrics.catalogue.family import Family
from hip_exporter.model.snapshot import GpuStatus, Snapshot

GPU_WITHDRAWAL: tuple[Family[GpuStatus], ...] = (
    Family(
        "hip_gpu_withdrawn",
        "Whether a taint or AMD's socket keeps Pods off the GPU or, with no taint on, the node condition "
        "reports it. Needs `withdraw`.",
        lambda gpu: bool(gpu.withdrawal.methods) if gpu.withdrawal else None,
    ),
    Family(
        "hip_gpu_withdrawal_held",
        "Why a failed GPU is not withdrawn: dry_run, software_suspected, max_share or undelivered.",
        lambda gpu: {gpu.withdrawal.held: 1} if gpu.withdrawal and gpu.withdrawal.held else None,
        ("reason",),
    ),
)

NODE_WITHDRAWAL: tuple[Family[Snapshot], ...] = (
    Family(
        "hip_exporter_withdrawal_up",
        "Whether a method of withdrawal works: taint, device_taint, amd_socket or node_condition.",
        lambda node: (
            {method: error is None for method, error in node.withdrawal.errors.items()}
            if node.withdrawal
            else None
        ),
        ("method",),
    ),
    Family(
        "hip_exporter_amd_socket_last_poll_timestamp_seconds",
        "When AMD's device plugin last asked for the GPUs' health.",
        lambda node: node.withdrawal.amd_socket_polled_unix if node.withdrawal else None,
    ),
)
