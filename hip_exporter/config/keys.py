"""Lists each setting's key, how its text is read, and its help. The defaults are in settings.py."""

from collections.abc import Callable, Iterable
from typing import Any, get_args

import msgspec

from hip_exporter.config import values
from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import LogFormat, LogLevel, ProbeWhen, Settings, Severity

AMD_HEALTH_SOCKET = "/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket"
NODE_CONDITION = "GPUUnhealthy"
TAINT_KEY = "hip-exporter/gpu-failed"


class Key(msgspec.Struct, frozen=True):
    """One setting. For a list or a mapping, `parse` reads one item or one `NAME=VALUE` pair."""

    name: str
    metavar: str
    parse: Callable[[str], object]
    help: str
    unset: str = "none"  # what holds when the key has no default value
    keeps_spaces: bool = False  # only a comma ends an item of this list

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def default(self) -> Any:
        value = _DEFAULTS
        for part in self.name.split("."):
            value = value[part]
        return value

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.default, dict)

    @property
    def takes_several(self) -> bool:
        return isinstance(self.default, tuple | dict)

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def default_text(self) -> str:
        if self.default in (None, (), {}):
            return self.unset
        if self.takes_several:
            return ", ".join(self.default)
        if self.is_switch:
            return str(self.default).lower()
        if self.metavar == "SHARE":
            return f"{self.default * 100:g}%"
        if self.metavar == "DURATION":
            return format_duration(self.default)
        return f"{self.default / (1 << 30):g}GiB" if self.metavar == "SIZE" else str(self.default)

    def parse_items(self, text: str) -> list[object]:
        """Read the items of a list or a mapping that one piece of text holds."""
        items = text.split(",") if self.keeps_spaces else text.replace(",", " ").split()
        return [self.parse(item.strip()) for item in items if item.strip()]

    def gather(self, items: Iterable[Any]) -> object:
        """Make this key's value from its items."""
        return dict(items) if self.is_mapping else tuple(dict.fromkeys(items))


def _duration(name: str, least: str, most: str, help: str) -> Key:
    return Key(name, "DURATION", values.duration(least, most), f"{help} From {least} to {most}.")


def _choice(name: str, choices: object, help: str) -> Key:
    return Key(name, "|".join(get_args(choices)), values.one_of(*get_args(choices)), help)


def _path(name: str, help: str, unset: str = "none") -> Key:
    return Key(name, "PATH", values.path, help, unset=unset)


