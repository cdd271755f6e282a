"""What the fleet gave and lost over a week, from the recording rules of the group `hip-exporter.week`."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from generate.dashboards.frame import WEEK_UID, frame
from generate.dashboards.health import REASONS
from generate.dashboards.panels import Panel, counts, graph, number
from generate.dashboards.tables import listing

MOST_ROWS = 200
OWNERS = {"namespace": "Namespace", "account": "Slurm account"}
NO_RULES = "None, or alerts.yml is not loaded"


def _hours(count: str, by: str = "") -> str:
    """The GPU-hours in a count of GPUs. Reading it once a minute makes this hold at any rule interval."""
    return f"(sum by ({by}) (sum_over_time({count}[$__range:1m])) / 60)"


ALL = _hours("cluster:hip_gpus:count")
LOST = f"({_hours('rule:hip_outage:count')} or 0 * {ALL})"
ALLOCATED = _hours("owner:hip_gpus_allocated:count")
IDLE = f"({_hours('owner:hip_gpus_idle:count')} or 0 * {ALLOCATED})"


def _totals() -> list[Panel]:
    drifting = "count(count by (model) (group without (cluster) (model:hip_versions:count)) > 1)"
    return [
        number(
            "Availability",
            "The share of GPU time in which the GPU had not failed, awaited no proof, and its node answered.",
            f"1 - {LOST} / {ALL}",
            "percentunit",
        ).decimals(2),
        number("GPU-hours", "Those of all GPUs in this range.", ALL).decimals(1),
        number("GPU-hours lost", "Those of GPUs that were out of service.", LOST).decimals(1),
        number("GPU-hours allocated", "Those that a pod or a Slurm job held.", ALLOCATED).decimals(1),
        number(
            "Allocated and idle",
            "The share of those in which the GPU was under 10% busy.",
            f"{IDLE} / {ALLOCATED}",
            "percentunit",
        ).decimals(0),
        number(
            "Models that drift",
            "GPU models that now run with more than one driver or firmware.",
            f"{drifting} or 0 * count(model:hip_versions:count)",
        ),
    ]


def _losses() -> list[Panel]:
    return [
        listing(
            "Hours lost, by cause",
            "Each outage has one cause: its first fault.",
            _hours("rule:hip_outage:count", "rule"),
            {"rule": "Why", "Value": "GPU-hours"},
            names={"rule": REASONS},
            order=["-GPU-hours"],
            empty=NO_RULES,
        )
        .decimals(1)
        .span(8),
        listing(
            "Worst cards",
            "The hours that each card was out of service for a fault, on whichever node.",
            f"topk({MOST_ROWS}, {_hours('serial:hip_outage:count', 'serial')})",
            {"serial": "Card", "Value": "GPU-hours"},
            order=["-GPU-hours"],
            empty=NO_RULES,
        )
        .decimals(1)
        .span(8),
        counts(
            "GPUs out of service",
            "Stacked by cause.",
            {"{{rule}}": "sum by (rule) (rule:hip_outage:count)"},
            empty=NO_RULES,
        ).height(10),
    ]


def _use() -> list[Panel]:
    tables = {
        "Hours allocated": ("A GPU that owners share counts whole for each.", "allocated"),
        "Hours allocated and idle": ("Those in which the GPU was under 10% busy.", "idle"),
    }
    return [
        listing(
            title,
            description,
            f"topk({MOST_ROWS}, {_hours(f'owner:hip_gpus_{state}:count', ', '.join(OWNERS))})",
            {**OWNERS, "Value": "GPU-hours"},
            order=["-GPU-hours"],
            empty=NO_RULES,
        ).decimals(1)
        for title, (description, state) in tables.items()
    ]


def _drift() -> list[Panel]:
    return [
        listing(
            "Drivers and firmware",
            "What each model runs now. A model with several rows has drifted.",
            "sum by (model, driver_version, vbios_version) (model:hip_versions:count)",
            {"model": "Model", "driver_version": "Driver", "vbios_version": "Firmware", "Value": "GPUs"},
            empty=NO_RULES,
        ).span(16),
        graph(
            "GPUs by driver",
            "A rollout that has stopped part of the way leaves two lines.",
            "short",
            {"{{driver_version}}": 'sum by (driver_version) (model:hip_versions:count{driver_version!=""})'},
            empty=NO_RULES,
        )
        .decimals(0)
        .height(10),
    ]


def build() -> Dashboard:
    rows = {"Summary": _totals(), "Lost time": _losses(), "Use": _use(), "Drift": _drift()}
    return frame(WEEK_UID, rows, {}).time("now-7d", "now").refresh("1h")
