"""Finds the installed HIP runtime."""

import ctypes
import functools
import os
import sys
from typing import NamedTuple

from hip_exporter.vendors.runtime import CannotTestError

_MAJORS = (7, 6, 5)
_PIPS_FOLDER = "_rocm_sdk_core/lib/"  # of the package rocm-sdk-core
_RTLD_DI_ORIGIN = 6
_PATH_MAX = 4096


class Rocm(NamedTuple):
    hip: ctypes.CDLL
    major: int
    folder: str  # where the loader found it; the rest of that release is there too


@functools.cache
def load_rocm() -> Rocm:
    """Load libamdhip64 from the first that has it of ROCM_PATH, the loader's path, /opt/rocm and pip's."""
    chosen = os.environ.get("ROCM_PATH")
    folders = [*([f"{chosen}/lib/", f"{chosen}/lib64/"] if chosen else []), "", "/opt/rocm/lib/"]
    folders += [f"{packages}/{_PIPS_FOLDER}" for packages in sys.path if os.path.isabs(packages)]
    broken = []
    for folder in folders:
        for major in _MAJORS:
            # The name with no version comes only with development packages.
            name = f"{folder}libamdhip64.so.{major}"
            try:
                hip = ctypes.CDLL(name)
            except OSError as error:
                if not str(error).startswith(f"{name}: cannot open"):
                    broken.append(error)
            else:
                return Rocm(hip, major, _origin(hip))
    cause = f"does not load ({broken[0]})" if broken else "was not found"
    raise CannotTestError(
        "no_runtime",
        f"The HIP runtime, libamdhip64, {cause}. Install ROCm 5.7 or newer, or set ROCM_PATH to where it is.",
    )


def _origin(library: ctypes.CDLL) -> str:
    folder = ctypes.create_string_buffer(_PATH_MAX)
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_ORIGIN, folder)
    return os.fsdecode(folder.value)
