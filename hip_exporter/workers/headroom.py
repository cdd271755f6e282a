"""Finds out whether the host can still give a runtime what it needs.

Runtimes abort or segfault when they are refused memory, a thread or a descriptor, often without a word. So a
probe looks ahead, and its parent knows why it died.
"""

import ctypes
import mmap
import os
import resource

from hip_exporter.model.probe import Skip

# Each is more than HIP takes to make a stream, which is a probe's hungriest step.
_SPARE_BYTES = 256 << 20
_SPARE_THREADS = 8
_SPARE_DESCRIPTORS = 100

_STACK_BYTES = 1 << 20
_Opaque = ctypes.c_uint64 * 16  # room for a pthread_attr_t or a sem_t


def find_shortage(*, memory_only: bool = False) -> Skip | None:
    """Name what the host is nearly out of, with the cure."""
    if not _has_memory():
        return Skip(
            "low_memory",
            "The host is short of memory. Free some, or lift the exporter's `ulimit -d` and `ulimit -v`.",
        )
    if memory_only:
        return None
    if not _has_descriptors():
        return Skip(
            "no_runtime",
            "The host is short of file descriptors. Raise the exporter's `ulimit -n`.",
            "shortage",
        )
    if not _has_threads():
        return Skip(
            "no_runtime",
            "The host is short of threads. Raise the exporter's TasksMax or `ulimit -u`.",
            "shortage",
        )
    return None


def _has_memory() -> bool:
    """One untouched mapping tries both limits and strict overcommit, and uses no page."""
    try:
        mmap.mmap(-1, _SPARE_BYTES, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        return False
    return True


def _has_descriptors() -> bool:
    try:
        lowest_free = os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return False
    os.close(lowest_free)
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] - lowest_free >= _SPARE_DESCRIPTORS


def _has_threads() -> bool:
    """These threads run no Python, since each of Python's would reserve 64 MiB for malloc for good."""
    libc, attributes, semaphore = ctypes.CDLL(None), _Opaque(), _Opaque()
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
    libc.sem_init(semaphore, 0, 0)
    threads = [ctypes.c_void_p() for _ in range(_SPARE_THREADS)]
    started = [
        thread
        for thread in threads
        if libc.pthread_create(ctypes.byref(thread), attributes, libc.sem_wait, semaphore) == 0
    ]
    for _ in started:
        libc.sem_post(semaphore)
    for thread in started:
        libc.pthread_join(thread, None)
    return len(started) == len(threads)
