"""`hip-exporter compare`: judges a delivery by its nodes' records."""

import argparse
import os
from pathlib import Path

from hip_exporter.acceptance.delivery import Delivery, judge_delivery
from hip_exporter.cli.compare_document import document, headline, rejections, unread_logs
from hip_exporter.cli.exit_codes import COULD_NOT_TELL, FAULT, HEALTHY
from hip_exporter.cli.output import plain, print_json
from hip_exporter.config.settings import Settings
from hip_exporter.errors import UserError


def add_arguments(_: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="the `check --json` of one node")
    parser.add_argument("--html", metavar="FILE", help="also write one document, to print and sign")


def run(arguments: argparse.Namespace, _: Settings) -> int:
    if arguments.html is not None:
        _spare_records(arguments.html, arguments.files)
    delivery = judge_delivery(arguments.files)
    if arguments.json:
        print_json(_as_json(delivery))
    else:
        _print(delivery)
    if arguments.html is not None:
        try:
            Path(arguments.html).write_text(document(delivery), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {arguments.html!r}: {error.strerror}") from None
    if any(gpu.faults for gpu in delivery.gpus):
        return FAULT
    return COULD_NOT_TELL if delivery.uncounted or any(gpu.doubts for gpu in delivery.gpus) else HEALTHY


def _spare_records(html: str, files: list[str]) -> None:
    """`--html *.json` would take the first record for the document's name."""
    if html.lower().endswith(".json") or os.path.realpath(html) in map(os.path.realpath, files):
        raise UserError(f"--html {html!r} would overwrite a record: give a name such as delivery.html")


def _print(delivery: Delivery) -> None:
    print(headline(delivery))
    for host, gpu, serial, reasons in rejections(delivery):
        print(plain("  ".join(filter(None, (f"{host} {gpu}", serial and f"serial {serial}", reasons)))))
    for file, why in delivery.uncounted:
        print(plain(f"{file} {why}"))
    if delivery.test:
        print("\n" + plain(f"Each {delivery.model or 'GPU'} was to pass {delivery.test}."))
    if unread := unread_logs(delivery):
        print(unread)


def _as_json(delivery: Delivery) -> dict[str, object]:
    """A file's name need not be UTF-8, and reasons may quote one."""
    nodes = [
        {
            "host": node.host,
            "file": plain(node.file),
            "sha256": node.sha256,
            "gpus": [
                {
                    "gpu": gpu.address,
                    "accepted": not gpu.reasons,
                    "reasons": list(map(plain, gpu.reasons)),
                    "card": gpu.card,
                    "rates": gpu.rates,
                }
                for gpu in node.gpus
            ],
        }
        for node in delivery.nodes
    ]
    return {
        "message": headline(delivery),
        "accepted": sum(not gpu.reasons for gpu in delivery.gpus),
        "not_accepted": sum(bool(gpu.reasons) for gpu in delivery.gpus),
        "uncounted": [{"file": plain(file), "reason": plain(why)} for file, why in delivery.uncounted],
        "rates": {name: {"median": one.median, "least": one.least} for name, one in delivery.spreads.items()},
        "nodes": nodes,
    }
