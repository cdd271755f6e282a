"""What a check needs from a vendor."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol, TypeVar

from hip_exporter.model.device import Properties
from hip_exporter.model.probe import CallFailure, Obstacle, Skip, SkipReason
from hip_exporter.vendors.products import MatrixLibrary

Direction = Literal["host_to_device", "device_to_host", "device_to_device"]


Peer = TypeVar("Peer", bound="PeerRuntime")


class CannotTestError(Exception):
    """Something other than the GPU's health stands in the way."""

    def __init__(
        self,
        reason: SkipReason,
        message: str,
        failure: CallFailure | None = None,
        obstacle: Obstacle | None = None,
    ) -> None:
        super().__init__(message)
        self.skip = Skip(reason, message, obstacle)
        self.failure = failure


Fallback = Callable[[CannotTestError], bytes]


class CallError(Exception):
    """A runtime call failed in a way that may be the GPU's fault."""

    def __init__(self, failure: CallFailure) -> None:
        super().__init__(f"{failure.call}: {failure.name}")
        self.failure = failure


class HostBuffer(NamedTuple):
    """Pinned host memory. Copies and kernels take its address; Python reads and writes its bytes."""

    address: int
    view: memoryview


class Runtime(Protocol):
    """One device and one stream. Work is queued in order, and is done only after `wait`.

    Any method may raise CannotTestError or CallError.
    """

    @property
    def properties(self) -> Properties:
        """Describe the device. This opens no context."""

    @property
    def most_shared_bytes(self) -> int:
        """Give all the shared memory that one block may have."""

    def compile(self, source: str, otherwise: Fallback | None = None) -> bytes:
        """Build the source for this device, or take it from the cache. Opens no context.

        If the build fails, `otherwise` gets the error, and what it gives is cached in the code's place.
        """

    def load(self, code: bytes, overlay: bytes = b"") -> None:
        """Open the context, if it is not open, and make the code's kernels ready to launch.

        `overlay` is a second module, whose kernels take the place of those with the same names.
        """

    def has_kernel(self, kernel: str) -> bool:
        """Say whether the loaded code has this kernel, and make it ready, so that its launch is prompt."""

    def tensor_map(self, address: int, rows: int, columns: int, box_rows: int, box_columns: int) -> bytes:
        """Describe a matrix of 32-bit words to NVIDIA's tensor memory accelerator, which copies boxes."""

    def open_matrix_library(self) -> MatrixLibrary:
        """Load the library that `properties.matrix_library` names. It works on this runtime's stream."""

    def free_bytes(self) -> int:
        """Give the free memory. An integrated device has no more than the host and our cgroups have."""

    def allocate(self, size_bytes: int) -> int:
        """Give a device address. Out of memory is a CannotTestError."""

    def free(self, address: int) -> None:
        """Wait for the stream, as `wait` does, and then free an allocation."""

    def allocate_host(self, size_bytes: int) -> HostBuffer:
        """Allocate pinned host memory, which lasts as long as the process."""

    def copy(self, direction: Direction, destination: int, source: int, size_bytes: int) -> None: ...

    def launch(self, kernel: str, blocks: int, threads: int, *arguments: int, shared_bytes: int = 0) -> None:
        """Queue a kernel with this much dynamic shared memory. Each argument is 64 bits wide."""

    def call_back(self, function: Callable[[], None]) -> None:
        """Have the host run `function` when the stream gets here."""

    def mark(self) -> int:
        """Record a device event, and give its handle."""

    def wait(self) -> None:
        """Wait until the stream is empty. If it never is, the probe's parent ends the process."""

    def elapsed_seconds(self, start: int, end: int) -> float:
        """Give the time between two marks that the stream has passed. It uses both up."""


class PeerRuntime(Runtime, Protocol):
    """One of two GPUs that a process has open. Its work goes to whichever was last loaded or made current."""

    def make_current(self) -> None:
        """Send this thread's calls to this GPU, whose context must be open."""

    def can_reach(self: Peer, peer: Peer) -> bool:
        """Say whether this GPU can be given the peer's memory. This opens no context."""

    def reach(self: Peer, peer: Peer) -> None:
        """Let this GPU read and write the peer's memory, but not the reverse."""

    def copy_between(
        self: Peer, receiver: Peer, destination: int, sender: Peer, source: int, size_bytes: int
    ) -> None:
        """Queue a copy on this GPU, which is either end. Without `reach` it goes through the host."""
