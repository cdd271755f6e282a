"""Draws the dashboards with Grafana's libraries, from a real Prometheus that has watched a sick fleet.

It writes PNGs into FOLDER, and fails if a panel breaks, or clips a name, a row or a legend. FOLDER also
keeps the libraries and what Prometheus recorded, so a second run is quick. It needs `make rigs`, and npm.
The first run takes about ten minutes. Delete FOLDER/fleet to record the fleet again.

The grid, variables, numbers, tables and graphs are Grafana's own code. The data source, the bands of the
"Verdict" timeline and the text of an empty panel are our stand-ins for parts of its server.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from rigs import dashboards, tools
from rigs.browser import chromium
from rigs.faulty_fleet import faulty_fleet
from rigs.prometheus import Prometheus

SOURCE = tools.REPOSITORY / "tests/rigs/drawing"
NAMING = "rack12-{}-07:10942"  # as long as a real node's name
WATCH_SECONDS = 330  # most alerts wait for five minutes
PATIENCE_SECONDS = 60
WIDTH = 1440

# Each picture's dashboard, its variables, and whether its closed rows are opened.
PICTURES = {
    "fleet": ("fleet", {}, False),
    "fleet-opened": ("fleet", {}, True),
    "node": ("node", {"node": NAMING.format("amd")}, False),
    **{
        f"node-{name}": ("node", {"node": NAMING.format(name)}, True)
        for name in ("amd", "probed", "nvidia", "down")
    },
    "job": ("job", {"job": "77"}, False),
    "job-pods": ("job", {}, False),
    "week": ("week", {}, False),
    "job-unknown": ("job", {"job": "1"}, False),
}


def bundle(folder):
    """Install Grafana's libraries in the folder, and build page.js there."""
    shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
    if not (folder / "node_modules").exists():
        flags = "--legacy-peer-deps", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"
        subprocess.run([tools.require_program("npm"), "install", *flags], cwd=folder, check=True)
    subprocess.run([tools.require_program("node"), "bundle.mjs"], cwd=folder, check=True)


def record(folder):
    """Leave a Prometheus's data in the folder, and give the times between which it watched the fleet."""
    span = folder / "span.json"
    if not span.exists():
        with faulty_fleet(folder, NAMING) as prometheus:
            time.sleep(WATCH_SECONDS)
            ((_, start),) = prometheus.query("min(min_over_time(timestamp(up)[1h:2s]))")
            span.write_text(json.dumps([start, time.time()]))
    return json.loads(span.read_text())


def draw(browser, prometheus, libraries, request, path):
    """Save one picture, and give what is wrong in it. The page can reach nothing but this Prometheus."""
    icons = {icon.name: icon for icon in (libraries / "node_modules/@grafana/ui/dist").rglob("*.svg")}
    files = icons | {name: libraries / name for name in ("index.html", "page.js", "page.css")}

    def answer(route):
        name = route.request.url.rpartition("/")[2]
        if route.request.url.startswith(f"{prometheus.url}/api/"):
            route.continue_()
        elif name in files:
            route.fulfill(path=files[name])
        else:
            route.abort()

    with browser.new_page(viewport={"width": WIDTH, "height": 900}) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.route("**/*", answer)
        page.goto(f"{prometheus.url}/index.html", timeout=120_000)
        assert not errors, errors
        page.evaluate("request => draw(request)", request)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not errors and not page.evaluate("isDrawn()"):
            page.wait_for_timeout(250)
            if time.monotonic() > deadline:
                errors.append("some panels never got their data")
        # A table that is off the screen is not drawn.
        page.set_viewport_size(
            {"width": WIDTH, "height": page.evaluate("document.documentElement.scrollHeight")}
        )
        page.wait_for_timeout(1500)  # a graph lays itself out again once it has measured its legend
        page.screenshot(path=path, full_page=True)
        return errors + page.evaluate("complaints()")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=PICTURES, default=PICTURES, help="draw these pictures")
    arguments = parser.parse_args()
    folder, complaints = arguments.folder, []
    bundle(folder / "libraries")
    span = record(folder / "fleet")
    with Prometheus(folder / "fleet/prometheus", {}) as prometheus, chromium() as browser:
        for picture in arguments.only:
            name, variables, opened = PICTURES[picture]
            request = {
                "dashboard": dashboards.load(name),
                "chosen": variables,
                "opened": opened,
                "span": span,
            }
            found = draw(browser, prometheus, folder / "libraries", request, folder / f"{picture}.png")
            print(folder / f"{picture}.png", *found, sep="\n  ")
            complaints += found
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
