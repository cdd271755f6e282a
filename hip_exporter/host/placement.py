"""Where a GPU sits in the machine. It reads only what the kernel has cached, so it wakes no GPU."""

import contextlib
import glob
import os

from msgspec import Struct

from hip_exporter.host.pci import parse_address


class Placement(Struct, frozen=True):
    """Each is None where the firmware does not say."""

    numa_node: int | None = None
    slot: str | None = None  # the firmware's name for the physical slot, as lspci shows it


def read_placement(sysfs: str, address: str) -> Placement:
    """Give the NUMA node and the physical slot of the device at this PCI address."""
    return Placement(read_numa_node(sysfs, address), _slot(sysfs, address))


def pci_path(sysfs: str, address: str) -> list[str]:
    """List the addresses from the root port down to the device itself, as the bus's link to it does."""
    try:
        folder = os.readlink(f"{sysfs}/bus/pci/devices/{address}")
    except OSError:
        return [address]
    return [name for name in folder.split("/") if parse_address(name) == name]


def read_numa_node(sysfs: str, address: str) -> int | None:
    try:
        with open(f"{sysfs}/bus/pci/devices/{address}/numa_node", "rb") as file:
            node = int(file.read())
    except (OSError, ValueError):
        return None
    return node if node >= 0 else None


def _slot(sysfs: str, address: str) -> str | None:
    """Find the nearest slot above the device, since a card with a switch of its own is behind bridges."""
    slots, folder = {}, f"{sysfs}/bus/pci/slots"
    for name in sorted(glob.glob("*", root_dir=folder)):
        with contextlib.suppress(OSError), open(f"{folder}/{name}/address", errors="replace") as file:
            slots[file.read().strip()] = name
    # A slot's address has no function. Where the firmware gives no device number, it is the bus alone.
    names = (above.rpartition(mark)[0] for above in reversed(pci_path(sysfs, address)) for mark in ".:")
    return next((slots[name] for name in names if name in slots), None)
