"""What a sampler needs from a vendor."""

from collections.abc import Sequence
from typing import Protocol

from hip_exporter.model.sample import WHOLE_CYCLE, Sample, SampleRequest


class TelemetryError(Exception):
    """The driver cannot be asked at all. The text names the cause and the cure."""


class OutdatedError(TelemetryError):
    """Nothing is wrong, but only a new process can see what has changed."""


class Telemetry(Protocol):
    """Made from a SamplerSetup. It opens no compute context and wakes no GPU."""

    def discover(self) -> Sequence[str]:
        """List the addresses that the driver offers now, or raise TelemetryError.

        Called before each cycle, while a thread may still be blocked in `sample`. It must be cheap, and
        must not wait on any one GPU. GPUs that are to be left alone are listed too.
        """

    def sample(self, address: str, request: SampleRequest = WHOLE_CYCLE) -> Sample:
        """Read one GPU, never on two threads at once. It may block; each field fails alone."""
