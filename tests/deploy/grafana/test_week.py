"""The week's recording rules, through the dashboard that reads them, on two hours of made-up series."""

import pytest

from rigs import dashboards, rule_tests
from rigs.alert_stories import finding, healthy, merged
from rigs.rule_tests import of_gpu, of_node

pytestmark = pytest.mark.tools

MINUTE = 180


def during(start, end, value=1):
    return f"_x{start} {value}+0x{end - start - 1} stale"


def except_during(start, end):
    return f"1x{start - 1} stale _x{end - start - 1} 1x{MINUTE}"


def check(folder, series, expected):
    """Two nodes have one GPU each. Prometheus 3 leaves a range's first instant out, so it has 120 minutes."""
    targets = {panel["title"]: panel["targets"][0] for panel in dashboards.panels("week")}
    queries = {
        f"round({dashboards.expression(targets[title], __range='2h')}, 0.25)": rows
        for title, rows in expected.items()
    }
    fleet = healthy() | healthy("b") | of_gpu("hip_gpu_info", 1, serial="S1", model="H100")
    rule_tests.run(folder, "alerts.yml", rule_tests.case(fleet | series, MINUTE, queries), major=3)


def away(start, end):
    silent = {name: except_during(start, end) for name in healthy()}
    return silent | of_node("up", f"1x{start - 1} 0x{end - start - 1} 1x{MINUTE}")


@pytest.mark.parametrize(
    ("series", "hours"),
    [
        ({}, {}),
        (finding("narrow_link") | finding("hang", drill="true"), {}),
        (finding("hang", during(90, 120)) | finding("driver_fault", during(95, 150)), {"hang": 1}),
        (finding("hang", during(90, 120)) | finding("awaiting_proof", during(120, 150)), {"hang": 1}),
        (finding("hang", during(70, 100)) | finding("crash", during(120, 150)), {"hang": 0.5, "crash": 0.5}),
        (finding("hang", during(90, 105)) | away(105, 150), {"hang": 1}),
        (away(90, 150), {"exporter_down": 1}),
        (away(90, 120) | finding("missing", during(120, 150)), {"exporter_down": 0.5, "missing": 0.5}),
    ],
)
def test_each_outage_has_one_cause(tmp_path, series, hours):
    lost, by_the_card = sum(hours.values()), sum(hours.values()) - hours.get("exporter_down", 0)
    expected = {
        "Hours lost, by cause": [({"rule": rule}, value) for rule, value in hours.items()],
        "GPU-hours": [({}, 4)],
        "GPU-hours lost": [({}, lost)],
        "Availability": [({}, 1 - lost / 4)],
        "Worst cards": [({"serial": "S1"}, by_the_card)] if by_the_card else [],
    }
    check(tmp_path, series, expected)


def test_hours_go_to_the_namespace_or_the_account(tmp_path):
    containers = (
        of_gpu("hip_gpu_pod_info", during(70, 130), namespace="team", pod="p", container=name)
        for name in "xy"
    )
    series = merged(containers) | of_gpu("hip_gpu_busy_ratio", "1x99 0x99")
    series |= of_gpu("hip_gpu_slurm_job_info", during(70, 100), instance="b", job_id="1", account="physics")
    series |= of_gpu("hip_gpu_slurm_job_info", during(100, 130), instance="b", job_id="2")
    team = {"namespace": "team"}
    expected = {
        "Hours allocated": [(team, 1), ({"account": "physics"}, 0.5), ({"account": "unknown"}, 0.5)],
        "Hours allocated and idle": [(team, 0.5)],
        "Allocated and idle": [({}, 0.25)],
    }
    check(tmp_path, series, expected)


@pytest.mark.parametrize(("other", "drifting"), [("550", 0), ("570", 1)])
def test_a_model_with_two_drivers_has_drifted(tmp_path, other, drifting):
    series = of_gpu("hip_gpu_info", 1, instance="b", model="H100")
    series |= of_gpu("hip_gpu_version_info", 1, driver_version="550")
    series |= of_gpu("hip_gpu_version_info", 1, instance="b", driver_version=other)
    check(tmp_path, series, {"Models that drift": [({}, drifting)]})
