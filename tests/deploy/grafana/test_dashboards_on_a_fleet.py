"""Every query and rule, on a real Prometheus that scrapes real daemons."""

import re
import time

import pytest

from rigs import dashboards, rule_tests, tools
from rigs.faulty_fleet import faulty_fleet
from rigs.vendor_exporters import DASHBOARDS

pytestmark = [pytest.mark.tools, pytest.mark.rocm, pytest.mark.timeout(600)]

NODES = ("probed", "amd", "nvidia")
JOB, PODS = {"job": "77", "namespace": "research"}, {"namespace": "research"}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with faulty_fleet(tmp_path_factory.mktemp("fleet")) as server:
        yield server


def labels_returned(prometheus, target, **variables):
    """Ask as Grafana does: for now, or over a range."""
    query = dashboards.expression(target, **variables)
    if target["instant"]:
        return [labels for labels, _ in prometheus.query(query)]
    now = time.time()
    answer = prometheus.api("query_range", query=query, start=now - 600, end=now, step=2)
    return [series["metric"] for series in answer["result"]]


def targets(name):
    return [(panel["title"], target) for panel in dashboards.panels(name) for target in panel["targets"]]


def tables(prometheus, name, *titles, **variables):
    """The cells of some tables, as Grafana's own code makes them."""
    panels = {panel["title"]: panel for panel in dashboards.panels(name)}
    asked = [
        {"panel": panel, "rows": prometheus.query(dashboards.expression(panel["targets"][0], **variables))}
        for panel in map(panels.get, titles)
    ]
    return dashboards.run_grafana_code("table.cjs", asked)


def texts(table, *headings):
    return {tuple(row[heading]["text"] for heading in headings) for row in table}


def number(prometheus, name, title, **variables):
    """The (labels, value) of a panel with one value, or None if it shows its reason for having none."""
    (target,) = (target for named, target in targets(name) if named == title)
    return next(iter(prometheus.query(dashboards.expression(target, **variables))), None)


def test_every_query_of_every_dashboard_returns_data(prometheus):
    def targets(name):
        """The graphs of errors leave zeros out, and this fleet does not have every kind of error."""
        return [
            (panel["title"], target | {"expr": target["expr"].replace(" > 0", " >= 0")})
            for panel in dashboards.panels(name)
            for target in panel["targets"]
        ]

    empty = [title for title, target in targets("fleet") if not labels_returned(prometheus, target)]
    for title, target in targets("node"):
        answers = [labels_returned(prometheus, target, node=node) for node in NODES]
        empty += [] if any(answers) else [title]
    for title, target in targets("job"):
        answers = [labels_returned(prometheus, target, **choice) for choice in (JOB, PODS)]
        empty += [] if any(answers) else [title]
    assert empty == ["VRAM bandwidth"]  # these GPUs have too little free VRAM to measure it


def test_variables_list_every_node_and_its_gpus(prometheus):
    def menus(name, **variables):
        return {
            variable: {labels[label] for labels, _ in prometheus.query(series)}
            for variable, (series, label) in dashboards.menus(name, **variables).items()
        }

    nodes = {*NODES, "down"}
    assert menus("fleet") == {"nodes": nodes}
    assert menus("node", node="nvidia") == {"node": nodes, "gpu": {"0000:c1:00.0", "0000:c2:00.0"}}
    assert menus("job", **PODS) == {"namespace": {"research"}, "pod": {"trainer-7"}, "nodes": {"nvidia"}}
    assert menus("job", **JOB)["nodes"] == {"amd"}


def test_the_variables_narrow_every_query(prometheus):
    for title, target in targets("fleet"):
        named = {labels.get("instance") for labels in labels_returned(prometheus, target, nodes="amd")}
        assert named <= {"amd", None}, title
    for title, target in targets("node"):
        rows = labels_returned(prometheus, target, node="amd", gpu="0000:55:00.0")
        assert {labels.get("gpu") for labels in rows} <= {"0000:55:00.0", None}, title


def test_no_fleet_panel_grows_with_the_fleet(prometheus):
    for title, target in targets("fleet"):
        if any({"instance", "gpu"} & set(labels) for labels in labels_returned(prometheus, target)):
            # Over a range, even topk can give a series for each GPU.
            assert target["instant"], title
            assert re.match(r"max by \([\w, ]+\) \(+(topk|bottomk)\(\d+,", target["expr"]), title


