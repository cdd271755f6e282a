"""The manual's tables of rules, from their entries."""

from hip_exporter.health.rules import TOPICS
from hip_exporter.health.rules.rule import RuleEntry

_INTRODUCTION = """\
# Rules

<!-- Made by `make docs` from hip_exporter/health/rules/. -->

Each rule is here with its default verdict. [Health](health.md) says how findings begin and end, and
[Settings](settings.md) gives the default of each setting that is named.
"""


def _row(rule: RuleEntry) -> str:
    alert = f"[{rule.alert.name}](runbook.md#{rule.alert.name.lower()})" if rule.alert else ""
    ends = rule.ends[0].upper() + rule.ends[1:]
    return f"| `{rule.name}` | {rule.severity} | {rule.starts} | {ends}. | {alert} |"


def files() -> dict[str, str]:
    lines = [_INTRODUCTION]
    for topic, rules in sorted(TOPICS.items(), key=lambda item: item[1][0].only_in_check):
        heading = (topic.__doc__ or "").partition("\n")[0].removesuffix(".")
        lines += [f"## {heading}\n", "| Rule | Verdict | Starts when | Ends | Alert |\n|---|---|---|---|---|"]
        lines += [*map(_row, rules), ""]
    return {"docs/rules.md": "\n".join(lines)}
