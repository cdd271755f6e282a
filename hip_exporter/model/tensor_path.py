"""Says when a probe did not reach the instructions with which jobs multiply on its card."""

import re

from hip_exporter.model.probe import ProbeResult

# Up to Hopper, and on sm_120, our own kernels have them. Only the library has tcgen05 and later ones.
_ONLY_THROUGH_LIBRARY = re.compile(r"sm_1[^2]\d|sm_[2-9]\d\d")
_WITHOUT_MATRIX_CORES = re.compile(r"gfx90[06c]|gfx10\d\d")


def unreached_tensor_path(result: ProbeResult) -> str | None:
    """Give a sentence or two with the cause and the cure, or None if there is nothing to say."""
    properties = result.properties
    if properties is None or result.outcome != "pass":
        return None
    if _ONLY_THROUGH_LIBRARY.fullmatch(properties.architecture):
        needed, why = "library", "Only the standard and deep levels reach it."
        if not properties.matrix_library:
            why = "It takes cuBLASLt: install the `cublas` extra, or use the nvidia-cublas image."
    elif properties.platform == "hip" and not _WITHOUT_MATRIX_CORES.fullmatch(properties.architecture):
        needed, why = "matrix", f"This release has no matrix kernels for {properties.architecture}."
    else:
        return None
    check = next((check for check in result.checks if check.name == needed), None)
    if check and check.status == "pass":
        return None
    why = check.skip.message if check and check.skip else why
    return f"The tensor path of this {properties.architecture} card was not reached. {why}"
