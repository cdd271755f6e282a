"""Activity on a real Hopper or newer GPU, which must be otherwise idle. None of it needs root."""

import importlib.util
import os
import shutil
import time
from pathlib import Path

import pynvml
import pytest

from hip_exporter.model.device import Partition
from hip_exporter.model.sample import SampleRequest, SamplerSetup
from hip_exporter.vendors.nvidia.activity import Activity
from hip_exporter.vendors.nvidia.queries import Queries
from hip_exporter.vendors.nvidia.telemetry import NvidiaTelemetry
from rigs import gpu_loads
from rigs.daemon import Daemon

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU"),
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the loads need PyTorch"),
]


@pytest.fixture(scope="module")
def handle():
    pynvml.nvmlInit()
    first = pynvml.nvmlDeviceGetHandleByIndex(0)
    if pynvml.nvmlDeviceGetCudaComputeCapability(first) < (9, 0):
        pytest.skip("GPM needs Hopper or newer")
    return first


@pytest.fixture(scope="module")
def address(handle):
    return pynvml.nvmlDeviceGetPciInfo(handle).busId.lower()[-12:]


@pytest.fixture(scope="module")
def tenants(handle):
    with gpu_loads.tenant() as one, gpu_loads.tenant() as other:
        yield one, other


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, tenants):
    flags = ("--path.sysfs=/sys", "--sample.interval=500ms", "--probe.when=never")
    with Daemon(tmp_path_factory.mktemp("activity"), *flags) as running:
        for tenant in tenants:
            tenant.do("idle")
        yield running


def after_a_whole_window(daemon, address):
    since, stamp = time.time() + 0.5, "hip_gpu_sample_last_success_timestamp_seconds"
    return daemon.wait_for(lambda metrics: (metrics.value(stamp, gpu=address) or 0) > since)


def activity_under(load, tenant, daemon, address):
    tenant.do(load)
    ratios = after_a_whole_window(daemon, address).by("resource", "hip_gpu_activity_ratio", gpu=address)
    tenant.do("idle")
    print(f"uid {os.getuid()}, {load}: {ratios}")
    return ratios


def test_an_idle_gpu_reads_near_zero(tenants, daemon, address):
    ratios = activity_under("idle", tenants[0], daemon, address)
    assert len(ratios) == 8
    assert max(ratios.values()) < 0.01


def test_a_bf16_matrix_loop_fills_the_tensor_cores(tenants, daemon, address):
    assert activity_under("matrix", tenants[0], daemon, address)["tensor"] > 0.85


def test_a_copy_loop_fills_the_memory_and_not_the_tensor_cores(tenants, daemon, address):
    ratios = activity_under("copy", tenants[0], daemon, address)
    assert ratios["dram"] > 0.8
    assert ratios["tensor"] < 0.05


def test_pcie_traffic_counts_an_upload(tenants, daemon, address):
    def traffic():
        metrics = after_a_whole_window(daemon, address)
        return metrics.by("direction", "hip_gpu_pcie_traffic_bytes_total", gpu=address)

    before = traffic()
    for _ in range(4):
        tenants[0].do("upload")
    shares = {way: (total - before[way]) / (4 * gpu_loads.COPY_BYTES) for way, total in traffic().items()}
    print(f"PCIe traffic over the bytes uploaded: {shares}")
    assert 0.95 < shares["receive"] < 1.3  # with the packets' headers
    assert shares["transmit"] < 0.3


def test_two_processes_each_get_their_own_share(tenants, address):
    telemetry, request = (
        NvidiaTelemetry(SamplerSetup("nvidia", "/sys", "/proc")),
        SampleRequest(shared={address}),
    )

    def shares(*loads, window=2):
        for tenant, load in zip(tenants, loads, strict=True):
            tenant.do(load)
        for seconds in (0.5, window):
            time.sleep(seconds)
            processes = telemetry.sample(address, request).reading.processes
        by_pid = {process.pid: process.busy_ratio for process in processes}
        print(f"{loads}: {by_pid}")
        return [by_pid[tenant.pid] or 0 for tenant in tenants]

    # NVML looks five times a second, so an even split needs many looks to show.
    found = [*shares("idle", "matrix"), *shares("copy", "matrix", window=10), *shares("idle", "idle")]
    assert found == pytest.approx([0, 1, 0.5, 0.5, 0, 0], abs=0.15)


def test_over_a_long_window_gpm_gives_the_mean_of_any_work(tenants, address):
    telemetry = NvidiaTelemetry(SamplerSetup("nvidia", "/sys", "/proc"))
    telemetry.sample(address)
    for load in ("matrix", "idle"):
        tenants[0].do(load)
        time.sleep(1.5)
    reading = telemetry.sample(address).reading
    print(f"half a window of work: {reading.activity_ratios}, busy now {reading.busy_ratio}")
    assert reading.activity_ratios["graphics"] == pytest.approx(0.5, abs=0.1)


def test_10_000_gpm_samples_leak_nothing(handle):
    """Its clock runs fast, so that the samples need not be 100 ms apart. NVML may then refuse the means."""
    seconds, activity = iter(range(20_000)), Activity()
    gpu = Queries(handle, lambda: next(seconds))

    def held_after(samples):
        for _ in range(samples):
            gpu.begin()
            activity.advance(gpu, [Partition()])
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir("/proc/self/fd"))

    (resident, files), (resident_later, files_later) = held_after(200), held_after(10_000)
    print(f"{resident_later - resident} bytes more; {gpu.errors=}, {activity.ratios(Partition())}")
    assert resident_later - resident < 100_000  # 10 bytes a sample, less than any allocation
    assert files_later == files
    time.sleep(0.2)
    held_after(1)
    assert activity.ratios(Partition())
