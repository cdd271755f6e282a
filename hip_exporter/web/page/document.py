"""Draws the whole page, with the worst news first."""

import base64
import hashlib
import socket
from pathlib import Path

from hip_exporter import __version__
from hip_exporter.model.snapshot import GpuStatus, Snapshot
from hip_exporter.web.page.card import Surroundings, gpu_card, rank
from hip_exporter.web.page.findings import finding_box
from hip_exporter.web.page.headline import headline, notes, notices, subtitle
from hip_exporter.web.page.markup import Html, ago, clock, dotted, join, sentence, tag
from hip_exporter.web.page.standing import shared_faults, standing, with_pauses_spread

MAX_DETAILED = 32  # GPUs whose every unit is drawn, since scrapes wait meanwhile

_STYLE = Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
_SCRIPT = Html(Path(__file__).with_name("live.js").read_text(encoding="utf-8"))
_META = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    '<link rel="icon" href="data:,">'
)
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()

# The browser runs our own script and no other, and lets it reach nothing but this server.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    f"connect-src 'self'; script-src 'sha256-{_SCRIPT_HASH}'"
)


def render_page(snapshot: Snapshot, now_unix: float, stalled: bool) -> str:
    """Give the page as HTML. `stalled` says that the snapshot is old, because the daemon's loop is stuck."""
    snapshot = with_pauses_spread(snapshot)
    host, (tone, title) = socket.gethostname(), headline(snapshot)
    gpus = sorted(snapshot.gpus, key=rank)
    as_of = f" · as of {clock(now_unix)}"
    header = tag(
        f"header.{tone}",
        tag(
            "nav",
            tag("span", tag("b", host), as_of, tag("span.static", " · reload for news")),
            tag("a", "Metrics", href="metrics"),
        ),
        tag("h1", title),
        tag("p.quiet", subtitle(snapshot, now_unix)),
        tag("div.tiles", map(_tile, snapshot.gpus)) if len(gpus) > 1 else None,
    )
    lost = f"Contact with the exporter is lost. This is how things stood at {clock(now_unix)}. Trying again."
    news = tag(
        "div.news",
        (tag("p.notice", sentence(text), role="alert") for text in notices(snapshot, stalled)),
        (tag("p.note", sentence(text)) for text in notes(snapshot)),
        (finding_box(finding, now_unix) for finding in snapshot.findings),
    )
    node = Surroundings(snapshot.probe_when != "never", len(gpus) == 1, shared_faults(snapshot))
    cards = (gpu_card(gpu, now_unix, node, maps_units=place < MAX_DETAILED) for place, gpu in enumerate(gpus))
    where = (
        f"Run this page's commands on {host}, as root or as the exporter's user. "
        "On Kubernetes, run them in the exporter's Pod."
    )
    started = join("started ", ago(snapshot.started_unix, now_unix)) if snapshot.started_unix else None
    body = tag(
        "body",
        tag("p", lost, id="lost", role="alert", hidden=True),
        header,
        tag("main", news, cards),
        tag("footer.quiet", tag("p", where), dotted(f"hip-exporter {__version__}", started)),
        tag("script", _SCRIPT),
    )
    head = tag("head", _META, tag("title", f"{title} · {host}"), tag("style", _STYLE))
    return "<!doctype html>" + tag("html", head, body, lang="en")


def _tile(gpu: GpuStatus) -> Html:
    address, word = gpu.identity.address, standing(gpu)
    return tag(f"a.tile.{word}", address.removeprefix("0000:"), href=f"#{address}", title=word)
