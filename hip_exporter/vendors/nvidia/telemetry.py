"""NVIDIA's telemetry, from NVML."""

import os
from collections.abc import Sequence

import pynvml

from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.host.pci import is_wsl, parse_address
from hip_exporter.model.sample import MISMATCHED_LIBRARIES, WHOLE_CYCLE, Sample, SampleRequest, SamplerSetup
from hip_exporter.vendors.nvidia.board import BoardReader
from hip_exporter.vendors.nvidia.host import Host
from hip_exporter.vendors.nvidia.libraries import is_the_hosts_mismatch
from hip_exporter.vendors.telemetry import OutdatedError, TelemetryError

_CURES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "install the NVIDIA driver's libnvidia-ml.so.1; a container needs NVIDIA's runtime, "
        "with `utility` in NVIDIA_DRIVER_CAPABILITIES"
    ),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (
        "load the nvidia kernel module, and check that /dev/nvidiactl exists and can be opened"
    ),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "this container was given an earlier driver's libraries, so restart it"
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: "give this user access to /dev/nvidiactl and each /dev/nvidiaN",
}
_CURE_UNDER_WSL = "under WSL2 only NVIDIA GPUs can be read, and they need NVIDIA's driver for Windows"


class NvidiaTelemetry:
    """NVML opens every GPU's device node when it starts, and cannot be told to pass one over.

    With NVML_INIT_FLAG_NO_ATTACH it offers none. A GPU that is not sampled is asked nothing, but only the end
    of this process closes its node.
    """

    def __init__(self, setup: SamplerSetup) -> None:
        self._setup = setup
        under_wsl = is_wsl(setup.sysfs)
        self._boards: dict[str, BoardReader] = {}
        # Listed first: a GPU that arrives during the start may be unknown to NVML.
        self._offered = self._listed_by_kernel()
        try:
            pynvml.nvmlInit()
            driver_version = pynvml.nvmlSystemGetDriverVersion()
            self._fixed = None if self._offered else _listed_by_nvml()
        except pynvml.NVMLError as error:
            cure = _CURES.get(error.value, "run nvidia-smi, and look for NVRM in dmesg")
            if under_wsl:
                cure = _CURE_UNDER_WSL
            elif is_the_hosts_mismatch(error.value):
                cure = MISMATCHED_LIBRARIES
            raise TelemetryError(f"NVML cannot start ({error}): {cure}") from None
        self._host = Host(
            driver_version,
            in_host_pid_namespace(setup.procfs) and not under_wsl,
            setup.per_link,
            setup.procfs,
        )

    def discover(self) -> Sequence[str]:
        offered = self._listed_by_kernel()
        if arrived := offered - self._offered:
            raise OutdatedError(f"{min(arrived)} arrived after NVML started: a new sampler will read it")
        self._offered = offered
        return sorted(offered if self._fixed is None else self._fixed)

    def sample(self, address: str, request: SampleRequest = WHOLE_CYCLE) -> Sample:
        if address not in self._boards:
            device = f"{self._setup.sysfs}/bus/pci/devices/{address}"
            self._boards[address] = BoardReader(address, device, self._host)
        return self._boards[address].sample(request)

    def _listed_by_kernel(self) -> set[str]:
        """Unlike NVML's list, this one is current and waits on no GPU."""
        try:
            names = os.listdir(f"{self._setup.procfs}/driver/nvidia/gpus")
        except OSError:
            return set()
        return set(filter(None, map(parse_address, names)))


def _listed_by_nvml() -> set[str]:
    """For WSL2 and sandboxes, which have no /proc/driver/nvidia/gpus."""
    addresses = set()
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            bus_id = pynvml.nvmlDeviceGetPciInfo(pynvml.nvmlDeviceGetHandleByIndex(index)).busId
        except pynvml.NVMLError:
            continue  # the bus still shows it, so it is reported as missing
        addresses.add(parse_address(bus_id))
    return set(filter(None, addresses))
