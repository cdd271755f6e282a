"""What has been done to keep new work off failed GPUs."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

Method = Literal["amd_socket", "node_condition", "taint", "device_taint"]
# Why a GPU that has failed is still offered to jobs.
Hold = Literal["dry_run", "software_suspected", "max_share", "undelivered"]


class GpuWithdrawal(Struct, frozen=True):
    """One GPU's place in scheduling. With no fields set, nothing calls for its withdrawal."""

    rules: tuple[str, ...] = ()  # those that call for it
    methods: tuple[Method, ...] = ()  # those that have it withdrawn now
    held: Hold | None = None
    message: str = ""

    @property
    def state(self) -> Literal["withdrawn", "reported"] | None:
        """The scheduler reads no node condition, so that alone keeps no Pod off the GPU."""
        if self.methods == ("node_condition",):
            return "reported"
        return "withdrawn" if self.methods else None


class NodeWithdrawal(Struct, frozen=True):
    """The state of each method that is in use."""

    errors: Mapping[Method, str | None] = {}  # None where it works
    amd_socket_polled_unix: float | None = None
    message: str = ""
