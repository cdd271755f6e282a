"""A delivery as one HTML document, which loads nothing and runs nothing, and prints on A4 or Letter."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from hip_exporter import __version__
from hip_exporter.acceptance.delivery import Delivery, Node, Spread
from hip_exporter.acceptance.norm import SETUP, WEAR, setup_of
from hip_exporter.acceptance.rates import rate_text
from hip_exporter.cli.output import plain
from hip_exporter.web.page.markup import Html, clock, counted, join, tag

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 10.5pt/1.4 system-ui, sans-serif; color: #1b1f24; background: #fff; max-width: 62em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.7em; margin: 0 } h2 { font-size: 1.2em; margin: 1.6em 0 .4em; break-after: avoid }
.headline { font-size: 1.3em; font-weight: 600; margin: .3em 0 } .note { color: #555 }
table { border-collapse: collapse; width: 100% } tr, figure, .signatures { break-inside: avoid }
th, td { text-align: left; vertical-align: top; padding: .2em .9em .2em 0; border-bottom: 1px solid #ddd }
table { table-layout: fixed } th:first-child { width: 18% }
.rejections th:nth-child(2) { width: 13% } .rejections th:nth-child(3) { width: 19% }
.cards th:first-child { width: 6% } .cards th:nth-child(2) { width: 14% }
.cards th:nth-child(3) { width: 23% } .cards thead { font-size: 6.5pt } .files th:first-child { width: 40% }
.spreads { display: grid; grid-template-columns: repeat(auto-fill, minmax(15em, 1fr)); gap: 1em 1.5em }
figure { margin: 0; align-self: end } figcaption { font-size: .9em; margin-bottom: .3em }
h2 + p { break-after: avoid } svg { width: 100%; display: block }
rect { fill: #4a6f96 } rect.slow { fill: #b3261e } text { font-size: 10px; fill: #555 }
line { stroke: #555 } line.limit { stroke: #b3261e; stroke-dasharray: 3 2 }
.signatures { display: flex; gap: 3em; margin-top: 4.5em }
.signatures p { flex: 1; border-top: 1px solid; margin: 0 }
.cards { font-size: 7.5pt } .cards td, .cards th { padding-right: .4em }
.cards tbody { break-inside: avoid } .cards tbody th { padding-top: 1em }
.cards tbody th span { font-weight: 400 } .rejected { color: #b3261e; font-weight: 600 }
@page { margin: 15mm; @bottom-right { content: counter(page) " of " counter(pages); font: 8pt sans-serif } }
@media print { body { margin: 0; padding: 0 } .appendix { break-before: page } }
</style>
"""
_BARS, _WIDTH, _HEIGHT, _MARGIN = 48, 240, 56, 14
_LEAST_BAR = 4  # so that one card in thousands still shows


def headline(delivery: Delivery) -> str:
    gpus = delivery.gpus
    accepted = sum(not gpu.reasons for gpu in gpus)
    size = f"{counted(len(delivery.nodes), 'node')}, {counted(len(gpus), 'GPU')}"
    uncounted = f"; {counted(len(delivery.uncounted), 'file')} not counted" if delivery.uncounted else ""
    return f"{size}: {accepted} accepted, {len(gpus) - accepted} not{uncounted}"


def rejections(delivery: Delivery) -> Iterator[tuple[str, str, str, str]]:
    """Give the host, the GPU, its serial number and the reasons. What a whole node shares is told once."""
    for node in delivery.nodes:
        first, *others = node.gpus
        shared = [one for one in first.reasons if others and all(one in gpu.reasons for gpu in others)]
        if shared:
            yield node.host, "all", "", "; ".join(shared)
        for gpu in node.gpus:
            if own := [reason for reason in gpu.reasons if reason not in shared]:
                yield node.host, gpu.name, gpu.card.serial or "", "; ".join(own)


def unread_logs(delivery: Delivery) -> str | None:
    count = sum(not node.has_read_kernel_log for node in delivery.nodes)
    where = f"on {counted(count, 'node')}"
    return f"Faults that only the kernel log shows were not looked for {where}." if count else None


def document(delivery: Delivery) -> str:
    signers = ("For the buyer: name, date and signature", "For the vendor: name, date and signature")
    return _HEAD + join(
        tag("title", "GPU acceptance"),
        tag("h1", "GPU acceptance"),
        tag("p.headline", headline(delivery)),
        tag("p.note", f"Made {clock(time.time())} by hip-exporter {__version__}."),
        tag(
            "table",
            (tag("tr", tag("th", name), tag("td", plain(text))) for name, text in _facts(delivery)),
        ),
        _section(
            "Not accepted",
            ("Node", "GPU", "Serial number", "Why"),
            list(rejections(delivery)),
            "table.rejections",
        ),
        _section("Files that were not counted", ("File", "Why"), delivery.uncounted, "table.files"),
        _rates(delivery),
        tag("div.signatures", (tag("p", signer) for signer in signers)),
        tag("h2.appendix", "Every card"),
        tag("table.cards", _card_headers(), map(_cards, delivery.nodes)),
    )


