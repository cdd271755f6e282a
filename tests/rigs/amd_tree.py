"""Builds a synthetic /sys with AMD GPUs, and changes it under a running reader. No value is a measurement.

tree = AmdTree(folder, [MI300X] * 8)     # pass tree.root as --path.sysfs
tree.gpus[3].write("hwmon/temp2_input", 101_000)

The least that makes a card is a folder bus/pci/devices/ADDRESS with `vendor`, `class` and
`mem_info_vram_total`, and its link `driver` if there is a bus/pci/drivers. With no KFD it counts as busy.
"""

import ctypes
import itertools
import os
import shutil
from pathlib import Path

from rigs.amd_cards import GIB, MI300X, MIB, ras_counts, ras_events
from rigs.amd_topology import topology_files

DRIVER_VERSION = "6.12.12"

_PARTITIONS = {None: 1, "SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4, "CPX": 8}
_LINK = {
    "current_link_speed": "32.0 GT/s PCIe",
    "max_link_speed": "32.0 GT/s PCIe",
    "current_link_width": 16,
    "max_link_width": 16,
}
_AER = {
    "aer_dev_correctable": "RxErr 0\nBadTLP 0\nTOTAL_ERR_COR 0",
    "aer_dev_nonfatal": "Undefined 0\nDLP 0\nTOTAL_ERR_NONFATAL 0",
    "aer_dev_fatal": "Undefined 0\nDLP 0\nTOTAL_ERR_FATAL 0",
}


def _as_bytes(contents):
    return contents if isinstance(contents, bytes) else f"{contents}\n".encode()


def write_files(folder, files):
    """Bytes are written as they are, None is left out, and anything else is a line of text."""
    for name, contents in files.items():
        if contents is not None:
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_as_bytes(contents))


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def _exchange(one, other):
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    if ctypes.CDLL(None, use_errno=True).renameat2(here, bytes(one), here, bytes(other), exchange):
        raise OSError(ctypes.get_errno(), "renameat2", one)


class AmdTree:
    """KFD's nodes follow the order of `cards`, which need not be the order of `addresses`."""

    def __init__(self, root, cards=(MI300X,), addresses=None):
        self.root = Path(root).absolute()
        self.kfd = self.root / "devices/virtual/kfd/kfd"
        self.topology = self.kfd / "topology"
        self.driver = self.root / "bus/pci/drivers/amdgpu"
        self._serials = itertools.count(1)
        for folder in (self.kfd / "proc", self.topology, self.driver, self.root / ".staging"):
            folder.mkdir(parents=True, exist_ok=True)
        module = {"version": DRIVER_VERSION, "initstate": "live", "parameters/hws_max_conc_proc": -1}
        write_files(self.root / "module/amdgpu", module)
        write_files(self.root, {"SYNTHETIC": "Made up by tests/rigs/amd_tree.py; not a capture."})
        _link(self.root / "class/kfd/kfd", self.kfd)
        _link(self.driver / "module", self.root / "module/amdgpu")
        addresses = addresses or [f"{n // 15:04x}:{5 + n % 15 * 16:02x}:00.0" for n in range(len(cards))]
        self.gpus = []
        first_minor = 0
        for card, address in zip(cards, addresses, strict=True):
            self.gpus.append(Gpu(self, card, address, len(self.gpus), first_minor))
            first_minor += card.xccs
        self.addresses = [gpu.address for gpu in self.gpus]
        self.write_topology()

    def staged(self):
        """A fresh path from which something can be renamed into place."""
        return self.root / f".staging/{next(self._serials)}"

    def write(self, path, contents):
        """Replace one file at once. The path is absolute, or relative to the root."""
        path, staged = self.root / path, self.staged()
        staged.write_bytes(_as_bytes(contents))
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(path)

    def write_topology(self):
        staged = self.staged()
        write_files(staged, topology_files([gpu for gpu in self.gpus if gpu.bound], staged.name))
        _exchange(staged, self.topology)
        shutil.rmtree(staged)

    def set_module_state(self, state):
        """It is "coming" while it binds its cards, "live", "going" while it unbinds them, and then None."""
        if state:
            self.write("module/amdgpu/initstate", state)
        else:
            (self.root / "module/amdgpu/initstate").unlink()

    def load_driver(self):
        """Bind every card, as modprobe does."""
        self.set_module_state("coming")
        for gpu in self.gpus:
            gpu.bind()
        self.set_module_state("live")

    def join_hive(self, gpus=None, hive_id=4242):
        """Join cards by XGMI, or all of them. As in sysfs one has the folder and the rest link to it."""
        first, *others = gpus or self.gpus
        first.write("xgmi_hive_info/xgmi_hive_id", hive_id)
        for gpu in others:
            _link(gpu.folder / "xgmi_hive_info", first.folder / "xgmi_hive_info")
        for node, gpu in enumerate(cards := (first, *others), 1):
            gpu.hive_id = hive_id
            far_nodes = [far for far in range(1, len(cards) + 1) if far != node]
            wires = (f"{node:02x}:{port:02x} ->  {far:02x}:01" for port, far in enumerate(far_nodes, 1))
            gpu.write("xgmi_port_num", "\n".join(wires))
        self.write_topology()

    def add_process(self, pid, gpu, vram_bytes=GIB, queues=2, partition=0):
        """List a process in kfd/proc. Another call for the pid adds a GPU, or changes its use of one."""
        folder, kfd_id = self.kfd / f"proc/{pid}", gpu.kfd_id(partition)
        staged = self.staged()
        if folder.exists():
            shutil.copytree(folder, staged)
        (staged / "queues").mkdir(parents=True, exist_ok=True)
        for queue in (staged / "queues").iterdir():
            if int((queue / "gpuid").read_text()) == kfd_id:
                shutil.rmtree(queue)
        # KFD gives a process a file for every device, used or not.
        for one in [each.kfd_id(n) for each in self.gpus if each.bound for n in range(each.partitions)]:
            if not (staged / f"vram_{one}").exists():
                write_files(staged, {f"vram_{one}": 0})
        write_files(staged, {"pasid": 32768, f"vram_{kfd_id}": vram_bytes, f"sdma_{kfd_id}": 0})
        write_files(staged, {f"stats_{kfd_id}/evicted_ms": 0, f"stats_{kfd_id}/cu_occupancy": 0})
        free = (queue for n in itertools.count() if not (queue := staged / f"queues/{n}").exists())
        for queue in itertools.islice(free, queues):
            write_files(queue, {"gpuid": str(kfd_id).encode(), "type": b"0", "size": b"1048576"})
        if folder.exists():
            _exchange(staged, folder)
            shutil.rmtree(staged)
        else:
            staged.rename(folder)

    def remove_process(self, pid):
        shutil.rmtree((self.kfd / f"proc/{pid}").rename(self.staged()))