def test_the_fleet_dashboard_opens_on_which_gpus_need_attention_and_why(prometheus):
    first = next(panel["title"] for panel in dashboards.panels("fleet") if panel["type"] != "stat")
    gpus, nodes = tables(prometheus, "fleet", first, "Nodes that need attention")
    assert list(gpus[0]) == ["Verdict", "Node", "GPU", "Why", "Model", "Serial"]
    assert texts(gpus, "Verdict", "Node", "GPU", "Why") == {
        ("failed", "probed", "0000:55:00.0", "Wrong answer, repeated"),
        ("failed", "amd", "0000:05:00.0", "Uncorrectable error"),
        ("failed", "amd", "0000:15:00.0", "Gone from the bus"),
        ("degraded", "amd", "0000:25:00.0", "PCIe link narrow or slow"),
        ("degraded", "amd", "0000:35:00.0", "VRAM with no owner"),
        ("degraded", "amd", "0000:45:00.0", "Overheated"),
        ("unknown", "down", "-", "Exporter does not answer"),
    }
    for row in gpus:
        assert row["GPU"]["link"].endswith(f"&var-node={row['Node']['text']}&var-gpu={row['GPU']['text']}")
    assert texts(nodes, "Node", "Why") == {
        ("amd", "Fewer GPUs than expected"),
        ("down", "Exporter does not answer"),
    }


@pytest.mark.parametrize(
    ("name", "title", "choice", "why"),
    [
        ("fleet", "GPUs that need attention", {"nodes": "down"}, "Exporter does not answer"),
        ("fleet", "GPUs that need attention", {"nodes": "misspelt"}, "No exporter is scraped"),
        ("node", "Findings", {"node": "down"}, "Exporter does not answer"),
        ("node", "Findings", {"node": "misspelt"}, "No exporter is scraped"),
        ("job", "Findings while it ran", {"job": "1", "namespace": "none"}, "No such job in this range"),
    ],
)
def test_silence_never_reads_as_no_findings(prometheus, name, title, choice, why):
    ((row,),) = tables(prometheus, name, title, **choice)
    assert row["Why"] == {"text": why, "colour": "red"}


def test_a_gpu_that_was_never_probed_is_not_counted_with_those_that_passed(prometheus):
    titles = "Failed", "Degraded", "Unknown", "OK, probed", "OK, not probed", "Exporters down"
    assert [number(prometheus, "fleet", title)[1] for title in titles] == [3, 3, 0, 5, 6, 1]
    for title in ("Proved, last hour", "Proved, last day"):
        assert number(prometheus, "fleet", title)[1] == pytest.approx(5 / 17)
        assert number(prometheus, "fleet", title, nodes="amd")[1] == 0
    for title in (*titles[:-1], "Proved, last hour"):
        assert number(prometheus, "fleet", title, nodes="down") is None
    (ages,) = tables(prometheus, "fleet", "Longest since a probe", nodes="probed")
    assert [row["GPU"]["text"] for row in ages if row["Age"]["text"] == "never"] == ["0000:65:00.0"]


def test_what_is_wrong_has_a_colour_and_a_page_sorts_first(prometheus):
    alerts, margins = tables(prometheus, "fleet", "Alerts firing", "Nearest to overheating")
    grades = {row["Alert"]["text"]: row["Grade"] for row in alerts}
    assert grades["HipGpuWrongAnswer"] == {"text": "page", "colour": "red"}
    assert grades["HipGpuUncorrectableError"] == {"text": "drain", "colour": "orange"}
    (target,) = (target for title, target in targets("fleet") if title == "Alerts firing")
    first = min(labels_returned(prometheus, target), key=lambda labels: labels["severity"])
    assert first["alertname"] == "HipGpuWrongAnswer"
    assert [row["Margin"] for row in margins if "colour" in row["Margin"]] == [
        {"text": "-4 °C", "colour": "red"}
    ]
    on_the_bus = [number(prometheus, "node", "On the bus", node=node) for node in ("amd", "nvidia", "down")]
    shown = [(labels["text"], lacking) for labels, lacking in on_the_bus]
    assert shown == [("7 of 8", 1), ("2 of 2", 0), ("unknown", 0)]


def test_the_error_that_failed_a_gpu_is_alone_in_its_graph(prometheus):
    (target,) = (target for title, target in targets("node") if title == "Uncorrected ECC errors")
    assert labels_returned(prometheus, target, node="amd") == [{"gpu": "0000:05:00.0", "index": "0"}]


def test_the_node_dashboard_names_the_failed_check_and_unit(prometheus):
    checks, units = tables(
        prometheus, "node", "Last result", "Blamed units", node="probed", gpu="0000:55:00.0"
    )
    assert {check for check, result in texts(checks, "Check", "Result") if result != "passed"} == {"fp32"}
    assert texts(units, "Unit") == {("se4/sh0/cu0",)}


