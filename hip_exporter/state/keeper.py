"""Keeps the state file up to date from a thread of its own, so that a stalled disk stops nothing else."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from hip_exporter.health.record import NodeRecord
from hip_exporter.logs import ErrorLog
from hip_exporter.state.store import Store

_LOAD_SECONDS = 3.0
_SAVE_SECONDS = 0.5
_LAST_SAVE_SECONDS = 12.0  # twice this is within the 30 s that Kubernetes gives a Pod to stop
_HUNG_SECONDS = 60.0


class Keeper:
    """No method raises, or waits long. With no usable disk the daemon goes on from memory.

    `on_change` is called from the thread when a late write ends, or when there is news to take.
    """

    def __init__(self, directory: Path, on_change: Callable[[], None]) -> None:
        self._store, self._on_change = Store(directory), on_change
        self._errors = ErrorLog()
        self._error: str | None = None
        self._wanted: NodeRecord | None = None
        self._news: queue.SimpleQueue[NodeRecord] = queue.SimpleQueue()
        self._jobs: queue.SimpleQueue[NodeRecord | None] = queue.SimpleQueue()  # None only reads
        self._idle = threading.Event()
        self._is_late = self._has_read = False
        self._started = time.monotonic()
        threading.Thread(target=self._work, name="state", daemon=True).start()

    @property
    def saved(self) -> bool:
        return self._error is None and not self._is_late

    @property
    def has_read(self) -> bool:
        """Whether all that is stored has been read and taken."""
        return self._has_read and self._news.empty()

    @property
    def set_aside(self) -> int:
        return len(self._store.set_aside)

    @property
    def unread(self) -> Mapping[str, str] | None:
        """Why each file that may hold faults cannot be read. None while a read may yet succeed."""
        if self._has_read:
            return self._store.set_aside if self.has_read else None
        is_hung = time.monotonic() - self._started > _HUNG_SECONDS
        why = self._error or ("the disk does not answer" if is_hung else None)
        return {self._store.path.name: why} if why else None

    def load(self) -> NodeRecord:
        """Give the stored record. One that cannot be had now comes later, as news."""
        self._run(None, _LOAD_SECONDS)
        return self.take_news() or NodeRecord()

    def take_news(self) -> NodeRecord | None:
        """Give a record that another run stored. Nothing is written until it has been taken."""
        return None if self._news.empty() else self._news.get()

    def save(self, record: NodeRecord, *, recheck: bool = False) -> None:
        """Return once it is on the disk, or the disk has proved slow. `recheck` notices a deleted file."""
        if self._idle.is_set() and (recheck or record != self._wanted):
            self._wanted = record
            self._run(record, _SAVE_SECONDS)

    def save_last(self, current: Callable[[], NodeRecord]) -> None:
        """Wait for a slow disk, since no later try will come. `current` must take the news."""
        seconds = _LAST_SAVE_SECONDS if self._has_read else _SAVE_SECONDS
        while self._idle.wait(seconds):
            self._run(current(), seconds)
            if self._news.empty():
                return

    def _run(self, record: NodeRecord | None, seconds: float) -> None:
        self._idle.clear()
        self._jobs.put(record)
        if not self._idle.wait(seconds):
            self._is_late = True
        self._is_late = self._is_late and not self._idle.is_set()
        cause = "the disk does not answer" if self._is_late else self._error
        message = (
            f"cannot use {self._store.path}: {cause}. Faults will not survive a restart; see path.state."
        )
        self._errors.report("state", message if cause else None)

    def _work(self) -> None:
        while True:
            record = self._jobs.get()
            try:
                self._visit(record)
                self._error = None
            except OSError as error:
                self._error = (
                    "another daemon uses it" if isinstance(error, BlockingIOError) else error.strerror
                )
            self._idle.set()
            was_late, self._is_late = self._is_late, False
            if was_late or not self._news.empty():
                self._on_change()

    def _visit(self, record: NodeRecord | None) -> None:
        if record and self._has_read:
            self._store.take_directory()
        news = [*filter(None, [self._store.read_news()]), *self._store.read_set_aside()]
        for one in news:
            self._news.put(one)
            self._wanted = None
        self._has_read = True
        self._store.take_directory()
        if record and not news and self._news.empty():
            self._store.save(record)
