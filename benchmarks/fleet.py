"""What a real Prometheus spends on a simulated fleet: `python benchmarks/fleet.py [--gpus N]`.

It takes about four minutes, on loopback. 10,000 GPUs need 4 GiB of memory.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from simulated_fleet import GPUS_A_NODE, SCRAPE_SECONDS, real_node, serving, write_history
from tabulate import tabulate

from rigs import dashboards, rule_tests
from rigs.daemon import eventually
from rigs.prometheus import Prometheus, promtool, scraping

MOST_GPUS = 10_000
RULES_SECONDS = 120  # every rule group runs at least once in this time
HISTORY_GPUS = 400
RANGE_SECONDS = 3 * 3600  # the fleet dashboard's
BLOCK_SECONDS = 2 * 3600
TARGETS = [target for panel in dashboards.panels("fleet") for target in panel["targets"]]
WITH_HISTORY = [target for target in TARGETS if not target["instant"] or "[" in target["expr"]]


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_gib(server):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 2**20
    )


def own_metric(server, name):
    return sum(
        map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", server.get("/metrics")[1].decode(), re.M))
    )


def query_cost(server, requests, rounds=3):
    """The CPU seconds of one round of (path, form) requests, and the most series in an answer."""
    costs = []
    for _ in range(rounds):
        before = cpu_seconds(server)
        most = max(len(server.api(path, **form)["result"]) for path, form in requests)
        costs.append(cpu_seconds(server) - before)
    return min(costs), most


def dashboard_requests(targets, end):
    span = {"start": end - RANGE_SECONDS, "end": end, "step": 60}
    return [
        ("query", {"query": query, "time": end})
        if target["instant"]
        else ("query_range", {"query": query, **span})
        for target in targets
        for query in [dashboards.expression(target)]
    ]


def live(folder, node, gpus, major):
    """Scrape the whole fleet at the real pace, with the shipped alerts."""
    nodes = gpus // GPUS_A_NODE
    with serving(node) as (address, stop):
        targets = [
            {"targets": [address], "labels": {"instance": f"node{n}", "__param_n": str(n)}}
            for n in range(nodes)
        ]
        config = scraping(
            interval=f"{SCRAPE_SECONDS}s", static_configs=targets, scrape_timeout=f"{SCRAPE_SECONDS}s"
        )
        with Prometheus(
            folder, config | {"rule_files": [str(rule_tests.RULES / "alerts.yml")]}, major=major
        ) as server:
            time.sleep(SCRAPE_SECONDS)
            eventually(lambda: server.query(f"sum(up) == {nodes}") or time.sleep(2), 90)
            appended = "prometheus_tsdb_head_samples_appended_total"
            cpu, samples = cpu_seconds(server), own_metric(server, appended)
            time.sleep(RULES_SECONDS + 10)
            cpu, samples = cpu_seconds(server) - cpu, own_metric(server, appended) - samples
            end, missed = time.time(), server.query("count(min_over_time(up[2m]) == 0)")
            assert not missed, f"scrapes failed, so the machine is too busy: {missed}"
            assert not own_metric(server, "prometheus_rule_evaluation_failures_total")
            memory = peak_gib(server)
            stop()
            rules = [
                ("query", {"query": rule["expr"], "time": end}) for rule in rule_tests.rules("alerts.yml")
            ]
            present = [target for target in TARGETS if target not in WITH_HISTORY]
            dashboard, most = query_cost(server, dashboard_requests(present, end))
            series = own_metric(server, "prometheus_tsdb_head_series")
            return samples / (RULES_SECONDS + 10), [
                ("Prometheus", server.api("status/buildinfo")["version"]),
                ("GPUs", gpus),
                ("Series, recorded ones included", f"{series:,.0f} ({series / gpus:.0f} a GPU)"),
                ("Samples a second", f"{samples / (RULES_SECONDS + 10):,.0f}"),
                ("Peak resident memory", f"{memory:.2f} GiB ({memory * 2**20 / series:.1f} KiB a series)"),
                ("CPU, scrapes and rules", f"{cpu / (RULES_SECONDS + 10):.2f} cores"),
                ("Every rule's query, once", f"{query_cost(server, rules)[0]:.2f} CPU s"),
                (
                    "Fleet dashboard, panels of the present",
                    f"{dashboard:.2f} CPU s, {most} series a panel at most",
                ),
            ]


def backfill(folder, node, nodes, start, seconds):
    folder.mkdir()
    write_history(folder / "history", node, nodes, start, seconds)
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data")


def disk(folder, node, samples_a_second):
    """One whole block, of two nodes."""
    backfill(folder, node, 2, time.time() // BLOCK_SECONDS * BLOCK_SECONDS - BLOCK_SECONDS, BLOCK_SECONDS)
    (block,) = folder.glob("data/*/meta.json")
    size = sum(path.stat().st_size for path in block.parent.rglob("*") if path.is_file())
    each = size / json.loads(block.read_text())["stats"]["numSamples"]
    return [
        ("Disk a sample, index included", f"{each:.2f} B"),
        ("Disk a day (extrapolated)", f"{each * samples_a_second * 86400 / 2**30:.1f} GiB"),
    ]


def history(folder, node, gpus, major):
    """The panels that read hours of samples, on a smaller fleet with only the series that they read."""
    read = {name for target in WITH_HISTORY for name in re.findall(r"hip_\w+", target["expr"])}
    end = time.time() // BLOCK_SECONDS * BLOCK_SECONDS - BLOCK_SECONDS
    wanted = [series for series in node if series.name in read]
    backfill(folder, wanted, HISTORY_GPUS // GPUS_A_NODE, end - RANGE_SECONDS, RANGE_SECONDS)
    with Prometheus(folder, {}, major=major) as server:
        cost, _ = query_cost(server, dashboard_requests(WITH_HISTORY, end) * 5)
    return [
        (f"Fleet dashboard, panels of history, {HISTORY_GPUS} GPUs", f"{cost / 5:.3f} CPU s"),
        ("The same for the whole fleet (extrapolated)", f"{cost / 5 * gpus / HISTORY_GPUS:.1f} CPU s"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--gpus", type=int, default=1000, help=f"from {GPUS_A_NODE} to {MOST_GPUS}; default 1000"
    )
    parser.add_argument("--prometheus", type=int, choices=(2, 3), default=2, help="its major version")
    options = parser.parse_args()
    if not GPUS_A_NODE <= options.gpus <= MOST_GPUS:
        parser.error(f"--gpus must be from {GPUS_A_NODE} to {MOST_GPUS}")
    gpus = options.gpus - options.gpus % GPUS_A_NODE
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        node = real_node(folder / "node")
        samples_a_second, rows = live(folder / "live", node, gpus, options.prometheus)
        rows += history(folder / "history", node, gpus, options.prometheus)
        rows += disk(folder / "disk", node, samples_a_second)
    print(tabulate(rows, ("What", "Measured"), tablefmt="github"))


if __name__ == "__main__":
    main()
