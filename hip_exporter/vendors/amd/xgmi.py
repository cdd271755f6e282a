"""The XGMI links between the cards of a hive.

Their errors are the ECC block `xgmi_wafl`. `xgmi_error` is never read, because reading clears it.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping

from hip_exporter.model.sample import Link, Links, LinkState
from hip_exporter.vendors.amd.board import Board
from hip_exporter.vendors.amd.gpu_metrics import Table
from hip_exporter.vendors.amd.sysfs import read_shared

FarEnds = Mapping[str, Mapping[int, str]]  # by address and port, the address of the card at the other end

_UP = 1
_STATES: dict[int, LinkState] = {_UP: "up", 0: "down"}
_TRAFFIC_KIB = {"receive": "xgmi_read_data_acc", "transmit": "xgmi_write_data_acc"}
_PORTS = 8
_WIRE = re.compile(rb"([0-9a-f]{2}):([0-9a-f]{2}) -> +([0-9a-f]{2}):")  # node:port -> node:port


def read_far_ends(sysfs: str, addresses: Iterable[str]) -> FarEnds:
    """Read the wiring that the driver noted when the hive formed. A port's number is its link's index."""
    wires: dict[str, dict[int, tuple[bytes, bytes]]] = {}
    cards: dict[tuple[bytes, bytes], str] = {}  # by hive and node
    for address in addresses:
        with contextlib.suppress(OSError):
            device = f"{sysfs}/bus/pci/devices/{address}"
            listed = _WIRE.findall(read_shared(f"{device}/xgmi_port_num"))
            hive = read_shared(f"{device}/xgmi_hive_info/xgmi_hive_id")
            wires[address] = {int(port, 16): (hive, far_node) for _, port, far_node in listed}
            cards.update({(hive, node): address for node, _, _ in listed})
    return {
        address: {port: cards[far] for port, far in ports.items() if far in cards}
        for address, ports in wires.items()
    }


def read_links(table: Table, board: Board, far_ends: Mapping[int, str], itemized: bool) -> Links:
    """A link that is not fitted is left out."""
    status = table.instances("xgmi_link_status")
    found = list(status.values())
    # A guest cannot read the links' registers, and its driver may call every port down, wired or not.
    if board.virtual_function:
        return Links()
    # A card outside any hive has no peer. Before Linux 6.19 the driver calls its unused ports down.
    if found and board.hive is None and _UP not in found:
        return Links(itemized=itemized, none_listed=True)
    traffic = {direction: kib for direction, name in _TRAFFIC_KIB.items() if (kib := table.instances(name))}
    each = [
        Link(index, _STATES[code], far_ends.get(index)) for index, code in status.items() if code in _STATES
    ]
    states: dict[str, int] = {state: found.count(code) for code, state in _STATES.items()} if each else {}
    if itemized:
        # Layouts before 1.7 have no states, and there a link shows by its traffic.
        indexes = [link.index for link in each] or [
            index for index in range(_PORTS) if any(kib.get(index) for kib in traffic.values())
        ]
        each = [
            Link(
                index,
                _STATES.get(status.get(index, -1)),
                far_ends.get(index),
                traffic_bytes={way: 1024 * kib[index] for way, kib in traffic.items() if index in kib},
            )
            for index in indexes
        ]
    return Links(
        states=states,
        traffic_bytes={direction: 1024 * sum(kib.values()) for direction, kib in traffic.items()},
        each=tuple(each),
        itemized=itemized,
    )