_rule = values.rule_name
_DEFAULTS = msgspec.to_builtins(Settings())
_TABLE = (
    Key(
        "web.listen_address",
        "[HOST]:PORT",
        values.listen_address,
        "Where to serve HTTP. With no host, every interface, on IPv4 and IPv6.",
    ),
    _path("web.config.file", "A file in the exporter-toolkit format that turns on TLS or basic auth."),
    _duration(
        "sample.interval", "1ms", "1h", "How often to read the sensors. Readings last three intervals."
    ),
    _duration("sample.timeout", "1ms", "1h", "How long one GPU may take to answer a sample."),
    Key(
        "gpus.expected",
        "COUNT",
        values.whole_number(0, 4096),
        "How many GPUs this node should have.",
        unset="the most seen so far",
    ),
    Key("gpus.exclude", "ADDRESS", values.gpu_address, "PCI addresses of GPUs to leave alone."),
    _choice(
        "probe.when",
        ProbeWhen,
        "When a probe may run: on an idle GPU, also beside steady tenants, whenever memory allows, or never.",
    ),
    _duration(
        "probe.interval", "1ms", "30d", "How often to run the quick checks. The first run is at start."
    ),
    _duration("probe.standard_interval", "0", "1y", "How often to run the standard level; 0 is never."),
    Key(
        "probe.deep_interval",
        "DURATION",
        values.duration("0", "1y"),
        "How often to run the deep level; 0 is never.",
        "1d where a scheduler can be asked, else never",
    ),
    Key(
        "probe.budget",
        "SHARE",
        values.share("0.001%", "100%"),
        "The share of a tenant's time that probes beside it may take.",
    ),
    _duration("probe.timeout", "1ms", "1h", "How long a probe may take before it counts as hung."),
    _duration("probe.idle_for", "0", "1d", "How long a GPU must have had no tenant to count as idle."),
    _duration("probe.steady_for", "0", "1d", "How long tenants must stay unchanged to count as steady."),
    Key(
        "probe.ignore_processes",
        "NAME",
        values.command_name,
        "Command names of processes that do not make a GPU busy, such as compositors and monitors.",
        keeps_spaces=True,
    ),
    Key("health.disabled_rules", "RULE", _rule, "Rules that make no finding."),
    Key(
        "health.severity",
        "RULE=degraded|failed",
        values.pair(_rule, values.one_of(*get_args(Severity))),
        "What a rule's finding makes of a GPU: degraded or failed.",
        unset="each rule's own",
        keeps_spaces=True,
    ),
    _duration(
        "health.driver_grace", "0", "30d", "How long GPUs stay unknown while their driver is not loaded."
    ),
    _duration(
        "health.mismatch_hold", "0", "1y", "How long a wrong answer that did not repeat degrades a GPU."
    ),
    _duration("health.uncorrectable_hold", "0", "1y", "How long a new uncorrectable error fails a GPU."),
    Key(
        "health.overheated_margin_celsius",
        "DEGREES",
        values.number(0, 100),
        "How far below a sensor's critical temperature counts as overheated.",
    ),
    _duration("health.overheated_for", "0", "1d", "How long a GPU must stay overheated to be degraded."),
    _duration("health.slowed_for", "0", "1d", "How long a busy GPU must stay slowed to be degraded."),
    _duration("health.link_for", "0", "1d", "How long a link must stay narrow or down to degrade a GPU."),
    Key(
        "health.stranded_vram_bytes",
        "SIZE",
        values.size_in_bytes,
        "How much VRAM that no process owns counts as stranded.",
    ),
    _duration("health.stranded_vram_for", "0", "30d", "How long VRAM must stay stranded to degrade a GPU."),
    _path("attribution.kubelet_socket", "The kubelet's pod-resources socket, to name the pods on each GPU."),
    _path("attribution.slurm_job_directory", "Where Slurm's prolog writes which job holds each GPU."),
    Key(
        "attribution.ignore_pods",
        "NAMESPACE/NAME",
        values.pod_pattern,
        "Glob patterns of pods that claim GPUs only to monitor them, and so are no tenants.",
    ),
    Key(
        "withdraw.amd_socket",
        "PATH|true",
        values.switch_or(values.path, AMD_HEALTH_SOCKET),
        "Where to tell AMD's device plugin of failed GPUs. With true, the path that the plugin polls.",
    ),
    Key(
        "withdraw.node_condition",
        "TYPE|true",
        values.switch_or(values.condition_type, NODE_CONDITION),
        f"The Kubernetes node condition to set while a GPU has failed. With true, {NODE_CONDITION}.",
    ),
    Key(
        "withdraw.taint",
        "KEY|true",
        values.switch_or(values.taint_key, TAINT_KEY),
        f"The key of the taint to put on the node while a GPU has failed. With true, {TAINT_KEY}.",
    ),
    Key(
        "withdraw.device_taint",
        "KEY|true",
        values.switch_or(values.taint_key, TAINT_KEY),
        f"The key of the taint to put on a failed GPU's DRA device. With true, {TAINT_KEY}.",
    ),
    Key(
        "withdraw.max_share",
        "SHARE",
        values.share("0%", "100%"),
        "The largest share of the GPU nodes to withdraw.",
    ),
    Key("withdraw.node_name", "NAME", values.node_name, "This node's name in Kubernetes.", "$NODE_NAME"),
    Key("withdraw.rules", "RULE", _rule, "The rules that withdraw a GPU, when their finding is failed."),
    Key("withdraw.dry_run", "true|false", values.boolean, "Whether to only say what would be withdrawn."),
    Key(
        "metrics.per_link", "true|false", values.boolean, "Whether to export series for each GPU-to-GPU link."
    ),
    _path("path.sysfs", "Where the host's sysfs is mounted."),
    _path("path.procfs", "Where the host's procfs is mounted."),
    _path("path.kernel_log", "The kernel log, for driver events."),
    _path(
        "path.container_logs", "The kubelet's links to container logs, whose names give each container's pod."
    ),
    _path("path.service_account", "The folder with the Pod's token and ca.crt, for the node condition."),
    _path(
        "path.state",
        "The directory for latched faults and their evidence.",
        "$STATE_DIRECTORY, else ~/.local/state/hip-exporter",
    ),
    _path(
        "path.cache", "The directory for compiled kernels.", "$CACHE_DIRECTORY, else ~/.cache/hip-exporter"
    ),
    _path(
        "path.control_socket",
        "The socket for status, pause, resume, clear and drill.",
        "control.sock in $RUNTIME_DIRECTORY, else in the state directory",
    ),
    _choice("log.level", LogLevel, "The least severe level to log."),
    _choice("log.format", LogFormat, "With auto, console lines on a terminal and JSON elsewhere."),
)

KEYS = {key.name: key for key in _TABLE}
