"""One node's GPUs in depth. It opens on their health and load, and the rest is in closed rows."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from generate.dashboards.frame import NODE_UID, any_of, frame, label_variable
from generate.dashboards.health import (
    AGE_COLOURS,
    DAY,
    NEVER,
    REASONS,
    VERDICTS,
    described,
    findings,
    probe_age,
    proved,
    silences,
    verdict,
)
from generate.dashboards.panels import (
    Panel,
    counts,
    from_one,
    graph,
    number,
    part_of,
    properties,
    timeline,
    value_names,
)
from generate.dashboards.tables import listing

NODE = 'instance="$node"'
GPUS = f'{NODE}, gpu=~"$gpu"'
PARTITION = {"gpu": "GPU", "gpu_partition": "Partition"}
NONE = "None reported"
NOT_PROBED = "No probe has run"
NEEDS_STANDARD = "No standard probe has measured this"
NEEDS_HOPPER = "Not reported. It needs Hopper or later."

# Each GPU's colour, by a pattern of its index. Red is kept for a GPU that has gone, and so has no index.
_PALETTE = ("#5794F2", "#73BF69", "#FADE2A", "#B877D9", "#6ED0E0", "#F9A8D4", "#A0785A", "#A9B1BD")
_COLOURS = {f"({index}|{index + 8})": colour for index, colour in enumerate(_PALETTE)} | {"": "red"}
# Each GPU's last index, for the whole of a graph. When one GPU leaves the bus, those after it are renumbered.
_INFO = f"hip_gpu_info{{{GPUS}}}"
_INDEX = f"topk by (gpu) (1, {_INFO} @ end() or on (gpu) last_over_time({_INFO}[$__range] @ end()))"


def _of(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join((GPUS, *matchers))}}}"


def _rate(metric: str) -> str:
    return f"rate({_of(metric)}[$__rate_interval])"


def _lines(expression: str, detail: str = "", aggregate: str = "max") -> dict[str, str]:
    """A line for each GPU and each value of the labels in `detail`, named by the GPU's index and address."""
    labels = ", ".join(["gpu", *(part.partition("}}")[0] for part in detail.split("{{")[1:])])
    query = f"{aggregate} by ({labels}) ({expression}) * on (gpu) group_left (index) {_INDEX}"
    return {f"#{{{{index}}}} {{{{gpu}}}} {detail}".strip(): query}


def _coloured(panel: timeseries.Panel) -> timeseries.Panel:
    """Give each GPU the same colour in every graph. Grafana would go by a line's place in its panel."""
    for index, colour in _COLOURS.items():
        fixed = properties({"color": {"mode": "fixed", "fixedColor": colour}})
        panel.override_by_regexp(f"/^#{index} /", fixed)
    return panel


def _graph(
    title: str, description: str, unit: str, expression: str, *, limit: str = "", empty: str = "No readings"
) -> Panel:
    """One line a GPU, and a dashed one for its limit."""
    limits = _lines(limit, "limit") if limit else None
    return _coloured(graph(title, description, unit, _lines(expression), limits=limits, empty=empty))


def _counts(title: str, description: str, lines: Mapping[str, str]) -> Panel:
    return _coloured(counts(title, description, lines, empty=NONE))


def _totals() -> list[Panel]:
    answers = value_names({"0": ("down", "red"), "1": ("up", "green")})
    started = f"max(hip_exporter_start_timestamp_seconds{{{NODE}}})"
    expected, on_bus, detected = (
        f"max(hip_gpus_{kind}{{{NODE}}})" for kind in ("expected", "on_bus", "detected")
    )
    paused = f"sum(hip_gpu_paused{{{NODE}}})"
    return [
        number(
            "Exporter", "Whether the last scrape worked.", f'max(up{{job="hip-exporter", {NODE}}})'
        ).mappings([answers]),
        number("Running for", "Time since the exporter started.", f"time() - {started}", "s"),
        part_of("On the bus", "GPUs on the PCI bus, of those expected.", on_bus, expected, "red"),
        part_of("With a driver", "GPUs that a driver offers, of those expected.", detected, expected, "red"),
        part_of(
            "Proved, last day",
            "GPUs that passed a probe in the last day, and have not failed.",
            proved(NODE, DAY),
            f"count(hip_gpu_up{{{NODE}}})",
            "yellow",
        ),
        number("Paused", "GPUs under `pause`. They raise no tickets.", paused, colours=from_one("blue")),
    ]


