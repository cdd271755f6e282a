"""Finds NVRTC, and builds cubins with it. It needs no GPU."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from ctypes import POINTER, c_int

from hip_exporter.vendors.compute import rtc
from hip_exporter.vendors.compute.cache import describe_files
from hip_exporter.vendors.compute.library import Signatures
from hip_exporter.vendors.runtime import CannotTestError

SIGNATURES: Signatures = {
    **rtc.signatures("nvrtc", "CUBIN"),
    "nvrtcGetNumSupportedArchs": (POINTER(c_int),),
    "nvrtcGetSupportedArchs": (POINTER(c_int),),
}

_OLDEST_MAJOR = 12
# Only these targets have wgmma, or the block-scaled mma.sync.
_WITH_OWN_FEATURES = {"sm_90": "sm_90a", "sm_120": "sm_120a", "sm_121": "sm_121a"}
_SYSTEM_FOLDERS = ("/usr/local/cuda/lib64", f"/usr/lib/{os.uname().machine}-linux-gnu", "/usr/lib64")


class Nvrtc:
    """Compiles for NVIDIA's targets. It loads the compiler only then, so a cache hit never pays for it.

    A cubin loads on every driver of its compiler's major release or later, where PTX would need a driver
    as new as the compiler. So only a later major release than the driver's is passed over.
    """

    def __init__(self, driver_version: int, device: str = "") -> None:
        self._driver_major = driver_version // 1000
        self._device = device
        self.paths = find_libraries("nvrtc", "cuda_nvrtc", driver_version)

    def cache_key(self, target: str) -> list[str]:
        return [*_options(target), *describe_files(self.paths)]

    def compile(self, source: str, target: str) -> bytes:
        """Use the first NVRTC that loads and knows the target: 13 lacks Volta, and 12.4 Blackwell."""
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        obstacle = CannotTestError("no_runtime", self._absence())
        for path in self.paths:
            try:
                compiler = self._load(path, target)
            except CannotTestError as error:
                obstacle = error
            else:
                return compiler.build(source, target, _options(target))
        raise obstacle

    def _load(self, path: str, target: str) -> rtc.Compiler:
        compiler = rtc.Compiler(path, "nvrtc", "CUBIN", SIGNATURES, self._device)
        known = (c_int * compiler.get("nvrtcGetNumSupportedArchs"))()
        compiler.call("nvrtcGetSupportedArchs", known)
        if target not in (f"sm_{number}" for number in known):
            raise CannotTestError(
                "unsupported",
                f"{path} builds for sm_{min(known)} to sm_{max(known)}, and not for {target}. "
                "Install an NVRTC that supports this GPU.",
            )
        # NVRTC asks for its built-ins by name, and not every release looks in its own folder.
        folder = os.path.dirname(path)
        for name in os.listdir(folder):
            if name.startswith("libnvrtc-builtins.so."):
                with suppress(OSError):
                    ctypes.CDLL(f"{folder}/{name}")
        return compiler

    def _absence(self) -> str:
        if self._driver_major < _OLDEST_MAJOR:
            return f"The driver is for CUDA {self._driver_major}. Install driver 525 or newer."
        return (
            f"No NVRTC for CUDA {self._driver_major} or earlier was found. "
            "Run `pip install nvidia-cuda-nvrtc-cu12`, or set CUDA_HOME to a toolkit."
        )


def _options(target: str) -> list[str]:
    return [
        f"--gpu-architecture={_WITH_OWN_FEATURES.get(target, target)}",
        "--std=c++17",
        "--fmad=false",
        "--ftz=false",
    ]


def find_libraries(name: str, wheel: str, driver_version: int) -> list[str]:
    """List the copies of a toolkit's library that this driver can use, the newest major release first."""
    found = (
        os.path.realpath(path)
        for major in range(driver_version // 1000, _OLDEST_MAJOR - 1, -1)
        for folder in _folders(major, wheel)
        if os.path.exists(path := f"{folder}/lib{name}.so.{major}")
    )
    return list(dict.fromkeys(found))


def _folders(major: int, wheel: str) -> Iterator[str]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if toolkit := os.environ.get(variable):
            yield from (f"{toolkit}/lib64", f"{toolkit}/lib")
    for packages in filter(os.path.isabs, sys.path):
        yield from (f"{packages}/nvidia/cu{major}/lib", f"{packages}/nvidia/{wheel}/lib")
    yield from filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    yield from (f"{sys.prefix}/lib", f"/usr/local/cuda-{major}/lib64", *_SYSTEM_FOLDERS)
