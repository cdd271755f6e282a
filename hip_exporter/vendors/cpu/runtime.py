"""The Runtime for the cpu device. A compute unit is a core in this process's affinity mask."""

import ctypes
import errno
import mmap
import os
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from ctypes import c_uint32, c_uint64, c_void_p

from hip_exporter.model.device import CPU_ADDRESS
from hip_exporter.model.probe import CallFailure, ProbeRequest
from hip_exporter.vendors.compute.library import call_site
from hip_exporter.vendors.cpu.compiler import build_library
from hip_exporter.vendors.cpu.limits import host_properties, usable_bytes
from hip_exporter.vendors.products import MatrixLibrary
from hip_exporter.vendors.runtime import CannotTestError, Direction, Fallback, HostBuffer

_Arguments = c_uint64 * 16  # as kernels/host.h takes them
_MAX_CORES_AT_ONCE = 4


def _open_module(code: bytes) -> ctypes.CDLL:
    # Loading from memory runs the very bytes that were checked, and works where /tmp is noexec.
    # The descriptor stays open, because the loader would take its next holder for the same library.
    # Python builds for old C libraries, such as conda's, have no os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"kernels", 0)
    if descriptor < 0:
        raise CannotTestError("no_runtime", f"memfd_create failed: {os.strerror(ctypes.get_errno())}.")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(code)
    try:
        module = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
    except OSError as error:
        message = f"The compiled kernels do not load ({error}). Set CXX to this machine's own compiler."
        raise CannotTestError("no_runtime", message) from None
    module.host_run_blocks.argtypes = (c_void_p, _Arguments, *[c_uint32] * 4)
    return module


class CpuRuntime:
    """Runs the kernels on the host's cores.

    One thread is the stream. A few more visit each core in turn, so that a large host is never swamped.
    """

    most_shared_bytes = 64 << 10

    def __init__(self, request: ProbeRequest) -> None:
        self._cores = sorted(os.sched_getaffinity(0))
        self.properties = host_properties(self._cores)
        self._cache_directory = request.cache_directory
        self._stream = futures.ThreadPoolExecutor(1)
        self._visitors = futures.ThreadPoolExecutor(_MAX_CORES_AT_ONCE)
        self._queued: list[futures.Future[object]] = []
        self._marks: dict[int, futures.Future[float]] = {}
        self._memory: dict[int, mmap.mmap] = {}
        self._kernels: ctypes.CDLL | None = None
        self._overlay: ctypes.CDLL | None = None

    def compile(self, source: str, otherwise: Fallback | None = None) -> bytes:
        return build_library(source, self._cache_directory, otherwise)

    def load(self, code: bytes, overlay: bytes = b"") -> None:
        self._kernels, self._overlay = _open_module(code), _open_module(overlay) if overlay else None

    def has_kernel(self, kernel: str) -> bool:
        return hasattr(self._overlay, kernel) or hasattr(self._kernels, kernel)

    def tensor_map(self, address: int, rows: int, columns: int, box_rows: int, box_columns: int) -> bytes:
        raise CannotTestError("unsupported", "The cpu device has no tensor memory accelerator.")

    def open_matrix_library(self) -> MatrixLibrary:
        raise CannotTestError("unsupported", "The cpu device has no matrix library.")

    def free_bytes(self) -> int:
        return usable_bytes()

    def allocate(self, size_bytes: int) -> int:
        # The kernel would grant more than it has, and kill someone later.
        if size_bytes > usable_bytes():
            raise _refusal("mmap", errno.ENOMEM, call_site())
        try:
            memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
        except OSError as error:
            raise _refusal("mmap", error.errno or errno.ENOMEM, call_site()) from None
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._memory[address] = memory
        return address

    def free(self, address: int) -> None:
        self.wait()
        self._memory.pop(address).close()

    def allocate_host(self, size_bytes: int) -> HostBuffer:
        address = self.allocate(size_bytes)
        return HostBuffer(address, memoryview(self._memory[address]))

    def copy(self, direction: Direction, destination: int, source: int, size_bytes: int) -> None:
        self._queued.append(self._stream.submit(ctypes.memmove, destination, source, size_bytes))

    def launch(self, kernel: str, blocks: int, threads: int, *arguments: int, shared_bytes: int = 0) -> None:
        module = self._overlay if hasattr(self._overlay, kernel) else self._kernels
        if module is None:
            raise CannotTestError("no_runtime", "No kernels are loaded.")
        run_blocks, function = module.host_run_blocks, getattr(module, kernel)
        words, step = _Arguments(*arguments), len(self._cores)

        def visit(first_block: int) -> None:
            # If the core has been taken from us, its blocks run elsewhere, and they report where.
            with suppress(OSError):
                os.sched_setaffinity(0, {self._cores[first_block]})
            if code := run_blocks(function, words, first_block, step, blocks, threads):
                raise _refusal("host_run_blocks", code, call_site())

        self._queued.append(
            self._stream.submit(lambda: [*self._visitors.map(visit, range(min(blocks, step)))])
        )

    def call_back(self, function: Callable[[], None]) -> None:
        self._queued.append(self._stream.submit(function))

    def mark(self) -> int:
        reached = self._stream.submit(time.perf_counter)
        self._marks[id(reached)] = reached
        return id(reached)

    def wait(self) -> None:
        self._stream.submit(lambda: None).result()
        queued, self._queued = self._queued, []
        for work in queued:
            work.result()

    def elapsed_seconds(self, start: int, end: int) -> float:
        return self._marks.pop(end).result(0) - self._marks.pop(start).result(0)


def _refusal(call: str, code: int, site: str) -> CannotTestError:
    failure = CallFailure(call, code, errno.errorcode[code], os.strerror(code), site, CPU_ADDRESS)
    if code == errno.ENOMEM:
        message = f"Too little memory is free ({call} gave ENOMEM). Free some, or raise this process's limit."
        return CannotTestError("low_memory", message, failure)
    message = f"{call} gave {failure.name}. Please report this as a bug in hip-exporter."
    return CannotTestError("inconclusive", message, failure)
