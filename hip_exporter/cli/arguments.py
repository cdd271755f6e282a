"""The kinds of argument that several commands take."""

import argparse

from hip_exporter.config.durations import parse_duration
from hip_exporter.errors import UserError

GPU_ID = "a PCI address, UUID, index or device file"
_LONGEST_SECONDS = 7 * 86400


def duration(text: str) -> float:
    """Give the seconds in a time such as 30m."""
    try:
        seconds = parse_duration(text)
    except UserError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} must be more than 0 and at most 7d")
    return seconds


def add_gpus(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", action="append", default=[], metavar="ID", help=f"only this GPU: {GPU_ID}; may repeat"
    )
