"""The dashboards' queries on made-up series, for what a fleet that lives a few minutes cannot show."""

import pytest

from rigs import dashboards, rule_tests
from rigs.alert_stories import finding, healthy, until
from rigs.rule_tests import GPU, of_gpu, of_node

pytestmark = pytest.mark.tools

MINUTE = 90


def check(folder, series, name, expected, **variables):
    """`expected` gives the (labels, value) pairs of each panel, by its title."""
    targets = {panel["title"]: panel["targets"][0] for panel in dashboards.panels(name)}
    queries = {dashboards.expression(targets[title], **variables): rows for title, rows in expected.items()}
    rule_tests.run(folder, "alerts.yml", rule_tests.case(healthy() | series, MINUTE, queries))


def probed(minutes_ago, passed=1, **where):
    finished = 60 * (MINUTE - minutes_ago)
    series = of_gpu("hip_check_last_run_timestamp_seconds", finished, check="integer", **where)
    return (
        series
        | of_gpu("hip_check_success", passed, check="fp32", **where)
        | of_gpu("hip_probe_runs_total", 1, **where)
    )


def stored(minutes_ago):
    return of_gpu("hip_gpu_last_proved_timestamp_seconds", 60 * (MINUTE - minutes_ago))


@pytest.mark.parametrize(
    ("series", "proved"),
    [
        (probed(59), 1),
        (probed(61), 0),
        (stored(59) | of_gpu("hip_probe_runs_total", 0), 1),  # after a restart
        (stored(61), 0),
        (stored(1) | probed(1, gpu_partition="0") | of_gpu("hip_probe_runs_total", 0, gpu_partition="1"), 0),
        ({}, 0),
        (probed(1, passed=0), 0),
        (probed(1) | of_gpu("hip_gpu_health_status", 1, state="failed"), 0),
        (probed(1, gpu_partition="0") | probed(2, gpu_partition="1"), 1),
        (probed(1, gpu_partition="0") | probed(61, gpu_partition="1"), 0),
        (probed(1, gpu_partition="0") | of_gpu("hip_probe_runs_total", 0, gpu_partition="1"), 0),
    ],
)
def test_a_gpu_is_proved_if_all_of_it_has_passed_lately(tmp_path, series, proved):
    check(tmp_path, series, "fleet", {"Proved, last hour": [({}, proved)]})


@pytest.mark.parametrize(
    ("withdrawn", "method", "labels"),
    [(1, "taint", {"withdrawn": "yes"}), (1, "node_condition", {"withdrawn": "reported"}), (0, "taint", {})],
)
def test_a_withdrawn_gpu_is_marked(tmp_path, withdrawn, method, labels):
    series = finding("hang") | of_gpu("hip_gpu_health_status", 1, state="failed")
    series |= of_gpu("hip_gpu_info", 1, serial="S1") | of_gpu("hip_gpu_withdrawn", withdrawn)
    series |= of_node("hip_exporter_withdrawal_up", 1, method=method)
    row = {"instance": "a", "gpu": GPU, "rule": "hang", "serial": "S1"} | labels
    check(tmp_path, series, "fleet", {"GPUs that need attention": [(row, 3)]})


@pytest.mark.parametrize(
    ("job_ends", "rows"), [(87, [({"instance": "a", "rule": "exporter_down"}, 1)]), (81, [])]
)
def test_a_node_that_went_silent_under_a_job_is_among_its_findings(tmp_path, job_ends, rows):
    series = of_gpu("hip_gpu_slurm_job_info", until(job_ends), job_id="7") | of_node("up", "1x87 0x9")
    check(tmp_path, series, "job", {"Findings while it ran": rows}, job="7")
