"""The metrics of the node and of the exporter itself."""

import platform

from hip_exporter import __version__
from hip_exporter.metrics.catalogue.family import Family
from hip_exporter.model.snapshot import Snapshot

NODE: tuple[Family[Snapshot], ...] = (
    Family("hip_gpus_expected", "GPUs that this node should have.", lambda node: node.expected),
    Family("hip_gpus_on_bus", "AMD and NVIDIA GPUs on the PCI bus.", lambda node: node.on_bus),
    Family("hip_gpus_detected", "GPUs that a driver offers.", lambda node: node.detected),
    Family(
        "hip_nvswitch_sxid_errors_total",
        "SXid events in the kernel log, by the NVSwitch's PCI address.",
        lambda node: node.sxids,
        ("switch", "code"),
    ),
    Family(
        "hip_exporter_build_info",
        "The exporter's version.",
        lambda _: {(__version__, platform.python_version()): 1},
        ("version", "python_version"),
    ),
    Family(
        "hip_exporter_start_timestamp_seconds", "When the exporter started.", lambda node: node.started_unix
    ),
    Family(
        "hip_exporter_backend_up",
        "Whether a vendor's sampler answers and reaches its driver.",
        lambda node: node.backends_up,
        ("backend",),
    ),
    Family(
        "hip_exporter_attribution_up",
        "Whether a source of pods or jobs works. While one does not, every GPU counts as busy.",
        lambda node: node.attribution_up,
        ("source",),
    ),
    Family(
        "hip_exporter_kernel_log_up",
        "Whether the kernel log can be read for the drivers' events.",
        lambda node: node.kernel_log_up,
    ),
    Family(
        "hip_exporter_kernel_log_records_lost_total",
        "Records that the kernel overwrote before they were read. A driver's fault may have been among them.",
        lambda node: node.kernel_log_records_lost if node.kernel_log_up is not None else None,
    ),
    Family(
        "hip_exporter_probes_enabled",
        "Whether the daemon probes at all, which it does unless `probe.when` is `never`.",
        lambda node: node.probe_when != "never",
    ),
    Family(
        "hip_exporter_clock_synchronised",
        "Whether the host's clock is known to be synchronised. Only under `probe.when: steady`.",
        lambda node: node.clock_synchronised,
    ),
    Family(
        "hip_exporter_config_last_reload_successful",
        "Whether the last reload took effect.",
        lambda node: node.reload_successful,
    ),
    Family(
        "hip_exporter_state_last_write_successful",
        "Whether latched faults are safe on disk.",
        lambda node: node.state_saved,
    ),
    Family(
        "hip_exporter_state_files_set_aside",
        "State files that are damaged or too new, and are kept beside the current one.",
        lambda node: node.state_set_aside,
    ),
)
