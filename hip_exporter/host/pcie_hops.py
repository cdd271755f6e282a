"""The PCIe links from the CPU to a device. These reads go to hardware, so only a sampler makes them."""

import contextlib
import re

from hip_exporter.host.pci import EMULATED_PORT_VENDORS
from hip_exporter.host.placement import pci_path
from hip_exporter.model.network import Hop

_WIDEST_LANES = 32  # a device that has gone reads 63, and a bridge with no link of its own 0 or 255
_NUMBER = re.compile(r"[0-9]{1,3}(\.[0-9])?")
_ATI, _VEGA_10_UPSTREAM_PORT = 0x1002, (0x1022, 0x1470)


def links_above(sysfs: str, address: str) -> list[tuple[str, str]]:
    """Give both ends of each link, the device's own last. No link joins the two ports of one switch."""
    path = pci_path(sysfs, address)
    path = path[len(path) % 2 :]
    return list(zip(path[::2], path[1::2], strict=True))


def read_hop(sysfs: str, upper: str, lower: str) -> Hop | None:
    """Give None for a link that is asleep, made up by a hypervisor, or an AMD card's own."""

    def text(end: str, name: str) -> str:
        with contextlib.suppress(OSError), open(f"{sysfs}/bus/pci/devices/{end}/{name}", "rb") as file:
            return file.read().decode(errors="replace").strip()
        return ""

    def number(end: str, name: str) -> float:
        return float(found[0]) if (found := _NUMBER.match(text(end, name))) else 0

    def id_of(end: str, name: str) -> int | None:
        return int(found, 16) if re.fullmatch("0x[0-9a-f]{4}", found := text(end, name)) else None

    vendor = id_of(lower, "vendor")
    if (
        text(lower, "power/runtime_status").startswith("suspend")  # a read would wake it
        or id_of(upper, "vendor") in EMULATED_PORT_VENDORS
        or vendor == _ATI
        or (vendor, id_of(lower, "device")) == _VEGA_10_UPSTREAM_PORT
    ):
        return None
    lanes, widest = (
        number(lower, "current_link_width"),
        min(number(end, "max_link_width") for end in (upper, lower)),
    )
    if not 0 < lanes <= widest <= _WIDEST_LANES:
        return None
    speed, fastest = (
        number(lower, "current_link_speed"),
        min(number(end, "max_link_speed") for end in (upper, lower)),
    )
    return Hop(upper, lower, int(lanes), int(widest), speed * 1e9 or None, fastest * 1e9 or None)
