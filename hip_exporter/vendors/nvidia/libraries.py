"""Tells whose fault it is when NVIDIA's libraries do not match the kernel module: the host's, or ours."""

import ctypes
from pathlib import Path

_NVML = "libnvidia-ml.so"
_NVML_VERSION_MISMATCH = 18


def is_the_hosts_mismatch(nvml_status: int, mounts: str = "/proc/self/mountinfo") -> bool:
    """A container keeps the files that were mounted into it at its start, though the host has moved on."""
    return nvml_status == _NVML_VERSION_MISMATCH and _NVML.encode() not in Path(mounts).read_bytes()


def has_mismatched_host() -> bool:
    """libcuda has stray copies, as in cuda-compat. NVML has none, so it speaks for the installed driver."""
    try:
        return is_the_hosts_mismatch(ctypes.CDLL(f"{_NVML}.1").nvmlInitWithFlags(0))
    except OSError:
        return False
