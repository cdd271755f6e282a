"""Holds every metric and label in the rules and dashboards to the catalogue.

A misspelt name is no error to Prometheus, only an empty result. So this works out which labels each part of
a query can have, and refuses any use of another.
"""

import re
from typing import get_args

import pytest

from hip_exporter.health.rules import RULES
from hip_exporter.metrics.catalogue import FAMILIES, label_names
from hip_exporter.model.health import Verdict
from hip_exporter.model.probe import QUICK_CHECKS, SkipReason
from hip_exporter.model.withdrawal import Hold
from rigs import dashboards, rule_tests

promql = pytest.importorskip("promql_parser", reason="it is in the dev extra")
pytestmark = pytest.mark.tools

TARGET = {"job", "instance", "cluster"}  # a site may add the last
SCRAPED = {family.name: TARGET | set(label_names(family)) for family in FAMILIES} | {
    "up": TARGET,
    "ALERTS": TARGET | {"alertname", "alertstate", "severity", "gpu", "drill"},
}
VALUES = {
    "rule": (*RULES, "exporter_down"),  # the cause of an outage may be that
    "state": (*get_args(Verdict), "pending", "up"),  # of a GPU, a bad page and a link
    "reason": (*get_args(SkipReason), *get_args(Hold)),
    "check": QUICK_CHECKS,
}


def among(used, available, where):
    assert set(used) <= set(available), f"{set(used) - set(available)} cannot be in {where}"
    return set(used)


def selector_labels(node, known):
    matchers = {matcher.name: matcher.value for matcher in node.matchers.matchers}
    pattern = node.name or matchers.pop("__name__")
    names = [name for name in known if re.fullmatch(pattern, name)] or [pattern]
    labels = set().union(*map(known.get, among(names, known, "a query")))
    for label in among(matchers, labels, node) & VALUES.keys():
        among(matchers[label].split("|"), VALUES[label], node)
    return labels


def aggregate_labels(node, known):
    inner = labels_of(node.expr, known)
    named = among(node.modifier.labels if node.modifier else [], inner, node)
    if str(node.op) in ("topk", "bottomk"):
        return inner
    if str(node.op) == "count_values":
        return named | {node.param.val}
    return inner - named if node.modifier and node.modifier.type == promql.AggModifierType.Without else named


def call_labels(node, known):
    inner = set().union(*(labels_of(argument, known) for argument in node.args))
    if node.func.name not in ("label_replace", "label_join"):
        return inner
    sources = node.args[3:] if node.func.name == "label_join" else node.args[3:4]
    among(filter(None, (source.val for source in sources)), inner, node)
    return inner | {node.args[1].val}


def binary_labels(node, known):
    left, right = labels_of(node.lhs, known), labels_of(node.rhs, known)
    if matching := node.modifier and node.modifier.matching:
        is_on = matching.type == promql.LabelModifierType.Include
        # To match on `drill` where one side lacks it is to leave drills out.
        among(set(matching.labels) - {"drill"}, left & right if is_on else left | right, node)
    if str(node.op) == "or" or not left:
        return left | right
    return left | among((node.modifier and node.modifier.group_labels) or [], right, node)


def labels_of(node, known):
    match node:
        case promql.VectorSelector():
            return selector_labels(node, known)
        case promql.MatrixSelector():
            return selector_labels(node.vector_selector, known)
        case promql.AggregateExpr():
            return aggregate_labels(node, known)
        case promql.Call():
            return call_labels(node, known)
        case promql.BinaryExpr():
            return binary_labels(node, known)
        case promql.NumberLiteral() | promql.StringLiteral():
            return set()
    return labels_of(node.expr, known)


def with_recorded(rule_file):
    known = dict(SCRAPED)
    for rule in rule_tests.rules(rule_file):
        if "record" in rule:
            known[rule["record"]] = TARGET | {"gpu", "rule"}  # for a rule that reads its own last result
            known[rule["record"]] = labels_of(promql.parse(rule["expr"]), known) | set(rule.get("labels", ()))
    return known


def test_alerts_and_their_summaries():
    known = with_recorded("alerts.yml")
    for rule in rule_tests.rules("alerts.yml"):
        if "alert" in rule:
            shown = re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])
            among(shown, labels_of(promql.parse(rule["expr"]), known), rule["alert"])


@pytest.mark.parametrize(
    ("rule_file", "metric", "filters"),
    [
        ("compat-dcgm.yml", "DCGM_FI_DEV_GPU_TEMP", {"instance", "gpu", "hostname"}),
        (
            "compat-amd.yml",
            "gpu_used_vram",
            {"hostname", "gpu_id", "gpu_uuid", "gpu_partition_id", "card_model"},
        ),
    ],
)
def test_the_vendors_names_have_the_labels_that_their_dashboards_filter_on(rule_file, metric, filters):
    among(filters, with_recorded(rule_file)[metric], metric)


@pytest.mark.parametrize("name", dashboards.NAMES)
def test_dashboard_queries_legends_and_variables(name):
    known = with_recorded("alerts.yml")
    for panel in dashboards.panels(name):
        for target in panel["targets"]:
            shown = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
            among(shown, labels_of(promql.parse(dashboards.expression(target)), known), panel["title"])
    for variable, (series, label) in dashboards.menus(name).items():
        among([label], labels_of(promql.parse(series), known), variable)


@pytest.mark.parametrize(
    "query",
    [
        "hip_gpu_powr_watts",
        '{__name__=~"hip_gpu_(job|pods)_info"}',
        'hip_gpu_up{model="x"}',
        'hip_gpu_health_finding{rule=~"hang|hung"}',
        "max by (gpu) (sum by (instance) (hip_gpu_up))",
        "hip_gpu_up unless on (gpu) up",
        "hip_gpu_up * on (gpu) group_left (driver_version) hip_gpu_info",
        'label_replace(hip_gpu_up, "a", "$1", "index", "(.*)")',
    ],
)
def test_a_wrong_name_is_caught(query):
    with pytest.raises(AssertionError, match="cannot be in"):
        labels_of(promql.parse(query), SCRAPED)
