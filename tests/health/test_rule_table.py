"""The settings and the manual name the rules of the table, and no others."""

import re

from hip_exporter.health.rules import RULES
from rigs.tools import REPOSITORY


def test_the_manual_gives_each_rule_with_its_severity():
    manual = (REPOSITORY / "docs/health.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (failed|degraded|unknown) \|", manual, re.MULTILINE)
    assert dict(rows) == {name: rule.severity for name, rule in RULES.items()}