@pytest.mark.parametrize(
    ("choice", "figures"),
    [
        (JOB, {"GPUs": [2], "Nodes": [1], "Busy": [1], "Tensor": [], "Peak VRAM": [4 << 30]}),
        (PODS, {"GPUs": [1], "Nodes": [1], "Busy": [0.95], "Tensor": [0.6], "Peak VRAM": [10 << 30]}),
    ],
)
def test_the_job_dashboard_counts_only_the_chosen_job(prometheus, choice, figures):
    queries = {title: dashboards.expression(target, **choice) for title, target in targets("job")[:6]}
    found = {title: [round(value, 6) for _, value in prometheus.query(queries[title])] for title in figures}
    assert found == figures


def test_a_jobs_energy_is_its_power_over_the_time_that_it_ran(prometheus):
    (target,) = (target for title, target in targets("job") if title == "Energy")
    ((_, kilowatt_hours),) = prometheus.query(dashboards.expression(target, **JOB))
    ((_, scrapes),) = prometheus.query('max(count_over_time(hip_gpu_slurm_job_info{job_id="77"}[10m]))')
    two_gpus = 2 * 140
    assert kilowatt_hours * 3.6e6 == pytest.approx(two_gpus * 2 * scrapes, abs=two_gpus * 10)


def test_the_job_dashboard_names_its_findings_and_its_slowest_gpu(prometheus):
    findings, slowest = tables(prometheus, "job", "Findings while it ran", "Slowest GPUs", **JOB)
    assert texts(findings, "GPU", "Why") == {
        ("0000:05:00.0", "Uncorrectable error"),
        ("0000:05:00.0", "Xid or driver event"),
        ("0000:45:00.0", "Overheated"),
    }
    assert texts(slowest, "GPU", "Of median") == {("0000:45:00.0", "75%"), ("0000:05:00.0", "125%")}


def test_a_bad_gpu_leads_to_the_jobs_that_ran_on_it(prometheus):
    ((job,),) = tables(prometheus, "node", "Who ran here", node="amd", gpu="0000:05:00.0")
    assert job["Job"]["link"].endswith("&var-job=77")
    assert job["Last seen"]["text"].startswith(time.strftime("%Y-"))
    ((pod,),) = tables(prometheus, "node", "Who ran here", node="nvidia")
    assert pod["Pod"]["link"].endswith("&var-job=&var-namespace=research&var-pod=trainer-7")


def test_every_rule_evaluates_and_every_summary_expands(prometheus):
    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule.get("lastError") for rule in rules if rule["health"] != "ok"} == {}
    alerts = [alert for rule in rules for alert in rule.get("alerts", ())]
    assert {"HipGpuMissing", "HipProbeCannotRun", "HipExporterDown"} <= {
        one["labels"]["alertname"] for one in alerts
    }
    for alert in alerts:
        assert alert["labels"]["instance"] in alert["annotations"]["summary"]


def test_the_alert_of_a_missing_card_has_the_serial_that_it_had(prometheus):
    (alert,) = (
        one for one in prometheus.api("alerts")["alerts"] if one["labels"]["alertname"] == "HipGpuMissing"
    )
    seen = prometheus.query(
        'last_over_time(hip_gpu_info{instance="amd", gpu="0000:15:00.0", serial!=""}[1h])'
    )
    assert {labels["serial"] for labels, _ in seen} == {alert["annotations"]["serial"]}


@pytest.mark.parametrize(
    ("rule_file", "not_on_these_cards"),
    [
        ("compat-dcgm.yml", "DCGM_FI_DEV_RETIRED_PENDING"),
        ("compat-amd.yml", "gpu_hbm_temperature|gpu_ecc_.*_(?!umc$|total$)[a-z0-9]+"),
    ],
)
def test_every_vendor_name_is_recorded(prometheus, rule_file, not_on_these_cards):
    empty = {rule["record"] for rule in rule_tests.rules(rule_file) if not prometheus.query(rule["record"])}
    assert {name for name in empty if not re.fullmatch(not_on_these_cards, name)} == set()


@pytest.mark.parametrize("prefix", ["", "amd_"])
def test_the_vendors_dashboards_have_as_many_panels_with_data_as_the_docs_say(prometheus, prefix):
    def has_data(panel):
        names, _, of_a_job = panel.partition("@")
        if names.startswith("DCGM"):
            return prometheus.query(f'{names}{{instance="nvidia", gpu="0"}}')
        labels = (
            'hostname="amd"' if names == "gpu_nodes_total" else 'card_model="102-G30211-00", gpu_uuid!=""'
        )
        labels += ', job_id="77"' if of_a_job else ""
        return all(prometheus.query(f"{prefix}{name}{{{labels}}}") for name in names.split("+"))

    page = (tools.REPOSITORY / "docs/vendor-names.md").read_text()
    for title, panels in DASHBOARDS.items():
        assert f"| {title} | {sum(bool(has_data(panel)) for panel in panels)} | {len(panels)} |" in page
