"""What the commands print."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
from tabulate import tabulate


def print_json(report: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def plain(value: object) -> str:
    """Outside text must not move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def print_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> None:
    cells = [["-" if cell is None else plain(cell) for cell in row] for row in rows]
    print(tabulate(cells, headers, tablefmt="simple" if headers else "plain", disable_numparse=True))


def local_time(unix: float) -> str:
    return datetime.fromtimestamp(unix).astimezone().isoformat(" ", "seconds")


def target_name(address: str, partition: int | None) -> str:
    return address if partition is None else f"{address}/{partition}"


def size(size_bytes: int | None) -> str | None:
    if size_bytes is None:
        return None
    power, unit = next(
        (power, unit)
        for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB"))
        if size_bytes >> power or power == 10
    )
    return f"{size_bytes / 2**power:.4g} {unit}"