class Gpu:
    """A file's name is relative to the PCI device; `hwmon/NAME` and `slot/NAME` are found for you."""

    def __init__(self, tree, card, address, number, first_minor):
        self.tree, self.card, self.address, self.number = tree, card, address, number
        self.location = [int(part, 16) for part in address.replace(".", ":").split(":")]
        self.card_minor, self.render_minor = first_minor, 128 + first_minor
        self.unique_id = 0x5EED_0000_0000_1000 + number if card.has_unique_id else 0
        self.partitions = _PARTITIONS[card.compute_partition]
        self.bound = False
        self.hive_id = 0
        self._blocked = {}
        self.bridges = self._make_bridges()
        self.folder = self.bridges[-1] / address
        self.hwmon = self.folder / f"hwmon/hwmon{number}"
        self._bus_link = tree.root / f"bus/pci/devices/{address}"
        self._make_device()
        self._make_drm()
        _link(self._bus_link, self.folder)
        self._bind()

    def kfd_id(self, partition=0):
        return 1000 + self.card_minor + partition

    def path(self, name):
        first, _, rest = name.partition("/")
        folder = {"hwmon": self.hwmon, "slot": self.bridges[0]}.get(first)
        return folder / rest if folder else self.folder / name

    def write(self, name, contents):
        self.tree.write(self.path(name), contents)

    def delete(self, name):
        self.path(name).unlink()

    def block(self, name="gpu_busy_percent"):
        """Make every read of a file wait until `mend`."""
        pipe, stand_in = self.tree.staged(), self.tree.staged()
        os.mkfifo(pipe)
        os.link(pipe, stand_in)
        self._blocked[name] = (pipe, self.path(name).read_bytes())
        stand_in.replace(self.path(name))

    def mend(self):
        """Put blocked files back, and answer whoever waits on one."""
        while self._blocked:
            name, (pipe, contents) = self._blocked.popitem()
            self.write(name, contents)
            try:
                writer = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                continue  # nobody waits
            os.write(writer, contents)
            os.close(writer)

    def report_uncorrectable(self, count=1, event="fatal"):
        """The error counts on this card alone, and its event on every card of the hive."""
        self.write("ras/umc_err_count", ras_counts(count, deferred=0))
        for gpu in self.tree.gpus:
            if gpu is self or gpu.hive_id == self.hive_id != 0:
                gpu.write("ras/event_state", ras_events(**{event: count}))

    def suspend(self):
        self.write("power/runtime_status", "suspended")

    def resume(self):
        self.write("power/runtime_status", "active")

    def set_link_width(self, lanes):
        for bridge in self.bridges[:2]:
            self.tree.write(bridge / "current_link_width", lanes)

    def repartition(self, mode):
        self.partitions = _PARTITIONS[mode]
        self.tree.write_topology()
        self.write("current_compute_partition", mode)

    def set_unique_id(self, unique_id):
        """Before the product starts: the serial number follows it."""
        self.unique_id = unique_id
        write_files(self.folder, self._ids())
        self.tree.write_topology()

    def replace_card(self):
        """Put another card of the same model in the slot."""
        self.unbind()
        self.unique_id += 1 << 32
        write_files(self.folder, self._ids())
        self.bind()

    def unbind(self):
        """Leave it on the bus with no driver."""
        for link in self._driver_links():
            link.rename(self.tree.staged())  # so that, as in sysfs, the next link has a new inode number
        self.bound = False
        self.tree.write_topology()

    def bind(self):
        self._bind()
        self.tree.write_topology()

    def remove(self):
        """Take it off the bus."""
        self._bus_link.unlink()
        self.unbind()
        self.lose_files()

    def restore(self):
        self.restore_files()
        _link(self._bus_link, self.folder)
        self.bind()

    def lose_files(self):
        """Its folder vanishes while the driver still lists it."""
        self._lost = self.folder.rename(self.tree.staged())

    def restore_files(self):
        self._lost.rename(self.folder)

    def _make_bridges(self):
        """The root port, then the two ports of the switch that is on the card."""
        domain, bus, _, _ = self.location
        folder, bridges = self.tree.root / f"devices/pci{domain:04x}:{(bus - 3) % 256:02x}", []
        ports = [(3, 0x1022, 0x14AB), (2, 0x1002, 0x1478), (1, 0x1002, 0x1479)]
        for above, vendor, device in ports if self.card.on_board_switch else ports[:1]:
            folder /= f"{domain:04x}:{(bus - above) % 256:02x}:{4 - above:02x}.0"
            ids = {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": "0x060400"}
            write_files(folder, {**ids, **_LINK, **_AER, "power/runtime_status": "active"})
            _link(self.tree.root / f"bus/pci/devices/{folder.name}", folder)
            bridges.append(folder)
        return bridges

    def _ids(self):
        if not self.unique_id:
            return {}
        return {"unique_id": f"{self.unique_id:016x}", "serial_number": f"SYN{self.unique_id % 10**9:09d}"}

    def _make_device(self):
        card = self.card
        uevent = (
            f"DRIVER=amdgpu\nPCI_CLASS={card.pci_class:X}\nPCI_ID=1002:{card.device_id:04X}\n"
            f"PCI_SUBSYS_ID=1002:{card.device_id:04X}\nPCI_SLOT_NAME={self.address}"
        )
        files = {
            "vendor": "0x1002",
            "device": f"{card.device_id:#06x}",
            "subsystem_vendor": "0x1002",
            "subsystem_device": f"{card.device_id:#06x}",
            "revision": "0x00",
            "class": f"{card.pci_class:#08x}",
            "numa_node": 0,
            "uevent": uevent,
            "power/runtime_status": "active",
            "power/control": "on",
            "power_dpm_force_performance_level": "auto",
            "mem_info_vram_total": card.vram_bytes,
            "mem_info_vis_vram_total": card.vram_bytes,
            "mem_info_vis_vram_used": card.files.get("mem_info_vram_used"),
            "mem_info_gtt_total": 32 * GIB,
            "mem_info_gtt_used": 20 * MIB,
            "pcie_replay_count": 0,
            "current_compute_partition": card.compute_partition,
        }
        write_files(self.folder, {**files, **_LINK, **_AER, **self._ids(), **card.files})
        if card.hwmon:
            write_files(self.hwmon, {"name": "amdgpu", **card.hwmon})
            _link(self.hwmon / "device", self.folder)

    def _make_drm(self):
        """Every partition that the card could have gets its minors when the driver loads."""
        self._drm = []
        for partition in range(self.card.xccs):
            platform = f"devices/platform/amdgpu_xcp_{self.card_minor - self.number + partition - 1}"
            device = self.tree.root / platform if partition else self.folder
            for name, first in (("card", self.card_minor), ("renderD", self.render_minor)):
                folder = device / f"drm/{name}{first + partition}"
                write_files(folder, {"dev": f"226:{first + partition}"})
                _link(folder / "device", device)
                self._drm.append(folder)

    def _driver_links(self):
        classes = self.tree.root / "class"
        return {
            **({classes / f"hwmon/{self.hwmon.name}": self.hwmon} if self.card.hwmon else {}),
            **{classes / f"drm/{folder.name}": folder for folder in self._drm},
            self.folder / "driver": self.tree.driver,
            self.tree.driver / self.address: self.folder,
        }

    def _bind(self):
        for link, target in self._driver_links().items():
            _link(link, target)
        self.bound = True
