"""Declares every setting once: its type, how its text is read, its help and its default.

A setting's key is its section and its field, less a last `_seconds` or `_ratio`. The flags come from here,
and `make docs` writes the example file, the manual's table and the chart's schema.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Struct

from hip_exporter.config import values
from hip_exporter.config.declaration import Setting, choice, duration, path, share, switch, switch_or

ProbeWhen = Literal["idle", "steady", "always", "never"]
LogLevel = Literal["debug", "info", "warning", "error"]
LogFormat = Literal["auto", "console", "json"]
Severity = Literal["degraded", "failed"]

AMD_HEALTH_SOCKET = "/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket"
NODE_CONDITION = "GPUUnhealthy"
TAINT_KEY = "hip-exporter/gpu-failed"
DEFAULT_BUDGET_RATIO = 0.0005
_DAY = 86400.0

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


def _directory(systemd_variable: str, xdg_variable: str, xdg_default: str) -> Path:
    """Give the folder that systemd has made for us, or else the user's own by the XDG rules."""
    if from_systemd := os.environ.get(systemd_variable):
        return Path(from_systemd.split(":")[0])
    return Path(os.environ.get(xdg_variable) or os.path.expanduser(xdg_default), "hip-exporter")


class Section(Struct, frozen=True, rename=lambda name: name.removesuffix("_seconds").removesuffix("_ratio")):
    """A group of settings. A key takes its unit from its value, as in `15s` or `20%`."""


class WebConfigSettings(Section, frozen=True):
    file: Annotated[
        str | None,
        path("A file in the exporter-toolkit format that turns on TLS or basic auth.", needs_restart=False),
    ] = None


class WebSettings(Section, frozen=True):
    listen_address: Annotated[
        str,
        Setting(
            "[HOST]:PORT",
            values.listen_address,
            "Where to serve HTTP. With no host, every interface, on IPv4 and IPv6.",
            needs_restart=True,
        ),
    ] = ":10942"
    config: WebConfigSettings = WebConfigSettings()


class SampleSettings(Section, frozen=True):
    interval_seconds: Annotated[
        float, duration("1ms", "1h", "How often to read the sensors. Readings last three intervals.")
    ] = 15.0
    timeout_seconds: Annotated[float, duration("1ms", "1h", "How long one GPU may take to answer.")] = 5.0


class GpuSettings(Section, frozen=True):
    expected: Annotated[
        int | None,
        Setting(
            "COUNT",
            values.whole_number(0, 4096),
            "How many GPUs this node should have.",
            "the most seen so far",
        ),
    ] = None
    exclude: Annotated[
        tuple[str, ...], Setting("ADDRESS", values.gpu_address, "PCI addresses of GPUs to leave alone.")
    ] = ()


class ProbeSettings(Section, frozen=True):
    when: Annotated[
        ProbeWhen,
        choice(
            ProbeWhen,
            "Probe an idle GPU, also one beside steady tenants, any whose memory allows it, or none.",
        ),
    ] = "idle"
    interval_seconds: Annotated[
        float, duration("1ms", "30d", "How often to run the quick checks. The first run is at start.")
    ] = 300.0
    standard_interval_seconds: Annotated[
        float, duration("0", "1y", "How often to run the standard level; 0 is never.")
    ] = 3600.0
    deep_interval_seconds: Annotated[
        float | None,
        duration(
            "0",
            "1y",
            "How often to run the deep level; 0 is never.",
            unset="1d where a scheduler can be asked, else never",
        ),
    ] = None
    budget_ratio: Annotated[
        float | None,
        share(
            "0.001%",
            "100%",
            "The share of a tenant's time that probes beside it may take. Once set, it also overrides a "
            "probe.interval that is too short for it.",
            unset=f"{DEFAULT_BUDGET_RATIO:.2%}",
        ),
    ] = None
    timeout_seconds: Annotated[
        float, duration("1ms", "1h", "How long a probe may take before it counts as hung.")
    ] = 30.0
    idle_for_seconds: Annotated[
        float, duration("0", "1d", "How long a GPU must have had no tenant to count as idle.")
    ] = 30.0
    steady_for_seconds: Annotated[
        float, duration("0", "1d", "How long tenants must stay unchanged to count as steady.")
    ] = 300.0
    ignore_processes: Annotated[
        tuple[str, ...],
        Setting(
            "NAME",
            values.command_name,
            "Command names of processes that do not make a GPU busy, such as compositors and monitors.",
            keeps_spaces=True,
        ),
    ] = (*_DISPLAY_SERVERS, *_MONITORS)