def _facts(delivery: Delivery) -> Iterator[tuple[str, str]]:
    yield "Model", delivery.model or "No one model is the usual one."
    yield "Test", delivery.test or "No one test is the usual one."
    if ends := sorted(node.finished_unix for node in delivery.nodes):
        yield "Tests ended", " to ".join(dict.fromkeys(map(clock, (ends[0], ends[-1]))))
    if unread := unread_logs(delivery):
        yield "Kernel log", unread
    for field, counts in delivery.setups.items():
        if counts:
            values = (f"{value} ({counted(count, 'card')})" for value, count in Counter(counts).most_common())
            yield _title(SETUP[field].replace("cap", "power cap")), ", ".join(values)
    yield (
        "Accepted",
        "A card that passed the test, has the usual VBIOS, driver and power cap, and is neither slower nor "
        "more worn than the others. A shortfall that most cards share does not show.",
    )


def _section(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]], kind: str) -> Html:
    table = tag(kind, tag("thead", _row("th", headers)), tag("tbody", (_row("td", row) for row in rows)))
    return join(tag("h2", title), table) if rows else join()


def _row(cell: str, texts: Iterable[object], kind: str = "tr") -> Html:
    return tag(kind, (tag(cell, "-" if text is None else plain(text)) for text in texts))


def _title(name: str) -> str:
    return name[0].upper() + name[1:]


def _rates(delivery: Delivery) -> Html:
    if not delivery.spreads:
        return join(tag("h2", "Rates"), tag("p", "None was measured, so no card's speed was judged."))
    return join(
        tag("h2", "Rates"),
        tag(
            "p.note",
            "The median, and how many cards reach each share of it. Left of the dashed line, a card is slow.",
        ),
        tag("div.spreads", (_figure(name, spread) for name, spread in delivery.spreads.items())),
    )


def _figure(name: str, spread: Spread) -> Html:
    """Bars begin at the limit, so that none holds both slow and sound cards."""
    limit, shares = spread.least / spread.median, [min(one / spread.median, 2) for one in spread.values]
    step = (max(shares[-1], 1.1) - min(shares[0], limit - 0.05)) / (_BARS - 2)
    bars = Counter(math.floor((share - limit) / step) for share in shares)
    first = math.floor(min(shares[0] - limit, -0.05) / step)
    width, tallest = (_WIDTH - 2 * _MARGIN) / _BARS, max(bars.values())

    def x(share: float) -> str:
        return f"{_MARGIN + ((share - limit) / step - first) * width:.1f}"

    def bar(number: int, count: int) -> Html:
        height = max(_HEIGHT * count / tallest, _LEAST_BAR)
        size = {"width": f"{width - 0.6:.1f}", "height": f"{height:.1f}", "y": f"{_HEIGHT - height:.1f}"}
        title = tag("title", counted(count, "card"))
        return tag("rect.slow" if number < 0 else "rect", title, x=x(limit + number * step), **size)

    labelled = [limit, 1.0, *(shares[:1] if shares[0] < limit - 7 * step else [])]
    slow = sum(value < spread.least for value in spread.values)
    median, lowest = rate_text(name, spread.median), f"lowest {shares[0]:.0%}, {slow} slow"
    chart = tag(
        "svg",
        (bar(number, count) for number, count in bars.items()),
        tag("line", x1="0", x2=str(_WIDTH), y1=str(_HEIGHT), y2=str(_HEIGHT)),
        tag("line.limit", x1=x(limit), x2=x(limit), y1="0", y2=str(_HEIGHT)),
        (tag("text", f"{one:.0%}", x=x(one), y=str(_HEIGHT + 12), text_anchor="middle") for one in labelled),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT + 16}",
        role="img",
        aria_label=plain(f"{name}: {median}, {lowest}"),
    )
    caption = tag("figcaption", tag("b", plain(name)), f" {median}", tag("div.note", lowest))
    return tag("figure", caption, chart)


def _card_headers() -> Html:
    wear = (_title(name).replace("Uncorrectable", "Uncorr.") for name, *_ in WEAR.values())
    return tag("thead", _row("th", ("GPU", "Serial number", "UUID", "Cap", *wear, "Accepted")))


def _cards(node: Node) -> Html:
    source = tag("span", plain(f" · {node.file} · SHA-256 {node.sha256}"))
    rows = (
        _row(
            "td",
            (
                *(gpu.name, gpu.card.serial, gpu.card.uuid, setup_of(gpu.card, "power_cap_watts")),
                *(getattr(gpu.card, field) for field in WEAR),
                "no" if gpu.reasons else "yes",
            ),
            "tr.rejected" if gpu.reasons else "tr",
        )
        for gpu in node.gpus
    )
    return tag("tbody", tag("tr", tag("th", plain(node.host), source, colspan="9")), rows)
