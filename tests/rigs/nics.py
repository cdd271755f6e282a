"""Made-up RDMA NICs and PCIe switches, in the /sys of an AmdTree or a FakeNvml.

nic = add_nic(tree.root, "mlx5_0", beside=gpu.address)
nic.flap(3)  # nic_errors, at the next sample
nic.go_down()  # nic_down, after health.link_for
"""

import os
import shutil
from pathlib import Path

from rigs.amd_tree import write_files

_ERRORS = (
    "link_downed",
    "link_error_recovery",
    "symbol_error",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
)
_LINK = {
    "current_link_width": 16,
    "max_link_width": 16,
    "current_link_speed": "32.0 GT/s PCIe",
    "max_link_speed": "32.0 GT/s PCIe",
}


def write(path, contents):
    """Replace one file at once."""
    staged = path.with_name(f".{path.name}")
    staged.write_text(f"{contents}\n")
    staged.replace(path)


def add_device(sysfs, parent, address=None, **files):
    """Add a PCI device below the folder `parent`, and give its folder. By default it is a bridge."""
    on_bus = Path(sysfs, "bus/pci/devices")
    on_bus.mkdir(parents=True, exist_ok=True)
    free = (f"0009:{bus:02x}:00.0" for bus in range(1, 256))
    folder = parent / (address or next(one for one in free if not (on_bus / one).is_symlink()))
    write_files(folder, {"vendor": "0x1000", "class": "0x060400", "numa_node": 0, **_LINK, **files})
    (on_bus / folder.name).symlink_to(os.path.relpath(folder, on_bus))
    return folder


def add_root_port(sysfs, root_complex="pci0009:00"):
    return add_device(sysfs, Path(sysfs, "devices", root_complex), vendor="0x8086")


def add_nic(sysfs, name, beside=None, **options):
    """Add a NIC on a root port of its own, in the root complex of the GPU at the address `beside`."""
    folders = Path(sysfs, "bus/pci/devices", beside).resolve().parts if beside else ()
    root_complex = next((one for one in folders if one.startswith("pci0")), "pci0009:00")
    return Nic(sysfs, name, add_root_port(sysfs, root_complex), **options)


class Switch:
    """A PCIe switch on a root port of its own. `upstream` is the folder of the port that faces the CPU."""

    def __init__(self, sysfs, root_complex="pci0009:00"):
        self.sysfs = Path(sysfs)
        self.upstream = add_device(sysfs, add_root_port(sysfs, root_complex))

    def new_port(self):
        return add_device(self.sysfs, self.upstream)

    def add_nic(self, name, **options):
        return Nic(self.sysfs, name, self.new_port(), **options)

    def take_in(self, gpu):
        """Move one of FakeNvml's GPUs below the switch."""
        gpu.device = gpu.device.rename(self.new_port() / gpu.address)
        (self.sysfs / "bus/pci/devices" / gpu.address).unlink()
        (self.sysfs / "bus/pci/devices" / gpu.address).symlink_to(gpu.device)


class Nic:
    """One port, which is up. `files` take the place of the made-up ones in its folder."""

    def __init__(self, sysfs, name, parent, link_layer="InfiniBand", gigabits=400, numa_node=0, files=None):
        self.sysfs, self.name = Path(sysfs), name
        self.device = add_device(sysfs, parent, vendor="0x15b3", numa_node=numa_node, **{"class": "0x020700"})
        self.address, self.folder = self.device.name, self.device / "infiniband" / name
        self.port = self.folder / "ports/1"
        made_up = {
            "board_id": "MT_0000000838",
            "ports/1/link_layer": link_layer,
            "ports/1/state": "4: ACTIVE",
            "ports/1/rate": f"{gigabits} Gb/sec (4X NDR)",
            **{f"ports/1/counters/{counter}": 0 for counter in (*_ERRORS, "port_rcv_packets")},
        }
        write_files(self.folder, files or made_up)
        (self.folder / "device").symlink_to(self.device)
        self._listed = self.sysfs / "class/infiniband" / name
        self._listed.parent.mkdir(parents=True, exist_ok=True)
        self._listed.symlink_to(self.folder)

    def count(self, counter, more):
        path = self.port / "counters" / counter
        write(path, int(path.read_text()) + more)

    def flap(self, times=1):
        """Drop and return, too briefly for a sample to see."""
        self.count("link_downed", times)

    def go_down(self):
        self.flap()
        self.uncable()

    def uncable(self):
        """Be down, with no record of a link."""
        write(self.port / "state", "1: DOWN")
        write(self.port / "rate", "10 Gb/sec (4X SDR)")

    def come_up(self, gigabits=400):
        write(self.port / "rate", f"{gigabits} Gb/sec (4X NDR)")
        write(self.port / "state", "4: ACTIVE")

    def hide(self):
        """As when it is given to a pod or a guest."""
        self._listed.unlink()

    def remove(self):
        self.hide()
        (self.sysfs / "bus/pci/devices" / self.address).unlink()
        shutil.rmtree(self.device)
