"""The table of rules, gathered from the `RuleEntry` objects in this package's modules.

Each module is a topic, and its docstring heads that topic in the manual. The settings take their names of
rules from here, and `make docs` writes the alerts, the runbook and the manual's tables.
"""

import importlib
import pkgutil

from hip_exporter.config.settings import Settings
from hip_exporter.health.rules.rule import RuleEntry

_MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
TOPICS = {
    module: entries
    for module in _MODULES
    if (entries := [entry for entry in vars(module).values() if isinstance(entry, RuleEntry)])
}
ALL_RULES = {entry.name: entry for entries in TOPICS.values() for entry in entries}
RULES = {name: entry for name, entry in ALL_RULES.items() if not entry.only_in_check}  # the daemon's


def withdrawing_rules(settings: Settings) -> tuple[str, ...]:
    """Give the rules of `withdraw.rules`. Unset, it means those that fail a GPU at this site."""
    if settings.withdraw.rules is not None:
        return settings.withdraw.rules
    verdicts = {name: entry.severity for name, entry in RULES.items()} | dict(settings.health.severity)
    return tuple(name for name, verdict in verdicts.items() if verdict == "failed")
