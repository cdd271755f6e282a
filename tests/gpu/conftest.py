import pytest

from rigs.probe_worker import probe_request, real_gpus


@pytest.fixture(scope="module")
def gpu(kernel_cache):
    """A request to probe the first real GPU of either vendor."""
    found = real_gpus(kernel_cache, "nvidia", "amd")
    if not found:
        pytest.skip("there is no GPU")
    return probe_request(kernel_cache, found[0].vendor, found[0].address, partition=found[0].partitions[0])
