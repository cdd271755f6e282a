"""Samples a fake NVIDIA GPU in this process."""

from hip_exporter.model.sample import SampleRequest
from hip_exporter.vendors.nvidia.board import BoardReader
from hip_exporter.vendors.nvidia.host import Host


class Watched:
    """A fake GPU, and a reader of it whose clock the test moves."""

    def __init__(self, gpu, on_host=True, driver_version="580.178.04", per_link=False, procfs="/proc"):
        self.gpu, self.now = gpu, 0.0
        host = Host(driver_version, on_host, per_link, str(procfs))
        self.board = BoardReader(gpu.address, gpu.device, host, lambda: self.now)

    def sample(self, after_seconds=1.0, **request):
        self.now += after_seconds
        return self.board.sample(SampleRequest(**request))

    def read(self, after_seconds=1.0, **request):
        sample = self.sample(after_seconds, **request)
        assert sample.problems == ()
        return sample.reading
