"""The one HIP C++ source that hiprtc, NVRTC and the host's compiler all build."""

from collections.abc import Iterable
from pathlib import Path

from hip_exporter.kernels.mixed.generator import program_source
from hip_exporter.model.checks import CHECKS, Check


def device_source(checks: Iterable[Check] = CHECKS, program: int = 0) -> str:
    """Give the kernels of these checks as one text, which includes no header.

    Each kernel is extern "C", and each parameter is 64 bits wide. `program` is the one that `mixed` runs.
    """
    folder = Path(__file__).parent
    names = dict.fromkeys(["units", "values", *(name for check in checks for name in check.kernels)])
    text = "".join(f'#line 1 "{name}.hip"\n' + (folder / f"{name}.hip").read_text("utf-8") for name in names)
    return text + program_source(program) if "mixed" in names else text
