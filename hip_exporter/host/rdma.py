"""The host's InfiniBand and RoCE ports. Most of their files are answered by firmware, so a read can block."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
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


def list_nics(sysfs: str) -> list[Path]:
    """Give the folder of each RDMA device. This never blocks."""
    return sorted(Path(sysfs, "class/infiniband").glob("*"))


def read_ports(nic: Path) -> list[FoundPort]:
    """A virtual function has none, and nor has a device that is not on the PCI bus."""
    address = parse_address(os.path.basename(os.path.realpath(nic / "device")))
    if address is None or os.path.lexists(nic / "device/physfn"):
        return []
    found, board, own_interfaces = [], _text(nic / "board_id"), list(nic.glob("device/net/*"))
    interfaces = frozenset(name for one in own_interfaces for name in _with_those_above(one))
    for folder in sorted(nic.glob("ports/[0-9]*")):
        if link_layer := _LINK_LAYERS.get(_text(folder / "link_layer")):
            state = _STATES.get(_text(folder / "state").partition(":")[0])
            if link_layer == "ethernet" and own_interfaces and all(map(_is_switched_off, own_interfaces)):
                state = None
            rate = _RATE.fullmatch(_text(folder / "rate")) if state == "active" else None
            errors = {
                Path(name).name: count for name in _ERRORS if (count := _count(folder / name)) is not None
            }
            port = Port(
                nic.name,
                int(folder.name),
                address,
                link_layer,
                state,
                rate and float(rate[1]) * 1e9,
                errors=errors,
            )
            has_carried_rdma = bool(_count(folder / "counters/port_rcv_packets"))
            has_had_link = state == "active" or has_carried_rdma or bool(errors.get("link_downed"))
            found.append(FoundPort(port, board, has_had_link, has_carried_rdma, interfaces))
    return found


def default_interface(procfs: str) -> str | None:
    """Name the interface of the host's first default route. Ours may be a container's, so init's go first."""
    table = _text(Path(procfs, "1/net/route")) or _text(Path(procfs, "net/route"))
    defaults = re.findall(r"(?m)^(\S+)\s+0{8}(?:\s+\S+){4}\s+([0-9]+)\s+0{8}\b", table)
    return min(defaults, key=lambda route: int(route[1]))[0] if defaults else None


def _with_those_above(interface: Path) -> Iterator[str]:
    yield interface.name.removeprefix("upper_")
    for upper in interface.glob("upper_*"):
        yield from _with_those_above(upper)


def _is_switched_off(interface: Path) -> bool:
    """As it is when a pod has just given it back."""
    with contextlib.suppress(ValueError):
        return not int(_text(interface / "flags"), 16) & _IFF_UP
    return False


def _count(file: Path) -> int | None:
    """A port without the counter may say `N/A (no PMA)`."""
    text = _text(file)
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
