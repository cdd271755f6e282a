import re

import pytest

from hip_exporter.health.rules import RULES
from rigs import rule_tests, tools
from rigs.alert_stories import STORIES, default_grade, finding, healthy, until
from rigs.prometheus import promtool
from rigs.rule_tests import GPU, of_gpu, of_node

ALERTS = {rule["alert"]: rule for rule in rule_tests.rules("alerts.yml") if "alert" in rule}
FIRING = 'max by (alertname, severity, instance, gpu, drill) (ALERTS{alertstate="firing"})'


def graded(severity):
    return {name for name in ALERTS if default_grade(name) == severity}


def told(story):
    firing = [({"severity": default_grade(labels["alertname"])} | labels, 1) for labels in story.firing]
    return rule_tests.case(healthy() | story.series, story.minute, {FIRING: firing}) | {"name": story.name}


@pytest.mark.tools
@pytest.mark.parametrize("major", [2, 3])
@pytest.mark.parametrize("name", ALERTS)
def test_each_story_fires_its_alerts_at_their_grades_and_no_other(tmp_path, name, major):
    rule_tests.run(
        tmp_path, "alerts.yml", *(told(one) for about, one in STORIES if about == name), major=major
    )


@pytest.mark.tools
@pytest.mark.parametrize("major", [2, 3])
def test_promtool_accepts_the_example_and_every_rule_file(major):
    promtool("check", "config", rule_tests.RULES / "prometheus.yml", major=major)
    promtool("check", "rules", "--lint-fatal", *rule_tests.RULES.glob("compat-*.yml"), major=major)


def test_every_alert_has_a_story_that_fires_it_and_a_near_miss():
    seen = {(name, any(one["alertname"] == name for one in story.firing)) for name, story in STORIES}
    assert seen == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_rule_that_fails_or_degrades_a_gpu_has_an_alert():
    assert [name for name, rule in RULES.items() if rule.severity != "unknown" and not rule.alert] == []


def test_the_runbook_has_each_alert_under_its_grade():
    runbook = (tools.REPOSITORY / "docs/runbook.md").read_text()
    for section in re.split(r"^## ", runbook, flags=re.MULTILINE)[1:]:
        grade = section.split("\n")[0].lower()
        assert set(re.findall(r"^### (\w+)\n\n[^#\n]", section, re.MULTILINE)) == graded(grade), grade
    for name, rule in ALERTS.items():
        assert f"### {name}\n" in runbook
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


def test_every_alert_that_names_a_gpu_has_its_serial():
    for name, rule in ALERTS.items():
        assert ("serial" in rule["annotations"]) == ("$labels.gpu" in rule["annotations"]["summary"]), name


def card(serial, values=1, **where):
    return of_gpu("hip_gpu_info", values, serial=serial, **where)


SILENT = of_gpu("hip_gpu_up", "1x2 0x60")
SERIALS = [
    (card("S1") | card("S2", gpu="0000:15:00.0") | card("S3", instance="b") | SILENT, "S1"),
    (card("S1", until(2)) | SILENT, "S1"),
    (card("S1", until(2)) | of_gpu("hip_gpu_up", "1x2 stale _x6 0x60"), "S1"),  # across a restart
    (card("S1", until(2)) | card("S2", "_x3 1x60") | SILENT, "S2"),
    (card("S1", until(2)) | of_gpu("hip_gpu_up", "1x5 0x60"), ""),  # its replacement has none
]


@pytest.mark.tools
@pytest.mark.parametrize("major", [2, 3])
def test_a_missing_card_keeps_its_serial_and_never_has_anothers(tmp_path, major):
    def case(series, serial):
        link = "docs/runbook.md#hipgpumissing"
        summary = f"GPU {GPU} on a has left the bus, or has no driver."
        expected = {
            "exp_labels": {"job": "hip-exporter", "instance": "a", "gpu": GPU, "severity": "drain"},
            "exp_annotations": {"summary": summary, "runbook_url": link, "serial": serial},
        }
        return rule_tests.case(healthy() | finding("missing") | series, 40, {}) | {
            "alert_rule_test": [{"alertname": "HipGpuMissing", "eval_time": "40m", "exp_alerts": [expected]}]
        }

    rule_tests.run(tmp_path, "alerts.yml", *(case(*one) for one in SERIALS), major=major)


def annotated(name, series, minute, labels, annotations):
    annotations = annotations | {"runbook_url": f"docs/runbook.md#{name.lower()}"}
    expected = {"exp_labels": labels | {"severity": "ticket"}, "exp_annotations": annotations}
    return rule_tests.case(healthy() | series, minute, {}) | {
        "alert_rule_test": [{"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [expected]}]
    }


@pytest.mark.tools
@pytest.mark.parametrize("major", [2, 3])
def test_a_stall_names_the_gpus_that_differ_and_a_moved_card_its_old_node(tmp_path, major):
    series = {story.name: story.series for _, story in STORIES}
    stalls = {
        "one rank is idle": f"job 7 has stalled, with 7 GPUs waiting. These differ: n0 {GPU}; 1 in all.",
        "all wait": "job 7 has stalled, with 8 GPUs waiting. None that reports differs.",
    }
    moved = annotated(
        "HipGpuFailedElsewhere",
        series["a card that has moved"],
        72,
        {"instance": "a", "gpu": GPU, "serial": "S1"},
        {"summary": f"GPU {GPU} on a is a card that failed on b.", "serial": "S1"},
    )
    cases = [
        annotated("HipJobStalled", series[name], 18, {"workload": "job 7"}, {"summary": summary})
        for name, summary in stalls.items()
    ]
    rule_tests.run(tmp_path, "alerts.yml", moved, *cases, major=major)


@pytest.mark.tools
@pytest.mark.parametrize(
    ("changes", "fires"),
    [
        ({}, True),
        (card("S1", until(24)) | card("S2", "_x25 1x200"), False),  # the slot is older than its card
        (of_node("hip_exporter_probes_enabled", "0x24 1x200"), False),
        (of_node("hip_exporter_probes_enabled", "_x24 1x200"), False),  # upgraded within the week
    ],
)
def test_a_card_that_never_passed_has_a_week(tmp_path, changes, fires):
    """It takes one sample an hour, and only the alert's query, since a week of every rule takes minutes."""
    series = healthy() | card("S1") | of_node("hip_exporter_probes_enabled", 1) | changes
    query = f"count({ALERTS['HipGpuNotProved']['expr']})"
    cases = [
        rule_tests.case(series, 60 * hours, {query: [({}, 1)] * firing}) | {"interval": "1h"}
        for hours, firing in ((167, False), (169, fires))
    ]
    (tmp_path / "none.yml").write_text("groups: []")
    rule_tests.run(tmp_path, tmp_path / "none.yml", *cases)