def _health() -> list[Panel]:
    uncorrected = _lines(_of("hip_gpu_ecc_uncorrected_errors_total"), aggregate="sum")
    return [
        listing(
            "GPUs",
            "Each GPU's verdict and identity. Index is the number that the vendor's SMI tool shows.",
            described(verdict(GPUS), "index, model, serial", GPUS),
            {
                "Value": "Verdict",
                "index": "Index",
                "gpu": "GPU",
                "withdrawn": "Withdrawn",
                "model": "Model",
                "serial": "Serial",
            },
            names={"Value": VERDICTS},
            order=["-Verdict"],
            empty="The exporter does not answer, or has found no GPU",
        ).span(16),
        listing(
            "Findings",
            "The reasons for each verdict. `hip-exporter status` on the node says more, and what ends each.",
            f"{findings(GPUS)} or {silences(NODE)}",
            {"gpu": "GPU", "rule": "Why", "drill": "Drill"},
            names={"rule": REASONS},
            empty="No findings",
        ).span(8),
        timeline("Verdict", "Each GPU's verdict over time.", "{{gpu}}", verdict(GPUS), VERDICTS),
        _counts(
            "Uncorrected ECC errors",
            "Totals since the driver loaded. One new error fails a GPU.",
            uncorrected,
        ),
        _counts(
            "Failed probes",
            "Totals since the exporter started. The row Probes names the check and the unit.",
            _lines(_of("hip_probe_failures_total"), "{{reason}}", "sum"),
        ),
    ]


def _load() -> list[Panel]:
    heat = _of("hip_gpu_temperature_celsius", 'sensor=~"core|hotspot|memory"')
    full = f"{_of('hip_gpu_memory_used_bytes')} / {_of('hip_gpu_memory_size_bytes')}"
    # Some cards count the time, and others only say whether they are throttled now.
    throttled = f"{_rate('hip_gpu_throttled_seconds_total')} or {_of('hip_gpu_throttled')}"
    return [
        _graph("Busy", "Share of time with work on the GPU.", "percentunit", _of("hip_gpu_busy_ratio")),
        _graph("VRAM full", "Used over size. Full VRAM is no fault.", "percentunit", full),
        _graph(
            "Power (dashed: cap)",
            "Running at the cap is routine.",
            "watt",
            _of("hip_gpu_power_watts"),
            limit=_of("hip_gpu_power_cap_watts"),
        ),
        _graph("Hottest sensor", "The hottest of the core, the hotspot and the memory.", "celsius", heat),
        _graph("Core clock", "It falls at idle.", "hertz", _of("hip_gpu_clock_hertz", 'domain="core"')),
        _coloured(
            graph(
                "Throttled",
                "Share of time for which a limit held the clocks down. Power is routine.",
                "percentunit",
                _lines(f"({throttled}) > 0", "{{cause}}"),
                empty=NONE,
            )
        ),
    ]


def _probes() -> list[Panel]:
    results = value_names({"0": ("failed", "red"), "1": ("passed", "green")})
    reached = f"{_of('hip_probe_units_seen')} / {_of('hip_probe_units_expected')}"

    def rate(title: str, unit: str, metric: str, matcher: str) -> Panel:
        lines = _lines(_of(metric, matcher), aggregate="min")
        description = "As the last standard probe measured it. A divided GPU shows its slowest partition."
        return _coloured(graph(title, description, unit, lines, empty=NEEDS_STANDARD))

    bandwidth, arithmetic = "hip_probe_bandwidth_bytes_per_second", "hip_probe_operations_per_second"
    return [
        listing(
            "Last result",
            "Each check's last run, failures first. A divided GPU shows its worst partition.",
            f"min by (gpu, check) ({_of('hip_check_success')})",
            {"gpu": "GPU", "check": "Check", "Value": "Result"},
            names={"Value": results},
            order=["Result"],
            empty=NOT_PROBED,
        ).span(7),
        listing(
            "Blamed units",
            "The compute units that gave a wrong answer, four a GPU at most.",
            _of("hip_gpu_faulty_unit_info"),
            {**PARTITION, "unit": "Unit"},
            empty=NONE,
        ).span(6),
        listing(
            "Last probed",
            "Time since the last probe. Never means not since the exporter started.",
            probe_age(GPUS),
            {"gpu": "GPU", "Value": "Age"},
            unit="s",
            names={"Value": NEVER},
            colours=AGE_COLOURS,
            order=["-Age"],
            empty="No GPU is reported",
        ).span(5),
        listing(
            "Why a probe waits",
            "A probe that is due and cannot run. That is never a fault of the GPU.",
            _of("hip_probe_blocked"),
            {**PARTITION, "reason": "Reason"},
            empty=NONE,
        ).span(6),
        rate("FP32 rate", "flops", arithmetic, 'kind="fp32"'),
        rate("Matrix rate, FP16", "flops", arithmetic, 'kind="matrix_fp16"'),
        rate("VRAM bandwidth", "Bps", bandwidth, 'path="vram"'),
        rate("Copies to the GPU", "Bps", bandwidth, 'path="host_to_device"'),
        rate("Copies from the GPU", "Bps", bandwidth, 'path="device_to_host"'),
        _coloured(
            graph(
                "Units reached",
                "Compute units that the last probe ran on. Less is no fault.",
                "percentunit",
                _lines(reached, aggregate="min"),
                empty=NOT_PROBED,
            )
        ),
    ]


