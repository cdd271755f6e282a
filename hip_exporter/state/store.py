"""The state file: written atomically, never thrown away, and never written over unread."""

import fcntl
import os
import time
from collections.abc import Mapping
from pathlib import Path

from hip_exporter.health.record import NodeRecord
from hip_exporter.logs import log
from hip_exporter.state.codec import UnusableStateError, decode_state, encode_state
from hip_exporter.state.format import FORMAT_VERSION

_NAME = "state.json"

Signature = tuple[int, int, int]  # tells one file from another that has taken its name


class Store:
    """Each call waits for the disk, and raises OSError if the disk refuses."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / _NAME
        self.set_aside: Mapping[str, str] = {}  # why each such file cannot be read
        self._taken_in: list[Path] = []  # set aside once, and now part of the record that is to be saved
        self._directory = directory
        self._lock: int | None = None
        self._known: Signature | None = None  # the file that was last read or written
        self._on_disk: NodeRecord | None = None
        self._older_format: tuple[int, bytes] | None = None

    def read_news(self) -> NodeRecord | None:
        """Give the file's record, unless it is absent or is the one that was last read or written."""
        signature = self._signature()
        if signature == self._known:
            return None
        self._on_disk = self._read() if signature else None
        self._known = signature if self._on_disk else None
        return self._on_disk

    def read_set_aside(self) -> list[NodeRecord]:
        """Give the records of the files that were set aside and can now be read, as after an upgrade."""
        records, unread = [], {}
        for path in sorted(self._directory.glob(f"{_NAME}.aside-*")):
            if path not in self._taken_in:
                try:
                    records.append(decode_state(path.read_bytes())[0])
                    self._taken_in.append(path)
                except (UnusableStateError, OSError) as error:
                    unread[path.name] = getattr(error, "strerror", None) or str(error)
        self.set_aside = unread
        return records

    def take_directory(self) -> None:
        """Two daemons that shared a file would erase each other's faults."""
        if self._lock is not None and not os.fstat(self._lock).st_nlink:
            os.close(self._lock)  # the folder was removed
            self._lock = None
        if self._lock is None:
            self._directory.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self._directory, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def save(self, record: NodeRecord) -> None:
        """Do nothing if the disk already has it. Call `take_directory` and `read_news` first."""
        if self._older_format:
            version, data = self._older_format
            self._write(self.path.with_name(f"{_NAME}.format-{version}"), data)
            self._older_format = self._on_disk = None
        if record != self._on_disk:
            self._write(self.path, encode_state(record))
            self._known, self._on_disk = self._signature(), record
        while self._taken_in:
            path = self._taken_in.pop()
            path.rename(path.with_name(path.name.replace(".aside-", ".taken-")))
            log.info("state file taken in", file=str(path))

    def _signature(self) -> Signature | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> NodeRecord | None:
        data = self.path.read_bytes()
        try:
            record, version = decode_state(data)
        except UnusableStateError as error:
            self.take_directory()
            aside = self.path.rename(self.path.with_name(f"{_NAME}.aside-{error.label}-{time.time_ns()}"))
            log.error("state file set aside", reason=str(error), kept_as=str(aside))
            return None
        self._older_format = (version, data) if version < FORMAT_VERSION else None
        return record

    def _write(self, path: Path, data: bytes) -> None:
        assert self._lock is not None
        draft = self.path.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        os.fsync(self._lock)
