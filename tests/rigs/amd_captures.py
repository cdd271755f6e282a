"""Builds a /sys around the public captures of real cards, which are kept beside the repository."""

import re
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from rigs import tools
from rigs.amd_tree import write_files

CAPTURES = tools.REPOSITORY.parent / "shared/captures"


def captured_files(archive, folder):
    if not (CAPTURES / archive).exists():
        pytest.skip(f"the captures of real hardware are not in {CAPTURES}")
    with tarfile.open(CAPTURES / archive) as tar:
        files = {
            member.name.partition(f"{folder}/")[2]: tar.extractfile(member).read()
            for member in tar
            if member.isfile() and f"{folder}/" in member.name and "/ip_discovery/" not in member.name
        }
    # The capturing tool padded files with NULs, which the kernel does not do.
    return {
        name: data if name.endswith("gpu_metrics") else data.rstrip(b"\0") for name, data in files.items()
    }


def _under(prefix, files):
    return {match[1]: data for name, data in files.items() if (match := re.fullmatch(f"{prefix}/(.*)", name))}


def _bind(root, address, files):
    device, driver = root / f"devices/pci0000:00/{address}", root / "bus/pci/drivers/amdgpu"
    write_files(device, {"vendor": "0x1002", "class": "0x030000", **files})
    for link, target in {
        root / f"bus/pci/devices/{address}": device,
        driver / address: device,
        device / "driver": driver,
    }.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    return device


def captured_card(root, archive, card):
    """Give its `root`, `address` and `folder`."""
    root, files = Path(root), captured_files(archive, card)
    device = _under(r"card\d/device", files)
    address = re.search(rb"PCI_SLOT_NAME=(\S+)", device["uevent"])[1].decode()
    write_files(root / "class/kfd/kfd", _under("kfd", files))
    return SimpleNamespace(root=root, address=address, folder=_bind(root, address, device))


def captured_topology(root, name, device_files):
    """These captures hold no device folders, so each card gets the synthetic `device_files`."""
    root, nodes = Path(root), _under("(?:topology/)?nodes", captured_files("k8s-device-plugin.tar.xz", name))
    write_files(root / "class/kfd/kfd/topology/nodes", nodes)
    locations = (re.search(rb"location_id (\d+)", data) for data in nodes.values())
    buses = sorted({int(found[1]) >> 8 for found in locations if found} - {0})
    addresses = [f"0000:{bus:02x}:00.0" for bus in buses]
    for address in addresses:
        _bind(root, address, device_files)
    return SimpleNamespace(root=root, addresses=addresses)
