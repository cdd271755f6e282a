"""A GPU's path to the network: its nearest RDMA ports, and the PCIe links above it and them."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct


class Hop(Struct, frozen=True):
    """One PCIe link, between a port and the device or switch below it."""

    upper: str  # PCI addresses
    lower: str
    leads_to: str  # `the GPU`, or a NIC's name
    lanes: int
    max_lanes: int  # the most that both ends can do
    transfers_per_second: float | None = None
    max_transfers_per_second: float | None = None


class Port(Struct, frozen=True):
    """One InfiniBand or RoCE port."""

    nic: str  # the kernel's name for the RDMA device, such as mlx5_0
    number: int
    address: str  # the NIC's on the PCI bus
    link_layer: Literal["infiniband", "ethernet"]
    # `unconfigured` has a link, and no subnet manager has set it up. None is unknown, or off on purpose.
    state: Literal["active", "unconfigured", "down"] | None = None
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


class Network(Struct, frozen=True):
    """What one GPU's traffic passes through."""

    ports: tuple[Port, ...] = ()  # the nearest of those that are in use
    hops: tuple[Hop, ...] = ()  # all but the GPU's own link, which its driver describes
    # These two tell what has become of a port that the GPU used to have.
    unlinked: frozenset[str] = frozenset()  # the keys of ports with no link since their driver loaded
    adapters: frozenset[str] = frozenset()  # the address of every network adapter on the bus
