"""Finds each GPU's path to the network, inside a sampler.

A NIC whose firmware hangs must cost no GPU its readings. So each is read on a thread of its own, and the
state of one that has not answered is unknown until it does.
"""

import contextlib
import os
import threading
import time
from collections import Counter, defaultdict

from msgspec.structs import replace

from hip_exporter.host.pcie_hops import links_above, read_hop
from hip_exporter.host.placement import read_numa_node
from hip_exporter.host.rdma import FoundPort, default_interface, list_nics, read_ports
from hip_exporter.model.network import THE_GPU, Hop, Network, Port

_PATIENCE_SECONDS = 0.25
_ADAPTER_CLASSES = (b"0x02", b"0x0c06")  # network controllers, and older InfiniBand ones
_BEHIND_ONE_SWITCH = 2  # folders in common: the root complex and a root port
_LEAST_ALIKE = 3  # ports, for most of them to say what rate is usual


class _Read(threading.Thread):
    """One read of a NIC's ports. They stay None if it fails."""

    def __init__(self, nic: str) -> None:
        super().__init__(daemon=True)
        self._nic = nic
        self.ports: list[FoundPort] | None = None
        self.start()

    def run(self) -> None:
        with contextlib.suppress(Exception):
            self.ports = read_ports(self._nic)


class NetworkWatch:
    """Reads the host's ports once in each cycle, and then gives each GPU its own."""

    def __init__(self, sysfs: str, procfs: str) -> None:
        self._sysfs, self._procfs = sysfs, procfs
        self._reads: dict[str, _Read] = {}
        self._ports: dict[str, list[FoundPort]] = {}
        self._found: list[FoundPort] = []
        self._management: set[str] = set()  # it is kept, since a port that goes down loses its route
        self._is_adapter: dict[str, bool] = {}  # of each device on the bus
        self._adapters = frozenset[str]()
        self._networks: dict[str, Network] = {}

    def begin_cycle(self) -> None:
        """Read the ports, and forget the last cycle's paths."""
        found = self._read_nics()
        if ethernet := [one for one in found if one.port.link_layer == "ethernet"]:
            default = default_interface(self._procfs)
            self._management |= {one.port.key for one in ethernet if default in one.interfaces}
        self._found = _with_usual_rates([one for one in found if one.port.key not in self._management])
        self._adapters, self._networks = self._list_adapters(), {}

    def of(self, gpu: str, *, is_awake: bool) -> Network:
        """Give a GPU's path in this cycle. Reading the hops would wake the bridges of one that sleeps."""
        if gpu not in self._networks:
            ports = self._nearest_ports(gpu)
            unlinked = frozenset(
                one.port.key for one in self._found if one.port.state and not one.has_had_link
            )
            self._networks[gpu] = Network(
                ports, self._hops(gpu, ports) if is_awake else (), unlinked, self._adapters
            )
        return self._networks[gpu]

    def _read_nics(self) -> list[FoundPort]:
        """A NIC that is merely slow is given one cycle late."""
        nics = list_nics(self._sysfs)
        self._ports = {nic: [_unanswered(one) for one in self._ports.get(nic, ())] for nic in nics}
        self._take_answers()
        asked = {nic: _Read(nic) for nic in nics if nic not in self._reads}
        self._reads |= asked
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for read in asked.values():
            read.join(deadline - time.monotonic())
        self._take_answers()
        return [one for nic in nics for one in self._ports[nic]]

    def _take_answers(self) -> None:
        for nic in [nic for nic, read in self._reads.items() if not read.is_alive()]:
            if (ports := self._reads.pop(nic).ports) is not None:
                self._ports[nic] = ports

    def _nearest_ports(self, gpu: str) -> tuple[Port, ...]:
        """Ethernet away from the GPU's switch counts once it has carried RDMA. InfiniBand wins a tie."""
        ports = []
        for one in self._found:
            ends, is_infiniband = (gpu, one.port.address), one.port.link_layer == "infiniband"
            shared = len(self._folders_above(gpu) & self._folders_above(one.port.address))
            if one.has_had_link and (is_infiniband or one.has_carried_rdma or shared >= _BEHIND_ONE_SWITCH):
                on_one_socket = len({read_numa_node(self._sysfs, end) for end in ends}) == 1
                ports.append(replace(one.port, nearness=4 * shared + 2 * on_one_socket + is_infiniband))
        nearest = max((port.nearness for port in ports), default=0)
        return tuple(port for port in ports if port.nearness == nearest)

    def _folders_above(self, address: str) -> set[str]:
        """Name a device's root complex and bridges, which the bus's link to it spells out."""
        try:
            target = os.readlink(f"{self._sysfs}/bus/pci/devices/{address}")
        except OSError:
            return set()
        return {name for name in target.split("/")[:-1] if ":" in name}

    def _hops(self, gpu: str, ports: tuple[Port, ...]) -> tuple[Hop, ...]:
        leads_to = defaultdict[tuple[str, str], list[str]](list)
        for link in links_above(self._sysfs, gpu)[:-1]:
            leads_to[link].append(THE_GPU)
        for nic, address in {port.nic: port.address for port in ports}.items():
            for link in links_above(self._sysfs, address):
                leads_to[link].append(nic)
        return tuple(
            replace(hop, leads_to=tuple(names))
            for link, names in leads_to.items()
            if (hop := read_hop(self._sysfs, *link))
        )

    def _list_adapters(self) -> frozenset[str]:
        devices = f"{self._sysfs}/bus/pci/devices"
        with contextlib.suppress(OSError):
            addresses = os.listdir(devices)
            self._is_adapter = {
                one: self._is_adapter[one] if one in self._is_adapter else _is_adapter(f"{devices}/{one}")
                for one in addresses
            }
        return frozenset(one for one, is_adapter in self._is_adapter.items() if is_adapter)


def _unanswered(found: FoundPort) -> FoundPort:
    return replace(found, port=replace(found.port, state=None, bits_per_second=None, errors={}))


def _is_adapter(device: str) -> bool:
    with contextlib.suppress(OSError), open(f"{device}/class", "rb") as file:
        return file.read().startswith(_ADAPTER_CLASSES)
    return True  # it is there, whatever it is


def _with_usual_rates(found: list[FoundPort]) -> list[FoundPort]:
    """A port that came up slow has never shown its own best rate, but its like have."""

    def kind(one: FoundPort) -> tuple[object, ...]:
        return one.board, one.port.link_layer, one.port.address.rpartition(".")[2], one.port.number

    rates = defaultdict[tuple[object, ...], Counter[float]](Counter)
    for one in found:
        if one.board and one.port.bits_per_second:
            rates[kind(one)][one.port.bits_per_second] += 1
    usual = {
        alike: rate
        for alike, counts in rates.items()
        for rate, count in counts.items()
        if 2 * count > counts.total() >= _LEAST_ALIKE
    }
    return [replace(one, port=replace(one.port, usual_bits_per_second=usual.get(kind(one)))) for one in found]
