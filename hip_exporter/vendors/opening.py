"""Chooses the Runtime for a request."""

from msgspec.structs import replace

from hip_exporter.model.probe import ProbeRequest
from hip_exporter.vendors.runtime import PeerRuntime, Runtime


def open_runtime(request: ProbeRequest) -> Runtime:
    """Find the request's device, with no context open yet. Raises CannotTestError or CallError.

    This rewrites the process's visibility masks, so a process can open one GPU only.
    """
    # A probe's life is short, so it imports only its own vendor.
    match request.vendor:
        case "amd":
            from hip_exporter.vendors.amd.hip import HipRuntime

            return HipRuntime(request)
        case "nvidia":
            from hip_exporter.vendors.nvidia.cuda import CudaRuntime

            return CudaRuntime(request)
        case "cpu":
            from hip_exporter.vendors.cpu.runtime import CpuRuntime

            return CpuRuntime(request)


def open_pair(request: ProbeRequest) -> tuple[PeerRuntime, PeerRuntime]:
    """Find the request's GPU and its peer, under one mask that shows both, with no context open yet."""
    assert request.peer
    ends = (request, request.peer)
    masks = [end.partition.visible_as for end in ends]
    both = None if None in masks else ",".join(map(str, masks))
    first, second = (replace(end, partition=replace(end.partition, visible_as=both)) for end in ends)
    if request.vendor == "amd":
        from hip_exporter.vendors.amd.hip import HipRuntime

        return HipRuntime(first), HipRuntime(second)
    from hip_exporter.vendors.nvidia.cuda import CudaRuntime

    return CudaRuntime(first), CudaRuntime(second)
