"""PCI addresses, and which GPUs and drivers a machine has. A scan reads only what the kernel has cached."""

import contextlib
import os
import re

from msgspec import Struct

from hip_exporter.model.device import Vendor

DRIVERS: dict[Vendor, str] = {"amd": "amdgpu", "nvidia": "nvidia"}
# VMware, QEMU and Amazon. What such a port says of its link is made up.
EMULATED_PORT_VENDORS = frozenset({0x15AD, 0x1B36, 0x1D0F})

_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([01]?[0-9a-f])\.([0-7])")
_VENDOR_IDS: dict[bytes, Vendor] = {b"0x1002": "amd", b"0x10de": "nvidia"}
_GPU_CLASSES = (b"0x03", b"0x12")  # display controllers, and processing accelerators such as MI300
_NO_ANSWER = b"\xff" * 12  # the ids, the command, the status and the class
_WSL_DRIVER = "bus/pci/drivers/dxgkrnl"
_PASS_THROUGH_DRIVERS = re.compile(r".*vfio.pci|pci-stub|pciback|gim")


def parse_address(text: str) -> str | None:
    """Spell an address as the kernel does, or give None if `text` is not one. The domain may be left out."""
    match = _ADDRESS.fullmatch(text.strip().lower())
    if match is None:
        return None
    domain, bus, device, function = (int(part or "0", 16) for part in match.groups())
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


class BusGpu(Struct, frozen=True):
    address: str
    vendor: Vendor
    driver: str | None
    next_driver: str | None = None  # of a GPU with none, the only one that may bind to it
    is_between_drivers: bool = False  # it had one a moment ago, as on its way to or from a virtual machine

    @property
    def bound(self) -> bool:
        return self.driver == DRIVERS[self.vendor]

    @property
    def passed_through(self) -> bool:
        """It was handed to a virtual machine on purpose, or is on its way there."""
        return _PASS_THROUGH_DRIVERS.fullmatch(self.driver or self.next_driver or "") is not None


class Bus:
    """Scans again and again, reading only the drivers of devices that it has met before."""

    def __init__(self, sysfs: str) -> None:
        self.has_devices = False  # a sandbox may hide them all
        self._pci = os.path.join(sysfs, "bus/pci")
        self._vendors: dict[str, Vendor | None] = {}

    def scan(self) -> tuple[BusGpu, ...]:
        """List the GPUs by address. Raises OSError if the bus is there but cannot be read."""
        try:
            addresses = sorted(os.listdir(f"{self._pci}/devices"))
        except (FileNotFoundError, NotADirectoryError):
            addresses = []
        self.has_devices = bool(addresses)
        if addresses != list(self._vendors):
            known, self._vendors = self._vendors, {}
            for address in addresses:
                with contextlib.suppress(OSError):  # it is coming or going, and the next scan tries again
                    self._vendors[address] = known[address] if address in known else self._gpu_vendor(address)
        gpus = (self._gpu(address, vendor) for address, vendor in self._vendors.items() if vendor)
        return tuple(gpu for gpu in gpus if self._can_compute(gpu))

    def _gpu(self, address: str, vendor: Vendor) -> BusGpu:
        if (driver := self._driver(address)) is None:
            with contextlib.suppress(OSError):
                return BusGpu(address, vendor, None, self._read(address, "driver_override").decode("latin-1"))
        return BusGpu(address, vendor, driver)

    def _can_compute(self, gpu: BusGpu) -> bool:
        """Not a server's console chip from before amdgpu, nor a virtual function that waits for a guest."""
        if gpu.vendor == "amd" and gpu.bound:
            return True
        return gpu.driver != "radeon" and not os.path.lexists(f"{self._pci}/devices/{gpu.address}/physfn")

    def _gpu_vendor(self, address: str) -> Vendor | None:
        vendor = _VENDOR_IDS.get(self._read(address, "vendor"))
        return vendor if vendor and self._read(address, "class").startswith(_GPU_CLASSES) else None

    def _read(self, address: str, name: str) -> bytes:
        with open(f"{self._pci}/devices/{address}/{name}", "rb") as file:
            return file.read().strip()

    def _driver(self, address: str) -> str | None:
        try:
            return os.path.basename(os.readlink(f"{self._pci}/devices/{address}/driver"))
        except OSError:
            # A copied or hand-made tree may lack the link. Only amdgpu makes this file.
            has_drivers = os.path.isdir(f"{self._pci}/drivers")
            sign = f"drivers/amdgpu/{address}" if has_drivers else f"devices/{address}/mem_info_vram_total"
            return DRIVERS["amd"] if os.path.lexists(f"{self._pci}/{sign}") else None


def has_stopped_answering(device: str) -> bool:
    """Whether the configuration space in a device's folder reads as all ones, as it does once it has gone.

    This asks the device, and so wakes it. A virtual function's ids are all ones by design, but not its class.
    """
    try:
        with open(f"{device}/config", "rb", buffering=0) as config:
            return config.read(len(_NO_ANSWER)) == _NO_ANSWER
    except OSError:
        return False


def is_wsl(sysfs: str) -> bool:
    """Under WSL2, Windows drives the GPU, and the bus shows only Microsoft's stand-in for it."""
    return os.path.exists(f"{sysfs}/{_WSL_DRIVER}")


def loaded_drivers(sysfs: str, procfs: str) -> set[Vendor]:
    """A sandbox may show a driver and no bus."""
    signs: dict[Vendor, tuple[str, ...]] = {
        "amd": (f"{sysfs}/module/amdgpu", f"{sysfs}/class/kfd/kfd"),
        "nvidia": (f"{sysfs}/module/nvidia", f"{procfs}/driver/nvidia", f"{sysfs}/{_WSL_DRIVER}"),
    }
    return {vendor for vendor, paths in signs.items() if any(os.access(path, os.F_OK) for path in paths)}
