"""A GPU's path to the network: its nearest RDMA ports, and the PCIe links above it and them."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

# `unconfigured` has a link, and no subnet manager has set it up.
PortState = Literal["active", "unconfigured", "down"]
THE_GPU = "the GPU"


class Hop(Struct, frozen=True):
    """One PCIe link, between a port and the device or switch below it."""

    upper: str  # PCI addresses
    lower: str
    lanes: int
    max_lanes: int  # the most that both ends can do
    transfers_per_second: float | None = None
    max_transfers_per_second: float | None = None
    leads_to: tuple[str, ...] = ()  # THE_GPU, and the names of NICs

    @property
    def is_slow(self) -> bool:
        return 0 < (self.transfers_per_second or 0) < (self.max_transfers_per_second or 0)

    @property
    def name(self) -> str:
        return f"from {self.upper} to {self.lower}, above {' and '.join(self.leads_to)}"

    @property
    def state(self) -> str:
        """Such as `x8 of x16 at 32 GT/s`."""
        lanes = f"x{self.lanes}" + (f" of x{self.max_lanes}" if self.lanes < self.max_lanes else "")
        if not self.transfers_per_second:
            return lanes
        top = f" of {(self.max_transfers_per_second or 0) / 1e9:g}" if self.is_slow else ""
        return f"{lanes} at {self.transfers_per_second / 1e9:g}{top} GT/s"


class Port(Struct, frozen=True):
    """One InfiniBand or RoCE port."""

    nic: str  # the kernel's name for the RDMA device, such as mlx5_0
    number: int
    address: str  # the NIC's on the PCI bus
    link_layer: Literal["infiniband", "ethernet"]
    state: PortState | None = None  # None is unknown, or off on purpose
    bits_per_second: float | None = None  # only while it is active
    usual_bits_per_second: float | None = None  # that of most ports like it on this host
    errors: Mapping[str, int] = {}  # by the names of the kernel's counters
    nearness: int = 0  # to the GPU; the more, the nearer

    @property
    def key(self) -> str:
        """Unlike its name, this lasts through a reload of the driver."""
        return f"{self.address} port {self.number}"

    @property
    def name(self) -> str:
        return f"{self.nic} port {self.number}"

    @property
    def summary(self) -> str:
        """Such as `InfiniBand, active at 400 Gb/s`."""
        rate = f" at {self.bits_per_second / 1e9:g} Gb/s" if self.bits_per_second else ""
        kind = "RoCE" if self.link_layer == "ethernet" else "InfiniBand"
        return f"{kind}, {self.state or 'state unknown'}{rate}"


class KnownPort(Struct, frozen=True):
    """What is remembered of a port that has served a GPU."""

    name: str
    address: str
    gpu: str  # the slot that it served
    nearness: int
    bits_per_second: float  # the best so far
    is_excused: bool = False  # a person has said not to expect it, and it has not been well since


class Network(Struct, frozen=True):
    """What one GPU's traffic passes through."""

    ports: tuple[Port, ...] = ()  # the nearest of those that are in use
    hops: tuple[Hop, ...] = ()  # all but the GPU's own link, which its driver describes
    # These two tell what has become of a port that the GPU used to have.
    unlinked: frozenset[str] = frozenset()  # the keys of ports with no link since their driver loaded
    adapters: frozenset[str] = frozenset()  # the address of every network controller on the bus
