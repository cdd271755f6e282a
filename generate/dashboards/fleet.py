"""Which GPUs need attention, and why. Graphs are aggregates, and tables have a row limit."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from generate.dashboards.frame import FLEET_UID, any_of, frame, label_variable
from generate.dashboards.health import (
    AGE_COLOURS,
    DAY,
    HOUR,
    MEDIAN_COLOURS,
    NEVER,
    REASONS,
    VERDICTS,
    described,
    findings,
    how_many,
    in_state,
    joined,
    probe_age,
    proved,
    silences,
    verdict,
)
from generate.dashboards.panels import Panel, counts, from_one, graph, number, value_names
from generate.dashboards.tables import HEIGHT, ROWS, listing

NODES = 'instance=~"$nodes"'
GPUS = f'{NODES}, gpu!="cpu"'
WHERE = {"instance": "Node", "gpu": "GPU"}
MOST_ROWS = 200

# Grades are sorted as these numbers, so that a page is always in sight.
_GRADES = {"1": ("page", "red"), "2": ("drain", "orange"), "3": ("ticket", "yellow")}

_NODE_PROBLEMS = {
    "Exporter does not answer": f'up{{job="hip-exporter", {NODES}}} == 0',
    "Fewer GPUs than expected": f"hip_gpus_detected{{{NODES}}} < hip_gpus_expected{{{NODES}}}",
    "Cannot tell who holds GPUs": f"hip_exporter_attribution_up{{{NODES}}} == 0",
    "Cannot withdraw a failed GPU": f"hip_exporter_withdrawal_up{{{NODES}}} == 0",
    "GPUs are paused": f"hip_gpu_paused{{{NODES}}} == 1",
    "New settings refused": f"hip_exporter_config_last_reload_successful{{{NODES}}} == 0",
    "State not saved": f"hip_exporter_state_last_write_successful{{{NODES}}} == 0",
}


def _totals() -> list[Panel]:
    ok, never = in_state(GPUS, "ok"), f"on (instance, gpu) {probe_age(GPUS)} > 1e9"
    states = {
        "Failed": ("GPUs that should get no work.", in_state(GPUS, "failed"), "red"),
        "Degraded": ("GPUs that work, and need a look.", in_state(GPUS, "degraded"), "orange"),
        "Unknown": ("GPUs that cannot be judged, or are paused.", in_state(GPUS, "unknown"), "blue"),
        "OK, probed": ("GPUs with no finding that have had a probe.", f"{ok} unless {never}", "green"),
        "OK, not probed": (
            "GPUs with no finding that have never had a probe. They may not compute at all.",
            f"{ok} and {never}",
            "yellow",
        ),
    }
    panels = [
        number(title, description, how_many(gpus, GPUS), colours=from_one(colour))
        for title, (description, gpus, colour) in states.items()
    ]
    down = f'sum(1 - up{{job="hip-exporter", {NODES}}})'
    description = "Nodes that do not answer. Their GPUs are in none of the other numbers."
    panels.append(number("Exporters down", description, down, colours=from_one("red")))
    for name, seconds in {"hour": HOUR, "day": DAY}.items():
        share = f"{proved(GPUS, seconds)} / count(hip_gpu_up{{{GPUS}}})"
        description = (
            f"The share of GPUs that passed a probe in the last {name}, and have not failed. "
            "A busy GPU is not probed by default."
        )
        panels.append(number(f"Proved, last {name}", description, share, "percentunit").decimals(0))
    return [panel.span(3) for panel in panels]


def _attention() -> list[Panel]:
    judged = f"{findings(NODES)} * on (instance, gpu) group_left {verdict(NODES)}"
    worst = f"topk({MOST_ROWS}, {described(judged, 'model, serial', NODES)} or {silences(NODES)})"
    problems = " or ".join(
        f'label_replace({query}, "problem", "{problem}", "", "")' for problem, query in _NODE_PROBLEMS.items()
    )
    firing = 'ALERTS{alertname=~"Hip.+", alertstate="firing", instance=~"$nodes|"}'
    for rank, (grade, _) in _GRADES.items():
        firing = f'label_replace({firing}, "severity", "{rank}", "severity", "{grade}")'
    return [
        listing(
            "GPUs that need attention",
            f"One row a finding, worst GPU first, {MOST_ROWS} at most. A drill leaves the verdict alone.",
            worst,
            {
                "Value": "Verdict",
                **WHERE,
                "rule": "Why",
                "drill": "Drill",
                "withdrawn": "Withdrawn",
                "model": "Model",
                "serial": "Serial",
            },
            names={"Value": VERDICTS, "rule": REASONS},
            order=["-Verdict"],
            empty="No findings",
        ).span(24),
        listing(
            "Alerts firing",
            "What alerts.yml raises now, before Alertmanager's silences. Those that page come first.",
            f"count by (alertname, severity, drill) ({firing})",
            {"severity": "Grade", "alertname": "Alert", "drill": "Drill", "Value": "Count"},
            names={"severity": value_names(_GRADES)},
            empty="None, or alerts.yml is not loaded",
        ).span(8),
        listing(
            "Nodes that need attention",
            f"Trouble that belongs to no one GPU, {MOST_ROWS} rows at most.",
            f"topk({MOST_ROWS}, {problems})",
            {"instance": "Node", "problem": "Why"},
            empty="None",
        ).span(8),
        counts(
            "Findings",
            "GPUs with each kind of finding, stacked, drills apart. A large step points at a rollout.",
            {"{{rule}}": f'count by (rule) (hip_gpu_health_finding{{{NODES}, drill=""}})'},
            empty="None reported",
        ).height(HEIGHT),
    ]


def _outliers() -> list[Panel]:
    peers = "on (model, profile, memory_partition, test) group_left model:hip_probe_rate:median"
    margin = f"hip_gpu_temperature_critical_celsius{{{GPUS}}} - hip_gpu_temperature_celsius{{{GPUS}}}"
    corrected = f"sum by (instance, gpu) (increase(hip_gpu_ecc_corrected_errors_total{{{GPUS}}}[1h]))"
    return [
        listing(
            "Slowest beside their peers",
            "A probe's rate over the median of its model.",
            f"bottomk({ROWS}, min by (instance, gpu, test) (gpu:hip_probe_rate:fresh{{{NODES}}} / {peers}))",
            {**WHERE, "test": "Rate", "Value": "Of median"},
            unit="percentunit",
            colours=MEDIAN_COLOURS,
            order=["Of median"],
            empty="Needs alerts.yml, and standard probes of five GPUs of one model",
        ).decimals(0),
        listing(
            "Nearest to overheating",
            "Degrees left before a sensor reaches the temperature at which the GPU slows down.",
            f"bottomk({ROWS}, {margin})",
            {**WHERE, "sensor": "Sensor", "Value": "Margin"},
            unit="celsius",
            colours=((None, "red"), (1, "orange"), (5, "text")),
            order=["Margin"],
            empty="No GPU gives its critical temperature",
        ),
        listing(
            "Longest since a probe",
            "A busy GPU is not probed by default, so age is no fault. A restart forgets the last probe.",
            f"topk({ROWS}, {probe_age(GPUS)})",
            {**WHERE, "Value": "Age"},
            unit="s",
            names={"Value": NEVER},
            colours=AGE_COLOURS,
            order=["-Age"],
            empty="No GPU is reported",
        ).span(8),
        listing(
            "Why probes wait",
            "GPUs whose probe is due and cannot run, by reason.",
            f"count by (reason) (group by (instance, gpu, reason) (hip_probe_blocked{{{GPUS}}}))",
            {"reason": "Reason", "Value": "GPUs"},
            order=["-GPUs"],
            empty="No probe is waiting",
        ).span(8),
        listing(
            "Most corrected errors",
            "ECC corrections in the last hour. A few do no harm; watch a steady stream.",
            f"topk({ROWS}, round({corrected}) > 0)",
            {**WHERE, "Value": "Errors"},
            unit="short",
            order=["-Errors"],
            empty="None reported in the last hour",
        ).span(8),
    ]


def _use() -> list[Panel]:
    used, size = (f"sum(hip_gpu_memory_{kind}_bytes{{{GPUS}}})" for kind in ("used", "size"))
    versions = joined(f"hip_gpu_version_info{{{GPUS}}}", "model", f"hip_gpu_info{{{GPUS}}}")
    graphs = [
        graph(
            "Busy", "The mean over all GPUs.", "percentunit", {"mean": f"avg(hip_gpu_busy_ratio{{{GPUS}}})"}
        ),
        graph(
            "VRAM (dashed: size)", "The sum over all GPUs.", "bytes", {"used": used}, limits={"size": size}
        ),
        graph("Power", "The sum over all GPUs.", "watt", {"drawn": f"sum(hip_gpu_power_watts{{{GPUS}}})"}),
    ]
    return [
        *(panel.max_data_points(200) for panel in graphs),
        listing(
            "Models and drivers",
            "What the fleet is made of. Look here for a rollout that is half done.",
            f"count by (model, driver_version) ({versions})",
            {"Value": "GPUs", "model": "Model", "driver_version": "Driver"},
            order=["-GPUs"],
            empty="No GPU is reported",
        ).span(24),
    ]


def build() -> Dashboard:
    rows = {"Attention": _totals() + _attention(), "Outliers": _outliers()}
    nodes = label_variable("nodes", "Nodes", 'label_values(up{job="hip-exporter"}, instance)')
    return frame(FLEET_UID, rows, {"Use, models and drivers": _use()}).with_variable(any_of(nodes))
