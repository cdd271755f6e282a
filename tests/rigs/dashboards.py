"""The shipped dashboards, their queries as Grafana would send them, and Grafana's own libraries."""

import json
import os
import re
import string
import subprocess

from rigs import tools

FOLDER = tools.REPOSITORY / "deploy/grafana"
NAMES = ("fleet", "node", "job", "week")


def load(name):
    return json.loads((FOLDER / f"dashboards/{name}.json").read_text())


def panels_and_rows(name):
    """A closed row holds its panels, which are listed after it here."""
    return [panel for top in load(name)["panels"] for panel in (top, *top.get("panels", ()))]


def panels(name):
    return [panel for panel in panels_and_rows(name) if panel["type"] != "row"]


_DEFAULTS = {"node": "a", "gpu": ".*", "nodes": ".*", "job": "", "namespace": "team", "pod": ".*"}
_BUILT_IN = {"__rate_interval": "2m", "__range": "10m", "__range_s": "600"}


def expression(target, **variables):
    return string.Template(target["expr"]).safe_substitute(_DEFAULTS | _BUILT_IN | variables)


def menus(name, **variables):
    """The (series, label) that fills each variable's menu, by the variable's name."""
    queries = {
        one["name"]: one["query"] for one in load(name)["templating"]["list"] if one["type"] == "query"
    }
    return {
        variable: re.fullmatch(
            r"label_values\((.+), (\w+)\)", expression({"expr": query}, **variables)
        ).groups()
        for variable, query in queries.items()
    }


def run_grafana_code(script, question):
    """Put JSON through a script of rigs/grafana."""
    environment = {**os.environ, "NODE_PATH": str(tools.require_path("grafana/node_modules"))}
    command = [tools.require_program("node"), tools.REPOSITORY / "tests/rigs/grafana" / script]
    done = subprocess.run(
        command, input=json.dumps(question), env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])  # the libraries print a banner first
