"""AMD GPUs, from sysfs alone. It needs no ROCm, and holds nothing open between samples."""

import contextlib
import os
from collections.abc import Sequence

from hip_exporter.host.pci import has_stopped_answering
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import WHOLE_CYCLE, Problem, Reading, Sample, SampleRequest, SamplerSetup
from hip_exporter.vendors.amd import parsers
from hip_exporter.vendors.amd.card import CardReader
from hip_exporter.vendors.amd.host import HostReader
from hip_exporter.vendors.amd.pcie import OffTheBusError
from hip_exporter.vendors.amd.sysfs import DeviceFolder

_VANISHED = Problem("driver", "its files have gone from sysfs: see the kernel log for why")
_OFF_THE_BUS = Problem("driver", "it does not answer on the PCI bus: see the kernel log for why")


class AmdTelemetry:
    def __init__(self, setup: SamplerSetup, dev: str = "/dev") -> None:
        self._devices = f"{setup.sysfs}/bus/pci/devices"
        self._host = HostReader(setup.sysfs, setup.procfs, dev)
        self._per_link = setup.per_link
        self._cards: dict[str, CardReader] = {}

    def discover(self) -> Sequence[str]:
        return self._host.begin_cycle()

    def sample(self, address: str, request: SampleRequest = WHOLE_CYCLE) -> Sample:
        try:
            with contextlib.closing(DeviceFolder(f"{self._devices}/{address}")) as device:
                card = self._recognise(address, device)
                host = self._host.on_demand(address) if request.is_on_demand else self._host.for_cycle()
                reading = card.read(device, host, request.is_on_demand)
                # A GPU also answers all ones for a moment of its reset.
                is_ailing = device.problems and not device.is_being_reset and not reading.suspended
                if is_ailing and has_stopped_answering(device.path):
                    return self._failed(address, _OFF_THE_BUS)
                if _binding(device) == card.binding and not _is_blank(reading):
                    return Sample(card.identity, reading, tuple(device.problems))
        except OffTheBusError:
            return self._failed(address, _OFF_THE_BUS)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            return self._failed(address, Problem("driver", f"cannot open it in sysfs: {error.strerror}"))
        return self._failed(address, _VANISHED)

    def _recognise(self, address: str, device: DeviceFolder) -> CardReader:
        """Start afresh after a rebind, or with another card in the slot."""
        binding, unique_id = _binding(device), device.get("unique_id", parsers.hexadecimal)
        card = self._cards.get(address)
        if card and card.binding is not None and binding is None:
            raise FileNotFoundError  # it has been unbound since it was listed
        if card is None or card.binding != binding or unique_id not in (None, card.unique_id):
            card = self._cards[address] = CardReader(address, binding, unique_id, self._per_link)
        return card

    def _failed(self, address: str, problem: Problem) -> Sample:
        card = self._cards.get(address)
        identity = card.identity if card else Identity(address, "amd")
        return Sample(identity, None, (problem,), lost=problem is _OFF_THE_BUS)


def _binding(device: DeviceFolder) -> int | None:
    """sysfs makes a new link, with a new inode number, each time that a driver binds."""
    try:
        return os.stat("driver", dir_fd=device.descriptor, follow_symlinks=False).st_ino
    except FileNotFoundError:
        return None


def _is_blank(reading: Reading) -> bool:
    values = (reading.memory_size_bytes, reading.memory_used_bytes, reading.busy_ratio, reading.power_watts)
    return values == (None,) * len(values) and not reading.temperatures_celsius and not reading.suspended
