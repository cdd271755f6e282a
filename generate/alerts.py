"""The alerts and their runbook, from the rules' entries and from the table in alerts.yml beside this file."""

import inspect
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from generate import ROOT
from hip_exporter.health.rules import RULES
from hip_exporter.health.rules.rule import Alert, RuleEntry

Entry = dict[str, Any]  # a recording rule or an alert, as the table has it

_HEAD = """\
# Alerts for hip-exporter, graded by the label `severity`: page, drain or ticket.
# A finding's alert drains if the finding fails its GPU, and is a ticket if not. A wrong answer pages.
# They expect job="hip-exporter", and an `instance` that names one node.
# A drill's alert has its real grade and drill="true". Whatever drains nodes must match drill="".
# To make each `runbook_url` a link, put your address for the runbook in place of what precedes its #.
# Made by `make docs` from generate/alerts.yml, which gives the reasons, and hip_exporter/health/rules/.
"""
_SERIAL = (
    '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}'
    '{{ . | first | label "serial" }}{{ end }}'
)
_RUNBOOK = """\
# Runbook

<!-- Made by `make docs` from generate/alerts.yml and hip_exporter/health/rules/. -->

This page has an entry for each alert in [alerts.yml](../deploy/prometheus/alerts.yml), under its default
grade. A rule that `health.severity` sets to `failed` drains, and one that it sets to `degraded` is a ticket.

The label `instance` names the node. The label `gpu` is the card's PCI address: use it wherever a command says
`ADDRESS`. The annotation `serial` is the card's serial number.

**If the alert has `drill="true"`, nothing is wrong.** Someone is testing the alerts. The drill ends by
itself, or on `hip-exporter drill ADDRESS stop`.

Otherwise, log in to the node. These commands serve for every alert, and may need `sudo`:

| To | Run |
|---|---|
| See what is wrong, and what will end it | `hip-exporter status`, or open `http://NODE:10942/` |
| Save the evidence, before you reset or replace anything | `hip-exporter report ADDRESS > report.txt` |
| Make the exporter let go of the GPUs, before a reset or a repair | `hip-exporter pause --for 1h` |
| Prove the GPU after a repair | `hip-exporter retest ADDRESS` |
| End a finding that needs a person | `hip-exporter clear ADDRESS` |

A pause stops the GPUs' tickets. A GPU that has failed keeps its alert until its [finding](rules.md) ends. For
the whole way from a fault to a returned card, see [A GPU has failed](failed-gpu.md).
"""


def _selector(rules: Sequence[RuleEntry]) -> str:
    return f'rule{"=~" if rules[1:] else "="}"{"|".join(rule.name for rule in rules)}"'


def _of_rules(alert: Alert) -> Entry:
    rules = [rule for rule in RULES.values() if rule.alert == alert]
    fails = any(rule.severity == "failed" for rule in rules)
    endings = "\n\n".join(textwrap.fill(f"The finding `{one.name}` ends {one.ends}.", 110) for one in rules)
    return {
        "alert": alert.name,
        "expr": inspect.cleandoc(alert.expr).replace(
            "FINDINGS", f"gpu:hip_finding:active{{{_selector(rules)}}}"
        ),
        **({"for": f"{alert.wait_minutes}m"} if alert.wait_minutes else {}),
        "severity": "page" if alert.pages else "drain" if fails else "ticket",
        "follows_finding": True,
        "summary": "{{ if $labels.drill }}DRILL: {{ end }}" + alert.summary,
        "runbook": f"{inspect.cleandoc(alert.runbook).strip()}\n\n{endings}",
    }


def _groups() -> list[Entry]:
    paging = _selector([rule for rule in RULES.values() if rule.alert and rule.alert.pages])
    table = (ROOT / "generate/alerts.yml").read_text().replace("PAGING_RULES", paging)
    groups: list[Entry] = yaml.safe_load(table)["groups"]
    # A group runs in order. The rules' alerts follow what they read, and precede the alerts that count them.
    first = groups[0]["rules"]
    place = next(index for index, entry in enumerate(first) if "alert" in entry)
    first[place:place] = map(_of_rules, dict.fromkeys(rule.alert for rule in RULES.values() if rule.alert))
    return groups


def _for_prometheus(entry: Entry) -> Entry:
    rule: Entry = {key: entry[key] for key in ("record", "alert", "expr", "for", "labels") if key in entry}
    rule["expr"] = rule["expr"].strip()
    if "alert" in entry:
        summary = entry["summary"].replace("{gpu}", "GPU {{ $labels.gpu }} on {{ $labels.instance }}")
        severity = "{{ $labels.severity }}" if "follows_finding" in entry else entry["severity"]
        rule["labels"] = {"severity": severity}
        rule["annotations"] = {
            "summary": summary,
            "runbook_url": f"docs/runbook.md#{entry['alert'].lower()}",
            **({"serial": _SERIAL} if "{gpu}" in entry["summary"] else {}),
            **entry.get("annotations", {}),
        }
    return rule


class _Dumper(yaml.SafeDumper):
    """Keeps the lines of a long query as they were written."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _rule_file(groups: Sequence[Entry]) -> Iterator[str]:
    yield f"{_HEAD}groups:\n"
    for group in groups:
        yield f"  - name: {group['name']}\n"
        yield f"    interval: {group['interval']}\n    rules:\n" if "interval" in group else "    rules:\n"
        for entry in group["rules"]:
            text = yaml.dump([_for_prometheus(entry)], Dumper=_Dumper, sort_keys=False, width=1000)
            yield textwrap.indent(text, " " * 6) + "\n"


def _runbook(groups: Sequence[Entry]) -> Iterator[str]:
    alerts = {entry["alert"]: entry for group in groups for entry in group["rules"] if "alert" in entry}
    yield _RUNBOOK
    for grade in ("page", "drain", "ticket"):
        yield f"## {grade.title()}\n"
        for name, entry in sorted(alerts.items()):
            if entry["severity"] == grade:
                yield f"### {name}\n\n{entry['runbook'].strip()}\n"


def files() -> dict[str, str]:
    groups = _groups()
    return {
        "deploy/prometheus/alerts.yml": "".join(_rule_file(groups)).rstrip() + "\n",
        "docs/runbook.md": "\n".join(_runbook(groups)),
    }
