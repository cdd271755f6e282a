"""The part of a Runtime that is the same for HIP and CUDA."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import addressof, c_float, c_size_t, c_ubyte, c_uint64, c_void_p, sizeof

from hip_exporter.model.device import Properties
from hip_exporter.vendors.compute.gpu_api import STREAM_NON_BLOCKING, Calls, HostFunction, Status
from hip_exporter.vendors.compute.library import Library
from hip_exporter.vendors.cpu.limits import usable_bytes
from hip_exporter.vendors.products import MatrixLibrary
from hip_exporter.vendors.runtime import CannotTestError, Direction, HostBuffer

_SPIN_SECONDS = 0.001
_LONGEST_NAP_SECONDS = 0.5
_EVENT_SKEW_SECONDS = 0.001  # HIP may stamp two close events in reverse (ROCm/rocm-systems#9375)


class GpuRuntime(ABC):
    """Drives one GPU through the calls that HIP and CUDA share.

    Nothing is torn down: the process's exit frees it all, and a hung device cannot block that path.
    """

    properties: Properties

    def __init__(self, library: Library, calls: Calls) -> None:
        self._library = library
        self._calls = calls
        self._stream = 0
        self._modules: list[int] = []  # the overlay first
        self._kernels: dict[str, int] = {}
        self._spare_events: list[int] = []
        self._borrowed: list[object] = []  # what the library may still point to

    @abstractmethod
    def _open_context(self) -> None: ...

    @abstractmethod
    def _allow_shared(self, kernel: int, size_bytes: int) -> None:
        """Let a kernel be launched with this much dynamic shared memory."""

    def load(self, code: bytes, overlay: bytes = b"") -> None:
        if not self._stream:
            self._open_context()
            self._stream = self._library.get(self._calls.create_stream, STREAM_NON_BLOCKING)
        self._borrowed += (code, overlay)
        self._modules = [self._library.get(self._calls.load_module, each) for each in (overlay, code) if each]
        self._kernels = {}

    def has_kernel(self, kernel: str) -> bool:
        for module in self._modules:
            if kernel in self._kernels:
                break
            handle, name = c_void_p(), kernel.encode()
            self._library.call(self._calls.find_kernel, handle, module, name, allow=(Status.NOT_FOUND,))
            if handle.value:
                self._kernels[kernel] = handle.value
        return kernel in self._kernels

    def tensor_map(self, address: int, rows: int, columns: int, box_rows: int, box_columns: int) -> bytes:
        raise CannotTestError("unsupported", "This GPU has no tensor memory accelerator.")

    def open_matrix_library(self) -> MatrixLibrary:
        raise CannotTestError("unsupported", "No matrix library is known for this GPU.")

    def free_bytes(self) -> int:
        unused = self._library.get(self._calls.memory_info, c_size_t())
        return min(unused, usable_bytes()) if self.properties.integrated else unused

    def allocate(self, size_bytes: int) -> int:
        return self._library.get(self._calls.allocate, size_bytes)

    def free(self, address: int) -> None:
        self.wait()  # the call itself may spin, and the parent knows a hang by its sleep
        self._library.call(self._calls.free, address)

    def allocate_host(self, size_bytes: int) -> HostBuffer:
        address = self._library.get(self._calls.allocate_host, size_bytes, 0)
        return HostBuffer(address, memoryview((c_ubyte * size_bytes).from_address(address)).cast("B"))

    def copy(self, direction: Direction, destination: int, source: int, size_bytes: int) -> None:
        self._library.call(getattr(self._calls, direction), destination, source, size_bytes, self._stream)

    def launch(self, kernel: str, blocks: int, threads: int, *arguments: int, shared_bytes: int = 0) -> None:
        if not self.has_kernel(kernel):
            self._library.get(self._calls.find_kernel, self._modules[0], kernel.encode())  # for its error
        if shared_bytes:
            self._allow_shared(self._kernels[kernel], shared_bytes)
        values = (c_uint64 * len(arguments))(*arguments)
        first = addressof(values)
        pointers = (c_void_p * len(arguments))(*range(first, first + sizeof(values), sizeof(c_uint64)))
        shape = (blocks, 1, 1, threads, 1, 1, shared_bytes)
        self._library.call(self._calls.launch, self._kernels[kernel], *shape, self._stream, pointers, None)

    def call_back(self, function: Callable[[], None]) -> None:
        native = HostFunction(lambda _: function())
        self._borrowed.append(native)
        self._library.call(self._calls.launch_host_function, self._stream, native, None)

    def mark(self) -> int:
        event = (
            self._spare_events.pop() if self._spare_events else self._library.get(self._calls.create_event, 0)
        )
        self._library.call(self._calls.record_event, event, self._stream)
        return event

    def wait(self) -> None:
        started = time.monotonic()
        while self._library.call(self._calls.query_stream, self._stream, allow=(Status.NOT_READY,)):
            if (waited_seconds := time.monotonic() - started) > _SPIN_SECONDS:
                time.sleep(min(waited_seconds / 32, _LONGEST_NAP_SECONDS))

    def elapsed_seconds(self, start: int, end: int) -> float:
        milliseconds = c_float()
        self._library.call(self._calls.elapsed_time, milliseconds, start, end)
        self._spare_events += (start, end)
        seconds = milliseconds.value / 1000
        return 0.0 if -_EVENT_SKEW_SECONDS < seconds < 0 else seconds
