"""Builds for a device that an earlier probe has described, into the cache that its Runtime reads."""

from hip_exporter.model.device import Properties
from hip_exporter.vendors.amd.hiprtc import Hiprtc
from hip_exporter.vendors.compute.cache import compile_cached
from hip_exporter.vendors.cpu.compiler import build_library
from hip_exporter.vendors.nvidia.nvrtc import Nvrtc


def compile_for(properties: Properties, cache_directory: str, source: str) -> bytes:
    """Do as `Runtime.compile` does, with no driver. So it wakes no GPU, and holds up no reset."""
    if properties.platform == "cpu":
        return build_library(source, cache_directory)
    major = int((properties.runtime_version or "0").partition(".")[0])
    compiler = Nvrtc(1000 * major) if properties.platform == "cuda" else Hiprtc()
    return compile_cached(compiler, properties.target or properties.architecture, cache_directory, source)
