"""Makes the files that follow from the tables of rules, settings and metrics. `make docs` runs it.

Each maker is a module whose `files()` gives the text of its files by their path.
"""

import importlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAKERS = ("metrics", "settings", "chart_schema", "rules", "alerts", "vendor_names", "dashboards")


def stale_files(maker: str) -> dict[Path, str]:
    """Give the right text of each of a maker's files that is missing or out of date."""
    made = {ROOT / path: text for path, text in importlib.import_module(f"generate.{maker}").files().items()}
    return {path: text for path, text in made.items() if not path.exists() or path.read_text() != text}
