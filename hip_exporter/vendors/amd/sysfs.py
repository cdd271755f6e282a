"""Reads a GPU's files so that each fails alone, and remembers those that do not change."""

import errno
import functools
import os
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from hip_exporter.model.sample import Problem

Value = TypeVar("Value")

_UNSUPPORTED = frozenset({errno.ENOENT, errno.EOPNOTSUPP, errno.ENODATA})
_DURING_A_RESET = frozenset({errno.EPERM, errno.EBUSY})
_PAGE_BYTES = 4096  # the most that amdgpu gives in one read
_LONGEST_REMEMBERED_BYTES = 1024  # more than an AER file, and less than an Instinct's gpu_metrics
_LONGEST_KEPT_SECONDS = 300.0


def read_page(path: str, folder: int | None = None, flags: int = os.O_RDONLY) -> bytes:
    """Makes the fewest system calls that a read can."""
    file = os.open(path, flags, dir_fd=folder)
    try:
        return os.read(file, _PAGE_BYTES)
    finally:
        os.close(file)


def read_shared(path: str, folder: int | None = None) -> bytes:
    """Read a file on which every GPU's sample depends, and so none may wait."""
    return read_page(path, folder, os.O_RDONLY | os.O_NONBLOCK)


def read_whole(path: str, folder: int | None = None) -> bytes:
    """Ask for a page each time: the list of bad pages seems to end at a read too short for one line."""
    file = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        return b"".join(iter(lambda: os.read(file, _PAGE_BYTES), b""))
    finally:
        os.close(file)


def list_folder(path: str, folder: int) -> list[str]:
    listed = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
    try:
        return os.listdir(listed)
    finally:
        os.close(listed)


@functools.lru_cache(maxsize=256)
def _parse_remembering(parse: Callable[[bytes], Any], data: bytes) -> Any:
    """Most files hold what they held a sample ago, and what the same file holds on the next card."""
    return parse(data)


class DeviceFolder:
    """A PCI device's folder, open for one sample. `..` leads to the bridge above it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
        self.problems: list[Problem] = []
        self.is_being_reset = False  # by the way in which the driver has refused a read

    def close(self) -> None:
        os.close(self.descriptor)

    def get(
        self, name: str, parse: Callable[[bytes], Value], read: Callable[[str, int], bytes] = read_page
    ) -> Value | None:
        """Give None for an unsupported file, and also note a problem for one that errs or is garbled."""
        try:
            data = read(name, self.descriptor)
            return parse(data) if len(data) > _LONGEST_REMEMBERED_BYTES else _parse_remembering(parse, data)
        except OSError as error:
            self._note(name, error)
        except ValueError:
            self.problems.append(Problem("field", f"{name} does not hold a valid value"))
        return None

    def names(self, folder: str = ".") -> list[str]:
        try:
            return sorted(list_folder(folder, self.descriptor))
        except OSError as error:
            self._note(folder, error)
            return []

    def _note(self, name: str, error: OSError) -> None:
        self.is_being_reset |= error.errno in _DURING_A_RESET
        if error.errno not in _UNSUPPORTED:
            self.problems.append(Problem("field", f"cannot read {name}: {error.strerror}"))


class Expiry:
    """Says when to read again what is nearly constant.

    A device is listed as bound before the driver has made all its files, so each wait is only as long as
    the device has been known.
    """

    def __init__(self) -> None:
        self._born = self._due = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def renew(self) -> None:
        now = time.monotonic()
        self._due = now + min(now - self._born, _LONGEST_KEPT_SECONDS)


class Cached(Generic[Value]):
    """What `read` gave, until it expires. A read that met a problem is not kept."""

    def __init__(self, read: Callable[[DeviceFolder], Value]) -> None:
        self._read = read
        self._expiry = Expiry()
        self._value: Value | None = None

    def get(self, device: DeviceFolder) -> Value:
        if self._value is None or self._expiry.due:
            problems = len(device.problems)
            self._value = self._read(device)
            if len(device.problems) == problems:
                self._expiry.renew()
        return self._value
