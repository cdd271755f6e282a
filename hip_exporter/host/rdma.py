"""The host's InfiniBand and RoCE ports. Most of their files are answered by firmware, so a read can block."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from os.path import basename
from typing import Literal

from msgspec import Struct

from hip_exporter.host.pci import parse_address
from hip_exporter.model.network import Port, PortState

# Those that blame this port's own link. Timeouts and retries also rise when a peer dies or a job misbehaves.
_ERRORS = (
    "counters/link_downed",
    "counters/link_error_recovery",
    "counters/symbol_error",
    "counters/port_rcv_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
    "hw_counters/rx_icrc_encapsulated",
)
_LINK_LAYERS: dict[str, Literal["infiniband", "ethernet"]] = {
    "InfiniBand": "infiniband",
    "Ethernet": "ethernet",
}
# enum ib_port_state
_STATES: dict[str, PortState] = {
    "1": "down",
    "2": "unconfigured",
    "3": "unconfigured",
    "4": "active",
    "5": "active",
}
_RATE = re.compile(r"([0-9]{1,5}(?:\.[0-9])?) Gb/sec.*")
_IFF_UP = 1


class FoundPort(Struct, frozen=True):
    """A port, with what is needed to tell whether any GPU depends on it."""

    port: Port
    board: str
    has_had_link: bool  # these two are since its driver loaded
    has_carried_rdma: bool
    interfaces: frozenset[str]  # its network interfaces, and the bonds, bridges and VLANs above them


def list_nics(sysfs: str) -> list[str]:
    """Give the folder of each RDMA device. This never blocks."""
    return _entries(f"{sysfs}/class/infiniband")


def read_ports(nic: str) -> list[FoundPort]:
    """A virtual function has none, and nor has a device that is not on the PCI bus."""
    address = parse_address(basename(os.path.realpath(f"{nic}/device")))
    if address is None or os.path.lexists(f"{nic}/device/physfn"):
        return []
    found, board, own_interfaces = [], _text(f"{nic}/board_id"), _entries(f"{nic}/device/net")
    interfaces = frozenset(name for one in own_interfaces for name in _with_those_above(one))
    for folder in _entries(f"{nic}/ports", "[0-9]*"):
        if link_layer := _LINK_LAYERS.get(_text(f"{folder}/link_layer")):
            state = _STATES.get(_text(f"{folder}/state").partition(":")[0])
            if link_layer == "ethernet" and own_interfaces and all(map(_is_switched_off, own_interfaces)):
                state = None
            rate = _RATE.fullmatch(_text(f"{folder}/rate")) if state == "active" else None
            errors = {
                basename(name): count for name in _ERRORS if (count := _count(f"{folder}/{name}")) is not None
            }
            port = Port(
                basename(nic),
                int(basename(folder)),
                address,
                link_layer,
                state,
                rate and float(rate[1]) * 1e9,
                errors=errors,
            )
            has_carried_rdma = bool(_count(f"{folder}/counters/port_rcv_packets"))
            has_had_link = state == "active" or has_carried_rdma or bool(errors.get("link_downed"))
            found.append(FoundPort(port, board, has_had_link, has_carried_rdma, interfaces))
    return found


def default_interface(procfs: str) -> str | None:
    """Name the interface of the host's first default route. Ours may be a container's, so init's go first."""
    table = _text(f"{procfs}/1/net/route") or _text(f"{procfs}/net/route")
    defaults = re.findall(r"(?m)^(\S+)\s+0{8}(?:\s+\S+){4}\s+([0-9]+)\s+0{8}\b", table)
    return min(defaults, key=lambda route: int(route[1]))[0] if defaults else None


def _with_those_above(interface: str) -> Iterator[str]:
    yield basename(interface).removeprefix("upper_")
    for upper in _entries(interface, "upper_*"):
        yield from _with_those_above(upper)


def _is_switched_off(interface: str) -> bool:
    """As it is when a pod has just given it back."""
    with contextlib.suppress(ValueError):
        return not int(_text(f"{interface}/flags"), 16) & _IFF_UP
    return False


def _entries(folder: str, pattern: str = "*") -> list[str]:
    return [f"{folder}/{name}" for name in sorted(glob.glob(pattern, root_dir=folder))]


def _count(file: str) -> int | None:
    """A port without the counter may say `N/A (no PMA)`."""
    text = _text(file)
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def _text(file: str) -> str:
    with contextlib.suppress(OSError), open(file, errors="replace") as opened:
        return opened.read().strip()
    return ""
