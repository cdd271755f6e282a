"""Keeps the daemon and `check` from probing one GPU at the same moment."""

import contextlib
import fcntl
import os


def try_lock(sysfs: str, address: str) -> int | None:
    """Give a descriptor that holds the GPU's lock until it is closed, or None if another has the lock.

    The lock is on the GPU's own sysfs folder. Any user can take it, a container shares it by mounting the
    host's /sys, and nothing is left behind. A device with no such folder locks the nearest one above.
    """
    path = os.path.abspath(os.path.join(sysfs, "bus/pci/devices", address))
    while not os.access(path, os.R_OK):
        path = os.path.dirname(path)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(sysfs: str, address: str) -> bool:
    """Whether some probe holds the GPU's lock. If that cannot be told, it is taken to."""
    with contextlib.suppress(OSError):
        if (lock := try_lock(sysfs, address)) is not None:
            os.close(lock)
            return False
    return True
