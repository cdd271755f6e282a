import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from rigs import dashboards, tools
from rigs.daemon import COMMAND
from rigs.dashboards import FOLDER, NAMES
from rigs.prometheus import promtool


@pytest.mark.tools
def test_grafanas_schema_and_units_accept_the_dashboards_and_refuse_misspellings():
    text = json.dumps(dashboards.load("node"))
    mistakes = {
        '"refresh"': '"refrash"',
        '"watt"': '"watts"',
        '"mergeValues"': '"merge"',
        '"minWidth"': '"least"',
    }
    spoiled = [json.loads(text.replace(right, wrong)) for right, wrong in mistakes.items()]
    answers = dashboards.run_grafana_code("validate.cjs", [*map(dashboards.load, NAMES), *spoiled])
    accepted, refused = answers[: len(NAMES)], answers[len(NAMES) :]
    assert accepted == [[]] * len(NAMES)
    for wrong, complaints in zip(mistakes.values(), refused, strict=True):
        assert wrong.strip('"') in " ".join(complaints)


@pytest.mark.parametrize("name", NAMES)
def test_each_panel_is_described_and_uses_the_chosen_data_source(name):
    for panel in dashboards.panels(name):
        assert panel["description"].endswith("."), panel["title"]
        assert {part["datasource"]["uid"] for part in (panel, *panel["targets"])} == {"${datasource}"}


@pytest.mark.parametrize("name", NAMES)
def test_panels_fill_the_grid_and_do_not_overlap(name):
    cells = [
        cell
        for place in (panel["gridPos"] for panel in dashboards.panels_and_rows(name))
        for cell in itertools.product(
            range(place["y"], place["y"] + place["h"]), range(place["x"], place["x"] + place["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))


@pytest.mark.parametrize("name", NAMES)
def test_links_lead_to_the_other_dashboards_and_their_variables(name):
    boards = {board["uid"]: board for board in map(dashboards.load, NAMES)}
    board = dashboards.load(name)
    others = {f"/d/{uid}" for uid in boards if uid != board["uid"]}
    assert {link["url"].split("?")[0] for link in board["links"]} == others
    for uid, query in re.findall(r'"/d/([\w-]+)\?([^"]*)"', json.dumps(board)):
        variables = {one["name"] for one in boards[uid]["templating"]["list"]}
        assert set(re.findall(r"var-(\w+)=", query)) <= variables


@pytest.mark.tools
def test_the_compose_file_is_valid_and_its_parts_meet(tmp_path):
    command = [
        tools.require_program("docker-compose"),
        "-f",
        FOLDER / "compose.yml",
        "config",
        "--format=json",
    ]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["services"]
    mounts = {
        volume["target"]: Path(volume["source"])
        for service in services.values()
        for volume in service["volumes"]
        if volume["type"] == "bind"
    }
    assert all(source.exists() for source in mounts.values())
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}

    build = services["exporter"]["build"]
    assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
    subprocess.run([*COMMAND, *services["exporter"]["command"], "--config.check"], check=True)

    for name in ("prometheus.yml", "alerts.yml"):
        shutil.copy(mounts[f"/etc/prometheus/{name}"], tmp_path / name)
    promtool("check", "config", tmp_path / "prometheus.yml")
    scraping = yaml.safe_load((tmp_path / "prometheus.yml").read_text())
    addresses = {name: f"{name}:{service['ports'][0]['target']}" for name, service in services.items()}
    assert scraping["scrape_configs"][0]["static_configs"] == [{"targets": [addresses["exporter"]]}]

    def provisioned(kind):
        (path,) = mounts[f"/etc/grafana/provisioning/{kind}"].iterdir()
        return yaml.safe_load(path.read_text())

    (source,) = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://{addresses['prometheus']}"
    assert source["jsonData"]["timeInterval"] == scraping["global"]["scrape_interval"]
    assert mounts[provisioned("dashboards")["providers"][0]["options"]["path"]] == FOLDER / "dashboards"
