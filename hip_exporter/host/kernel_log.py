"""Follows the kernel log for what the GPU drivers report, missing and repeating nothing across restarts."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hip_exporter.errors import UserError
from hip_exporter.host.driver_faults import meaning
from hip_exporter.host.driver_messages import DriverMessages
from hip_exporter.model.sample import KernelEvent

_RECORD_BYTES = 8192  # /dev/kmsg refuses a buffer that is smaller than its next record
_BYTES_A_CALL = 1 << 20
_LARGEST_LOG_BYTES = 64 << 20  # twice the most that a kernel can be built with
_BEFORE_THE_FIRST = -1

_CURSOR = re.compile(r"([^:]+):(-1|\d{1,20})")
_RECORD = re.compile(rb"(\d{1,4}),(\d{1,20}),(\d{1,20}),[^;]*;(.*)")  # priority, sequence, microseconds


class KernelLog:
    """What the log holds when it is first opened is the backlog. `read` gives what comes after."""

    def __init__(self, path: str, procfs: str) -> None:
        self.boot_id = boot_id(procfs)
        self.sequence = _BEFORE_THE_FIRST  # of the last record that was read
        self.records_lost = 0  # overwritten before they were read
        self._path = path
        self._file: int | None = None
        self._unfinished = b""
        self._messages = DriverMessages()
        self._backlog: list[tuple[int, KernelEvent]] | None = (
            None  # by record; None until the log has been opened
        )
        self._oldest = 0  # the first record that it held then
        with contextlib.suppress(UserError):  # `read` tries again, and reports it
            self.read()

    @property
    def cursor(self) -> str | None:
        """The place to which a later run can return."""
        return None if self.boot_id is None or self._backlog is None else f"{self.boot_id}:{self.sequence}"

    @property
    def backlog(self) -> list[KernelEvent]:
        return [event for _, event in self._backlog or ()]

    @property
    def earlier(self) -> list[KernelEvent]:
        """The faults in the backlog, the last first. A reset may have mended them since."""
        return [one for one in self.backlog[::-1] if meaning(one.kind, one.code, one.text).is_fault]

    def take_backlog(self, cursor: str | None) -> list[KernelEvent]:
        """Give, once, the events that came after an earlier run's cursor: all, unless it is of this boot."""
        saved = _CURSOR.fullmatch(cursor or "")
        after = int(saved[2]) if saved and saved[1] == self.boot_id else _BEFORE_THE_FIRST
        if after != _BEFORE_THE_FIRST:
            self.records_lost += max(self._oldest - after - 1, 0)
        backlog, self._backlog = self._backlog or [], []
        return [event for sequence, event in backlog if sequence > after]

    def read(self) -> list[KernelEvent]:
        """Give the new events, with bounded work and no wait. Raises UserError, and can be called again."""
        events: list[KernelEvent] = []
        try:
            if self._file is None:
                self._file = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            if self._backlog is None:
                self._read_backlog(self._file)
                return []
            for record in self._records(self._file, _BYTES_A_CALL):
                if event := _event(record, self._messages):
                    events.append(event)
        except OSError as error:
            self.close()
            if not events:
                raise UserError(f"cannot read {self._path}: {error.strerror}: {_cure(error)}") from None
        return self._messages.completed(events)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self._unfinished = None, b""

    def _read_backlog(self, file: int) -> None:
        self.sequence = _BEFORE_THE_FIRST
        records = self._records(file, _LARGEST_LOG_BYTES)
        found = [(self.sequence, event) for one in records if (event := _event(one, self._messages))]
        # A later line may amend an event or take it back, and leaves its stamp and text as they are.
        amended = {_mark(one): one for one in self._messages.completed(event for _, event in found)}
        self._backlog = [
            (number, amended[_mark(event)]) for number, event in found if _mark(event) in amended
        ]
        self.records_lost = 0

    def _records(self, file: int, most_bytes: int) -> Iterator[re.Match[bytes]]:
        for record in filter(None, map(_RECORD.match, self._lines(file, most_bytes))):
            sequence = int(record[2])
            if self.sequence == _BEFORE_THE_FIRST:
                self._oldest = sequence
            elif sequence <= self.sequence:
                continue  # the log has been opened anew
            else:
                self.records_lost += sequence - self.sequence - 1
            self.sequence = sequence
            yield record

    def _lines(self, file: int, left: int) -> Iterator[bytes]:
        while left > 0:
            try:
                data = os.read(file, _RECORD_BYTES)
            except BlockingIOError:
                return
            except BrokenPipeError:  # records were overwritten; the next read gives the oldest that is left
                left -= _RECORD_BYTES
                continue
            if not data:
                return
            left -= len(data)
            *lines, unfinished = (self._unfinished + data).split(b"\n")
            self._unfinished = unfinished[:_RECORD_BYTES]
            yield from lines


def _mark(event: KernelEvent) -> tuple[float, str]:
    return event.since_boot_seconds, event.text


def _event(record: re.Match[bytes], messages: DriverMessages) -> KernelEvent | None:
    priority = int(record[1])  # only the kernel can write with facility 0, which is in the bits above 3
    return messages.event(record[4], int(record[3]) / 1e6, priority) if priority < 8 else None


def boot_id(procfs: str) -> str | None:
    """Give the text that the kernel makes anew at each boot."""
    try:
        return Path(procfs, "sys/kernel/random/boot_id").read_text(errors="replace").strip() or None
    except OSError:
        return None


def _cure(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "to see the GPU driver's faults, allow the device and grant CAP_SYSLOG"
    return "to see the GPU driver's faults, point path.kernel_log at the host's /dev/kmsg"
