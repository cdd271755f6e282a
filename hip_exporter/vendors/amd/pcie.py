"""The link between a card and its slot. Reading it wakes the bridges above a suspended card.

`pcie_bw` is never read, because it sleeps for a second.
"""

import os

from msgspec import Struct

from hip_exporter.host.pci import EMULATED_PORT_VENDORS
from hip_exporter.model.sample import Pcie
from hip_exporter.vendors.amd import parsers
from hip_exporter.vendors.amd.sysfs import DeviceFolder

_ATI, _AMD = 0x1002, 0x1022
_VEGA_10_DOWNSTREAM_PORT = 0x1471  # the only one with AMD's vendor id
_WIDEST_LANES = 32
_ALL_ONES_LANES = 63
_AER_KINDS = ("correctable", "nonfatal", "fatal")

_lanes = parsers.integer(0, 255)


class OffTheBusError(Exception):
    """The card's registers read as all ones."""


class Slot(Struct, frozen=True):
    card_end: str  # the path from the GPU to the card's end of the link
    max_lanes: int | None
    max_transfers_per_second: float | None


def find_slot(device: DeviceFolder) -> Slot:
    card_end = "../../" if _has_own_switch(device) else ""
    if device.get(f"{card_end}../vendor", parsers.hexadecimal) in EMULATED_PORT_VENDORS:
        return Slot(card_end, None, None)
    # sysfs links to a folder under the device's port. A plain folder, in a tree made by hand, has no port.
    ends = (card_end, f"{card_end}../") if os.path.islink(device.path) else (card_end,)
    lanes = [_real_width(device.get(f"{end}max_link_width", _lanes)) for end in ends]
    speeds = [device.get(f"{end}max_link_speed", parsers.transfers_per_second) for end in ends]
    # With one end unknown, as in many virtual machines, so is the best that the two can do.
    return Slot(
        card_end,
        min(filter(None, lanes)) if all(lanes) else None,
        min(filter(None, speeds)) if all(speeds) else None,
    )


def _has_own_switch(device: DeviceFolder) -> bool:
    """Since Vega, the GPU sits behind a switch on the card, and its own link is always at its best."""
    vendor = device.get("../vendor", parsers.hexadecimal)
    if vendor == _AMD:
        return device.get("../device", parsers.hexadecimal) == _VEGA_10_DOWNSTREAM_PORT
    return vendor == _ATI and device.get("../../vendor", parsers.hexadecimal) in (_ATI, _AMD)


def _real_width(lanes: int | None) -> int | None:
    return lanes if lanes and lanes <= _WIDEST_LANES else None


def read_pcie(device: DeviceFolder, slot: Slot) -> Pcie:
    lanes = device.get(f"{slot.card_end}current_link_width", _lanes)
    if lanes == _ALL_ONES_LANES:
        raise OffTheBusError
    lanes = _real_width(lanes)
    if lanes and slot.max_lanes and lanes > slot.max_lanes:
        slot = Slot(slot.card_end, None, None)  # a virtual machine's port, with limits that are made up
    return Pcie(
        lanes=lanes,
        max_lanes=None if _is_resting(device, lanes, slot) else slot.max_lanes,
        transfers_per_second=device.get(f"{slot.card_end}current_link_speed", parsers.transfers_per_second),
        max_transfers_per_second=slot.max_transfers_per_second,
        replays=device.get("pcie_replay_count", parsers.count),
        errors=_read_errors(device, slot),
    )


def _is_resting(device: DeviceFolder, lanes: int | None, slot: Slot) -> bool:
    """Many Radeons drop lanes at idle. Such a link must not look narrow."""
    if not lanes or not slot.max_lanes or lanes >= slot.max_lanes:
        return False
    levels = device.get("pp_dpm_pcie", parsers.link_level_lanes) or set()
    return lanes in levels and lanes < max(levels)


def _read_errors(device: DeviceFolder, slot: Slot) -> dict[str, int]:
    """Errors on the link are logged at the card's end of it, and those of transactions at the GPU."""
    errors = {}
    for kind in _AER_KINDS:
        problems = len(device.problems)
        totals = [device.get(f"{end}aer_dev_{kind}", parsers.aer_total) for end in {"", slot.card_end}]
        known = [total for total in totals if total is not None]
        if known and len(device.problems) == problems:  # half a sum would look like a counter's reset
            errors[kind] = sum(known)
    return errors