class HealthSettings(Section, frozen=True):
    disabled_rules: Annotated[
        tuple[str, ...], Setting("RULE", values.rule_name, "Rules that make no finding.")
    ] = ()
    severity: Annotated[
        Mapping[str, Severity],
        Setting(
            "RULE=degraded|failed",
            values.pair(values.rule_name, values.one_of(*get_args(Severity))),
            "What a rule's finding makes of a GPU, as in slowed: failed.",
            unset="each rule's own",
            keeps_spaces=True,
        ),
    ] = {}
    driver_grace_seconds: Annotated[
        float, duration("0", "30d", "How long GPUs stay unknown while their driver is not loaded.")
    ] = 900.0
    mismatch_hold_seconds: Annotated[
        float, duration("0", "1y", "How long a wrong answer that did not repeat degrades a GPU.")
    ] = 7 * _DAY
    uncorrectable_hold_seconds: Annotated[
        float, duration("0", "1y", "How long a new uncorrectable error fails a GPU.")
    ] = _DAY
    overheated_margin_celsius: Annotated[
        float,
        Setting(
            "DEGREES",
            values.number(0, 100),
            "How far below a sensor's critical temperature counts as overheated.",
        ),
    ] = 0.0
    overheated_for_seconds: Annotated[
        float, duration("0", "1d", "How long a GPU must stay overheated to be degraded.")
    ] = 60.0
    slowed_for_seconds: Annotated[
        float, duration("0", "1d", "How long a busy GPU must stay slowed to be degraded.")
    ] = 300.0
    link_for_seconds: Annotated[
        float, duration("0", "1d", "How long a link must stay narrow or down to degrade a GPU.")
    ] = 60.0
    stranded_vram_bytes: Annotated[
        int, Setting("SIZE", values.size_in_bytes, "How much VRAM that no process owns counts as stranded.")
    ] = 2 << 30
    stranded_vram_for_seconds: Annotated[
        float, duration("0", "30d", "How long VRAM must stay stranded to degrade a GPU.")
    ] = 600.0


class AttributionSettings(Section, frozen=True):
    kubelet_socket: Annotated[
        str | None,
        path(
            "The kubelet's pod-resources socket, to name the pods on each GPU.",
            needs_restart=False,
        ),
    ] = None
    slurm_job_directory: Annotated[
        str | None, path("Where Slurm's prolog writes which job holds each GPU.", needs_restart=False)
    ] = None
    ignore_pods: Annotated[
        tuple[str, ...],
        Setting(
            "NAMESPACE/NAME",
            values.pod_pattern,
            "Glob patterns of pods that claim GPUs only to monitor them, and so are no tenants.",
        ),
    ] = _MONITOR_PODS


class WithdrawSettings(Section, frozen=True):
    amd_socket: Annotated[
        str | None,
        switch_or(
            "PATH", values.path, AMD_HEALTH_SOCKET, "Where to tell AMD's device plugin of failed GPUs."
        ),
    ] = None
    node_condition: Annotated[
        str | None,
        switch_or(
            "TYPE", values.condition_type, NODE_CONDITION, "The node condition to set while a GPU has failed."
        ),
    ] = None
    taint: Annotated[
        str | None,
        switch_or("KEY", values.taint_key, TAINT_KEY, "The taint to put on the node while a GPU has failed."),
    ] = None
    device_taint: Annotated[
        str | None,
        switch_or("KEY", values.taint_key, TAINT_KEY, "The taint to put on a failed GPU's DRA device."),
    ] = None
    max_share: Annotated[
        float, share("0%", "100%", "The largest share of the GPU nodes to taint. One node may always be.")
    ] = 0.2
    node_name: Annotated[
        str | None,
        Setting(
            "NAME", values.node_name, "This node's name in Kubernetes.", "$NODE_NAME", needs_restart=True
        ),
    ] = None
    rules: Annotated[
        tuple[str, ...] | None,
        Setting(
            "RULE",
            values.rule_name,
            "The rules that withdraw a GPU, when their finding is failed.",
            unset="every rule",
        ),
    ] = None
    dry_run: Annotated[bool, switch("Whether to only say what would be withdrawn.")] = False

    @property
    def is_on(self) -> bool:
        return bool(self.amd_socket or self.node_condition or self.taint or self.device_taint)

    @property
    def own_node(self) -> str | None:
        return self.node_name or os.environ.get("NODE_NAME")


class MetricsSettings(Section, frozen=True):
    per_link: Annotated[bool, switch("Whether to export series for each GPU-to-GPU link.")] = False


class PathSettings(Section, frozen=True):
    sysfs: Annotated[str, path("Where the host's sysfs is mounted.")] = "/sys"
    procfs: Annotated[str, path("Where the host's procfs is mounted.")] = "/proc"
    kernel_log: Annotated[str, path("The kernel log, for driver events.")] = "/dev/kmsg"
    container_logs: Annotated[
        str, path("The kubelet's links to container logs, whose names give each container's pod.")
    ] = "/var/log/containers"
    service_account: Annotated[str, path("The folder with the Pod's token and ca.crt.")] = (
        "/var/run/secrets/kubernetes.io/serviceaccount"
    )
    state: Annotated[
        str | None,
        path(
            "The directory for latched faults and their evidence.",
            unset="$STATE_DIRECTORY, else ~/.local/state/hip-exporter",
        ),
    ] = None
    cache: Annotated[
        str | None,
        path("The directory for compiled kernels.", "$CACHE_DIRECTORY, else ~/.cache/hip-exporter"),
    ] = None
    control_socket: Annotated[
        str | None,
        path(
            "The socket by which commands reach the daemon.",
            unset="control.sock in $RUNTIME_DIRECTORY, else in the state directory",
        ),
    ] = None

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


class LogSettings(Section, frozen=True):
    level: Annotated[LogLevel, choice(LogLevel, "The least severe level to log.")] = "info"
    format: Annotated[
        LogFormat,
        choice(LogFormat, "With auto, console lines on a terminal and JSON elsewhere.", needs_restart=True),
    ] = "auto"


class Settings(Section, frozen=True):
    """All the settings, by section."""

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
