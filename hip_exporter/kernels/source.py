"""The one HIP C++ source that hiprtc, NVRTC and the host's compiler all build."""

from collections.abc import Iterable
from pathlib import Path

from hip_exporter.model.checks import CHECKS, Check


def device_source(checks: Iterable[Check] = CHECKS) -> str:
    """Give the kernels of these checks as one text, which includes no header.

    Each kernel is extern "C", and each parameter is 64 bits wide.
    """
    folder = Path(__file__).parent
    names = dict.fromkeys(["units", "values", *(name for check in checks for name in check.kernels)])
    return "".join(f'#line 1 "{name}.hip"\n' + (folder / f"{name}.hip").read_text("utf-8") for name in names)