def _errors() -> list[Panel]:
    # Totals, not rates: one error a month is a step that stays in sight, and a counter may be born at 1.
    corrected = _lines(_of("hip_gpu_ecc_corrected_errors_total"), aggregate="sum")
    pages = _lines(_of("hip_gpu_bad_pages"), "{{state}}") | _lines(
        _of("hip_gpu_remapped_rows"), "{{cause}} rows"
    )
    events = _lines(_of("hip_gpu_xid_errors_total"), "Xid {{code}}")
    events |= _lines(_of("hip_gpu_driver_events_total"), "{{kind}}")
    pcie = _lines(_of("hip_gpu_pcie_replays_total"), "replays")
    pcie |= _lines(_of("hip_gpu_pcie_errors_total"), "{{severity}}")
    links = _lines(_of("hip_gpu_link_errors_total"), "{{kind}}")
    ours = _lines(_of("hip_gpu_sample_errors_total"), "{{source}}")
    ours |= _lines(_of("hip_runtime_errors_total"), "{{call}} {{error}}", "sum")
    return [
        _counts("Corrected ECC errors", "Totals over all blocks since the driver loaded.", corrected),
        _counts("Bad pages", "VRAM pages and rows that were taken out of use.", pages),
        _counts("Driver events", "Totals. A page fault, like most Xids, is an application's.", events),
        _counts("PCIe errors", "Totals of replays and AER errors.", pcie),
        _counts("NVLink errors", "Totals over all of a GPU's links.", links),
        _counts("Failed calls", "Totals of failed samples, and of failed HIP or CUDA calls.", ours),
    ]


def _holders() -> list[Panel]:
    def by_holder(suffix: str) -> dict[str, str]:
        pods = _lines(_of(f"hip_gpu_pod_{suffix}"), "{{namespace}}/{{pod}}/{{container}} {{gpu_partition}}")
        return pods | _lines(_of(f"hip_gpu_slurm_job_{suffix}"), "job {{job_id}} {{gpu_partition}}")

    pod = {**PARTITION, "namespace": "Namespace", "pod": "Pod", "container": "Container"}
    job = {**PARTITION, "job_id": "Job"}
    last_seen = " or ".join(
        f"1000 * max_over_time(timestamp({_of(metric)})[$__range:])"
        for metric in ("hip_gpu_slurm_job_info", "hip_gpu_pod_info")
    )
    unknown = "No pod or job whose use is known"
    graphs = [
        graph(
            "VRAM by holder",
            "What each container or job holds.",
            "bytes",
            by_holder("memory_used_bytes"),
            empty=unknown,
        ),
        graph(
            "Busy by holder",
            "Each one's share of its GPU's time.",
            "percentunit",
            by_holder("busy_ratio"),
            empty=unknown,
        ),
    ]
    return [
        listing(
            "Who ran here",
            "Each job and pod that held these GPUs in this range. Widen it to a bad GPU's last good probe.",
            last_seen,
            {"gpu": "GPU", "job_id": "Job", "namespace": "Namespace", "pod": "Pod", "Value": "Last seen"},
            unit="dateTimeAsIso",
            order=["-Last seen"],
            empty="No pod or Slurm job is reported in this range",
        ).span(24),
        listing("Pods", "Containers that hold a GPU now.", _of("hip_gpu_pod_info"), pod, empty=NONE).span(16),
        listing(
            "Slurm jobs", "Jobs that hold a GPU now.", _of("hip_gpu_slurm_job_info"), job, empty=NONE
        ).span(8),
        *(_coloured(panel).span(12) for panel in graphs),
    ]


