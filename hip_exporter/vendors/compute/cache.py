"""Compiled code, kept between probes. Whatever goes wrong here costs only a recompile.

An entry is trusted only if it is a regular file that this user owns and no other can write, and its SHA-256
matches. The vendors' own caches are off, so nothing is written to the home folder.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from hip_exporter.vendors.runtime import CannotTestError, Fallback

MAX_ENTRIES = 32
MAX_ENTRY_BYTES = 16 << 20

_SUFFIX = ".kernels"
_DIGEST_BYTES = hashlib.sha256().digest_size


class Compiler(Protocol):
    def cache_key(self, target: str) -> list[str]: ...

    def compile(self, source: str, target: str) -> bytes: ...


def compile_cached(
    compiler: Compiler, target: str, directory: str, source: str, otherwise: Fallback | None = None
) -> bytes:
    key = (source, *compiler.cache_key(target))
    return cached(directory, key, lambda: compiler.compile(source, target), otherwise)


def describe_files(paths: Iterable[str]) -> list[str]:
    """Tell one compiler's files from another's, without the cost of loading them."""
    descriptions = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            descriptions.append(f"{path} {status.st_size} {status.st_mtime_ns}")
    return descriptions


def cached(
    directory: str, key: Iterable[str], build: Callable[[], bytes], otherwise: Fallback | None = None
) -> bytes:
    """Give what `build` gave for this key before, or call it. The key holds all that the code depends on."""
    # Users who share the folder trust only their own entries, so they must not replace each other's.
    name = hashlib.sha256(ascii([os.geteuid(), *key]).encode()).hexdigest()
    path = os.path.join(directory, name + _SUFFIX)
    with suppress(OSError):
        if code := _read(path, name):
            return code
    try:
        code = build()
    except CannotTestError as error:
        if otherwise is None:
            raise
        code = otherwise(error)
    with suppress(OSError):
        os.makedirs(directory, mode=0o700, exist_ok=True)
        _write(path, _checksum(name, code) + code)
        _prune(directory)
    return code


def _checksum(name: str, code: bytes) -> bytes:
    """Hash an entry together with its name, so that one entry cannot be passed off as another."""
    return hashlib.sha256(name.encode() + code).digest()


def _read(path: str, name: str) -> bytes | None:
    # Without O_NONBLOCK, a FIFO in an entry's place would block the open.
    with open(
        path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    ) as file:
        if not _only_we_could_write(os.fstat(file.fileno())):
            return None
        checksum, code = file.read(_DIGEST_BYTES), file.read(MAX_ENTRY_BYTES)
        if checksum != _checksum(name, code):
            return None
        with suppress(OSError):
            os.utime(file.fileno())  # for _prune; a read-only cache still serves
        return code


def _only_we_could_write(status: os.stat_result) -> bool:
    return (
        stat.S_ISREG(status.st_mode)
        and status.st_uid == os.geteuid()
        and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


def _write(path: str, entry: bytes) -> None:
    """Replace an entry at once. There is no fsync, because the checksum catches a torn entry."""
    # A draft has the suffix too, so that one left by a killed probe is pruned in time.
    draft = f"{path}.{os.urandom(8).hex()}{_SUFFIX}"
    try:
        with open(draft, "xb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            file.write(entry)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def _prune(directory: str) -> None:
    """Keep the entries that were used last."""
    entries = [os.path.join(directory, name) for name in os.listdir(directory) if name.endswith(_SUFFIX)]
    entries.sort(key=lambda path: os.lstat(path).st_mtime_ns, reverse=True)
    for path in entries[MAX_ENTRIES:]:
        with suppress(OSError):
            os.unlink(path)
