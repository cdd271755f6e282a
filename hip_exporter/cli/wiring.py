"""What `info` shows of a GPU's place in the machine: its slot, its links, its peers and its NICs."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec import Struct

from hip_exporter.host.placement import read_placement
from hip_exporter.host.routes import Routes
from hip_exporter.model.network import Hop, Network, Port
from hip_exporter.model.peers import Route
from hip_exporter.model.sample import LinkState, Reading


class LinkEnd(Struct, frozen=True):
    """One XGMI link or NVLink."""

    index: int
    state: LinkState | None
    far_end: str | None


class Wiring(Struct, frozen=True):
    """The keys that it adds to a device's JSON."""

    numa_node: int | None
    physical_slot: str | None
    pcie_lanes: int | None
    pcie_max_lanes: int | None
    pcie_transfers_per_second: float | None
    pcie_max_transfers_per_second: float | None
    links: list[LinkEnd]
    peers: dict[str, Route]
    nics: tuple[Port, ...]
    pcie_hops: tuple[Hop, ...]


def read_wiring(sysfs: str, address: str, reading: Reading, routes: Routes) -> Wiring:
    placement, pcie, network = read_placement(sysfs, address), reading.pcie, reading.network or Network()
    return Wiring(
        numa_node=placement.numa_node,
        physical_slot=placement.slot,
        pcie_lanes=pcie.lanes,
        pcie_max_lanes=pcie.max_lanes,
        pcie_transfers_per_second=pcie.transfers_per_second,
        pcie_max_transfers_per_second=pcie.max_transfers_per_second,
        links=[LinkEnd(link.index, link.state, link.far_end) for link in reading.links.each],
        peers={
            other: route
            for pair, route in routes.items()
            for own, other in (pair, reversed(pair))
            if own == address
        },
        nics=network.ports,
        pcie_hops=network.hops,
    )


def link_lines(links: Sequence[LinkEnd]) -> Iterator[str]:
    """Describe the links, with neighbours that are alike on one line."""
    for (state, far_end), alike in itertools.groupby(links, lambda link: (link.state, link.far_end)):
        indexes = ", ".join(str(link.index) for link in alike)
        yield f"{indexes}: {state or 'state unknown'}" + (f", to {far_end}" if far_end else "")


def peer_lines(peers: dict[str, Route]) -> Iterator[str]:
    return (f"{address}: {route.describe()}" for address, route in peers.items())


def nic_lines(ports: Sequence[Port]) -> Iterator[str]:
    return (f"{port.name} ({port.address}): {port.summary}" for port in ports)


def hop_lines(hops: Sequence[Hop]) -> Iterator[str]:
    return (f"{hop.name}: {hop.state}" for hop in hops)