def _memory() -> list[Panel]:
    partitions = _lines(_of("hip_gpu_partition_memory_used_bytes") + " > 0", "partition {{gpu_partition}}")
    return [
        _graph(
            "VRAM used (dashed: size)",
            "Of the whole GPU.",
            "bytes",
            _of("hip_gpu_memory_used_bytes"),
            limit=_of("hip_gpu_memory_size_bytes"),
        ),
        _graph(
            "Unowned VRAM", "VRAM in use that no process owns.", "bytes", _of("hip_gpu_memory_unowned_bytes")
        ),
        _graph(
            "GTT",
            "Host memory that the GPU has mapped.",
            "bytes",
            _of("hip_gpu_gtt_used_bytes"),
            empty="Only AMD's GPUs have this",
        ),
        _coloured(
            graph(
                "VRAM by partition",
                "Partitions and MIG instances that use any.",
                "bytes",
                partitions,
                empty="No divided GPU is in use",
            )
        ),
        _graph(
            "Memory busy", "The memory controller's load.", "percentunit", _of("hip_gpu_memory_busy_ratio")
        ),
        _graph(
            "Memory clock", "It may fall at idle.", "hertz", _of("hip_gpu_clock_hertz", 'domain="memory"')
        ),
    ]


def _activity() -> list[Panel]:
    def activity(title: str, description: str, resource: str) -> Panel:
        series = _of("hip_gpu_activity_ratio", f'resource=~"{resource}"')
        return _graph(title, description, "percentunit", series, empty=NEEDS_HOPPER).span(12)

    return [
        activity("SM activity", "Share of time that the SMs had work, as a mean over them.", "sm"),
        activity("Occupancy", "Share of the SMs' places for warps that were filled.", "occupancy"),
        activity("Tensor activity", "Share of time that the tensor cores worked.", "tensor"),
        activity(
            "Floating-point activity", "Of the busiest of the FP16, FP32 and FP64 units.", "fp16|fp32|fp64"
        ),
    ]


def _links() -> list[Panel]:
    def traffic(title: str, metric: str, empty: str) -> Panel:
        both = f"sum by (gpu) ({_rate(metric)})"
        return _graph(title, "Data in both directions together.", "Bps", both, empty=empty).span(12)

    lanes = _of("hip_gpu_pcie_lanes")
    up = _of("hip_gpu_links", 'state="up"')
    no_links = "No GPU reports XGMI links or NVLinks"
    return [
        _graph(
            "PCIe lanes (dashed: most)",
            "A line below its dashed one has lost lanes.",
            "none",
            lanes,
            limit=_of("hip_gpu_pcie_max_lanes"),
        ).span(12),
        traffic("PCIe traffic", "hip_gpu_pcie_traffic_bytes_total", NEEDS_HOPPER),
        _graph(
            "XGMI links or NVLinks up", "A line below the others has lost a link.", "none", up, empty=no_links
        ).span(12),
        traffic("XGMI or NVLink traffic", "hip_gpu_link_traffic_bytes_total", no_links),
    ]


def _board() -> list[Panel]:
    versions = {"gpu": "GPU", "driver_version": "Driver", "vbios_version": "VBIOS", "part_number": "Part"}
    memory = _of("hip_gpu_temperature_celsius", 'sensor="memory"')
    critical = _of("hip_gpu_temperature_critical_celsius", 'sensor="memory"')
    return [
        _graph(
            "Memory temperature (dashed: critical)",
            "Of the VRAM.",
            "celsius",
            memory,
            limit=critical,
            empty="No GPU reports this sensor",
        ).span(12),
        _graph(
            "Fans",
            "Share of top speed.",
            "percentunit",
            _of("hip_gpu_fan_ratio"),
            empty="No GPU reports a fan. Server cards have none.",
        ).span(12),
        listing(
            "Versions",
            "Driver, firmware and board.",
            _of("hip_gpu_version_info"),
            versions,
            empty="No GPU is reported",
        ).span(24),
    ]


def build() -> Dashboard:
    open_rows = {"Health": _totals() + _health(), "Load": _load()}
    closed_rows = {
        "Probes": _probes(),
        "Errors": _errors(),
        "Pods and jobs": _holders(),
        "Memory": _memory(),
        "Activity": _activity(),
        "Links": _links(),
        "Cooling and versions": _board(),
    }
    return (
        frame(NODE_UID, open_rows, closed_rows)
        .with_variable(label_variable("node", "Node", 'label_values(up{job="hip-exporter"}, instance)'))
        .with_variable(any_of(label_variable("gpu", "GPU", f"label_values(hip_gpu_info{{{NODE}}}, gpu)")))
    )
