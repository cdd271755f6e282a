"""Declares every setting, with its type and default. A field that ends in `_seconds` is a duration."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

ProbeWhen = Literal["idle", "steady", "always", "never"]
LogLevel = Literal["debug", "info", "warning", "error"]
LogFormat = Literal["auto", "console", "json"]
Severity = Literal["degraded", "failed"]

_DISPLAY_SERVERS = ("Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "kwin_x11")
# The daemons of AMD's RDC, of AMD's exporter and of NVIDIA's DCGM, and NVIDIA's exporter.
_MONITORS = ("rdcd", "gpuagent", "nv-hostengine", "dcgm-exporter")
# A DaemonSet's pod ends in five random characters. A looser pattern could take a tenant for a monitor.
_MONITOR_PODS = (
    "*/*dcgm-exporter-?????",
    "*/nvidia-dcgm-?????",
    "*/nvidia-dcgm-dra-?????",
    "*/nvidia-dcgm-exporter-dra-?????",
    "*/nvidia-dra-validator-?????",
    "kube-amd-gpu/*-metrics-exporter-?????",
)

# The rules that fail a GPU unless health.severity says otherwise.
_FAILING_RULES: tuple[str, ...] = (
    "missing",
    "driver_not_bound",
    "wrong_answer",
    "hang",
    "crash",
    "stuck_probe",
    "uncorrectable_error",
    "reset_required",
    "driver_fault",
    "fabric_down",
)


def _directory(systemd_variable: str, xdg_variable: str, xdg_default: str) -> Path:
    """Give the folder that systemd has made for us, or else the user's own by the XDG rules."""
    if from_systemd := os.environ.get(systemd_variable):
        return Path(from_systemd.split(":")[0])
    return Path(os.environ.get(xdg_variable) or os.path.expanduser(xdg_default), "hip-exporter")


class WebConfigSettings(Struct, frozen=True):
    file: str | None = None


class WebSettings(Struct, frozen=True):
    listen_address: str = ":10942"
    config: WebConfigSettings = WebConfigSettings()


class SampleSettings(Struct, frozen=True):
    interval_seconds: float = field(name="interval", default=15.0)
    timeout_seconds: float = field(name="timeout", default=5.0)


class GpuSettings(Struct, frozen=True):
    expected: int | None = None
    exclude: tuple[str, ...] = ()


class ProbeSettings(Struct, frozen=True):
    when: ProbeWhen = "idle"
    interval_seconds: float = field(name="interval", default=300.0)
    standard_interval_seconds: float = field(name="standard_interval", default=3600.0)  # 0: never
    deep_interval_seconds: float | None = field(name="deep_interval", default=None)
    budget_ratio: float = field(name="budget", default=0.0005)
    timeout_seconds: float = field(name="timeout", default=30.0)
    idle_for_seconds: float = field(name="idle_for", default=30.0)
    steady_for_seconds: float = field(name="steady_for", default=300.0)
    ignore_processes: tuple[str, ...] = (*_DISPLAY_SERVERS, *_MONITORS)  # as in /proc/PID/comm


class HealthSettings(Struct, frozen=True):
    disabled_rules: tuple[str, ...] = ()
    severity: Mapping[str, Severity] = {}
    driver_grace_seconds: float = field(name="driver_grace", default=900.0)
    mismatch_hold_seconds: float = field(name="mismatch_hold", default=7 * 86400.0)
    uncorrectable_hold_seconds: float = field(name="uncorrectable_hold", default=86400.0)
    overheated_margin_celsius: float = 0.0  # below a sensor's critical temperature
    overheated_for_seconds: float = field(name="overheated_for", default=60.0)
    slowed_for_seconds: float = field(name="slowed_for", default=300.0)
    link_for_seconds: float = field(name="link_for", default=60.0)
    stranded_vram_bytes: int = 2 << 30
    stranded_vram_for_seconds: float = field(name="stranded_vram_for", default=600.0)


class AttributionSettings(Struct, frozen=True):
    kubelet_socket: str | None = None
    slurm_job_directory: str | None = None
    ignore_pods: tuple[str, ...] = _MONITOR_PODS  # glob patterns of NAMESPACE/NAME


class WithdrawSettings(Struct, frozen=True):
    amd_socket: str | None = None
    node_condition: str | None = None
    taint: str | None = None
    device_taint: str | None = None
    max_share: float = 0.2
    node_name: str | None = None
    rules: tuple[str, ...] = _FAILING_RULES
    dry_run: bool = False

    @property
    def is_on(self) -> bool:
        return bool(self.amd_socket or self.node_condition or self.taint or self.device_taint)

    @property
    def own_node(self) -> str | None:
        return self.node_name or os.environ.get("NODE_NAME")


class MetricsSettings(Struct, frozen=True):
    per_link: bool = False


class PathSettings(Struct, frozen=True):
    sysfs: str = "/sys"
    procfs: str = "/proc"
    kernel_log: str = "/dev/kmsg"
    container_logs: str = "/var/log/containers"
    service_account: str = "/var/run/secrets/kubernetes.io/serviceaccount"
    state: str | None = None
    cache: str | None = None
    control_socket: str | None = None

    @property
    def state_directory(self) -> Path:
        return Path(self.state or _directory("STATE_DIRECTORY", "XDG_STATE_HOME", "~/.local/state"))

    @property
    def cache_directory(self) -> Path:
        return Path(self.cache or _directory("CACHE_DIRECTORY", "XDG_CACHE_HOME", "~/.cache"))

    @property
    def control_socket_path(self) -> Path:
        if self.control_socket:
            return Path(self.control_socket)
        from_systemd = os.environ.get("RUNTIME_DIRECTORY", "").split(":")[0]
        return Path(from_systemd or self.state_directory, "control.sock")


class LogSettings(Struct, frozen=True):
    level: LogLevel = "info"
    format: LogFormat = "auto"


class Settings(Struct, frozen=True):
    """All the settings, by section. keys.py says what each one means."""

    web: WebSettings = WebSettings()
    sample: SampleSettings = SampleSettings()
    gpus: GpuSettings = GpuSettings()
    probe: ProbeSettings = ProbeSettings()
    health: HealthSettings = HealthSettings()
    attribution: AttributionSettings = AttributionSettings()
    withdraw: WithdrawSettings = WithdrawSettings()
    metrics: MetricsSettings = MetricsSettings()
    path: PathSettings = PathSettings()
    log: LogSettings = LogSettings()
