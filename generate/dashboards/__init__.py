"""The dashboards' JSON, from Grafana's SDK, which needs Python 3.11."""

import json

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from generate.dashboards import fleet, job, node, week


def render(board: Dashboard) -> str:
    document = json.loads(JSONEncoder().encode(board.build()))
    # The SDK sets no panel ids, and gives tables and variables keys that Grafana's schema does not know.
    panels = [panel for top in document["panels"] for panel in (top, *top.get("panels", ()))]
    for number, panel in enumerate(panels, 1):
        panel["id"] = number
        panel.get("options", {}).pop("footer", None)
    for variable in document["templating"]["list"]:
        for key in ("auto", "auto_min", "auto_count"):
            variable.pop(key, None)
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def files() -> dict[str, str]:
    boards = {"fleet": fleet.build(), "node": node.build(), "job": job.build(), "week": week.build()}
    return {f"deploy/grafana/dashboards/{name}.json": render(board) for name, board in boards.items()}
