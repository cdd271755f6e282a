"""Tells whose fault it is when NVIDIA's libraries do not match the kernel module: the host's, or ours."""

import ctypes

_NVML = "libnvidia-ml.so"
_NVML_VERSION_MISMATCH = 18


def is_the_hosts_mismatch(nvml_status: int, mounts: str = "/proc/self/mountinfo") -> bool:
    """A container keeps the files that were mounted into it at its start, though the host has moved on."""
    if nvml_status != _NVML_VERSION_MISMATCH:
        return False
    with open(mounts, "rb") as table:
        return _NVML.encode() not in table.read()


def has_mismatched_host() -> bool:
    """libcuda has stray copies, as in cuda-compat. NVML has none, so it speaks for the installed driver."""
    try:
        return is_the_hosts_mismatch(ctypes.CDLL(f"{_NVML}.1").nvmlInitWithFlags(0))
    except OSError:
        return False
