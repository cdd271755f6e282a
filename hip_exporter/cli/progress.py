"""Shows how a test is getting on. A terminal that takes no more output delays nothing."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any, TextIO, cast

from tqdm import tqdm

from hip_exporter.cli.output import plain
from hip_exporter.model.checks import CHECK_NAMES
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.probe import Stage

_STDERR = 2
_MOST_WAITING = 1000
_LAST_WRITE_SECONDS = 0.3


class _Terminal:
    """Standard error, written from a thread. What does not fit or cannot be written is dropped."""

    encoding = sys.getfilesystemencoding()

    def __init__(self) -> None:
        self._waiting: queue.Queue[str] = queue.Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def fileno(self) -> int:
        return _STDERR

    def isatty(self) -> bool:
        return os.isatty(_STDERR)

    def write(self, text: str) -> None:
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(text)

    def close(self) -> None:
        self.write("\0")
        self._thread.join(_LAST_WRITE_SECONDS)

    def _work(self) -> None:
        for text in iter(self._waiting.get, "\0"):
            with contextlib.suppress(OSError):
                if sys.stderr:  # if it was closed at the start, its number is another file's by now
                    os.write(_STDERR, text.encode(self.encoding, "replace"))


class Progress:
    """Lines for a burn-in, and bars that appear on a terminal once the work has taken a second."""

    def __init__(self) -> None:
        self._terminal = _Terminal()
        self._done: dict[tuple[str, int | None], float] = {}
        self._bar: tqdm[Any] | None = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()
        self._terminal.close()

    def say(self, line: str) -> None:
        self._terminal.write(plain(line) + "\n")

    def expect(self, identities: Sequence[Identity]) -> None:
        total = sum(len(identity.partitions) for identity in identities) * len(CHECK_NAMES)
        self._begin_bar(total, "{desc:<14}{percentage:3.0f}% |{bar}| {elapsed}")

    def show(self, identity: Identity, partition: Partition, stage: Stage) -> None:
        if stage.name in CHECK_NAMES:
            self._done[identity.address, partition.index] = CHECK_NAMES.index(stage.name) + stage.done_ratio
        if self._bar is not None:
            self._bar.set_description_str(stage.name, refresh=False)
            self._bar.update(sum(self._done.values()) - self._bar.n)

    def count_pairs(self, names: Sequence[str]) -> Iterable[str]:
        bar = self._begin_bar(len(names), "peers {n}/{total} |{bar}| {elapsed}")
        for name in names:
            yield name
            bar.update()

    def _begin_bar(self, total: int, bar_format: str) -> "tqdm[Any]":
        self._end_bar()
        self._bar = tqdm(
            total=total,
            bar_format=bar_format,
            file=cast(TextIO, self._terminal),
            disable=None,
            dynamic_ncols=True,
            delay=1.0,
            leave=False,
            miniters=0,
        )
        return self._bar

    def _end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
