"""The running daemon on a real, idle GPU of either vendor."""

import contextlib
import importlib.util
import subprocess
import sys
import time

import msgspec
import pytest

from hip_exporter.model.device import Identity
from rigs.daemon import COMMAND, Daemon
from rigs.probe_worker import probe_request

pytestmark = pytest.mark.gpu

MIB, GIB = 1 << 20, 1 << 30
INTERVAL_SECONDS = 1
# A negative size is what to leave free.
TENANT = """
import sys, msgspec
from hip_exporter.kernels.source import device_source
from hip_exporter.model.probe import ProbeRequest
from hip_exporter.vendors.opening import open_runtime
runtime, size = open_runtime(msgspec.json.decode(sys.argv[1], type=ProbeRequest)), int(sys.argv[2])
runtime.load(runtime.compile(device_source()))
runtime.allocate(size if size > 0 else runtime.free_bytes() + size)
print("ready", flush=True)
sys.stdin.read()
"""
TRAINING = """
import select, sys, torch
torch.set_default_device("cuda")
model = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192, dtype=torch.bfloat16) for _ in range(4)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
batch = torch.randn(16384, 8192, dtype=torch.bfloat16)
while not select.select([sys.stdin], [], [], 0)[0]:
    model(batch).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()
"""


def real(folder, *flags):
    return Daemon(folder, "--path.sysfs=/sys", f"--sample.interval={INTERVAL_SECONDS}", *flags)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    with real(tmp_path_factory.mktemp("first"), "--probe.when=never") as daemon:
        daemon.wait_for(lambda _: daemon.get("/-/ready")[0] == 200, 60)
        found = daemon.status()["gpus"]
    identity = msgspec.convert(found[0]["identity"], Identity)
    if identity.vendor == "cpu":
        pytest.skip("there is no GPU")
    return identity


@contextlib.contextmanager
def tenant(cache, gpu, size_bytes):
    request = probe_request(cache, gpu.vendor, gpu.address, partition=gpu.partitions[0])
    command = [sys.executable, "-c", TENANT, msgspec.json.encode(request), str(size_bytes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield


def total(metrics, name, gpu, **labels):
    return sum(sample.value for sample in metrics.select(name, gpu=gpu.address, **labels))


def next_sample(daemon, gpu):
    name, now_unix = "hip_gpu_sample_last_success_timestamp_seconds", time.time()
    metrics = daemon.wait_for(lambda now: total(now, name, gpu) > now_unix)
    assert total(metrics, name, gpu) - now_unix < 1.5 * INTERVAL_SECONDS
    return metrics


def test_checks_pass_and_between_probes_no_vram_is_held(tmp_path, gpu):
    with real(tmp_path, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: total(now, "hip_gpu_up", gpu))
        untouched = total(next_sample(daemon, gpu), "hip_gpu_memory_used_bytes", gpu)
    with real(tmp_path) as daemon:
        daemon.wait_for(lambda now: total(now, "hip_probe_runs_total", gpu) >= len(gpu.partitions), 200)
        metrics = daemon.wait_for(lambda now: total(now, "hip_gpu_memory_used_bytes", gpu) <= untouched)
        assert total(next_sample(daemon, gpu), "hip_gpu_compute_processes", gpu) == 0
    assert {sample.value for sample in metrics.select("hip_check_success", gpu=gpu.address)} == {1}
    assert total(metrics, "hip_probe_units_seen", gpu) == total(metrics, "hip_probe_units_expected", gpu)
    assert metrics.verdict(gpu.address) == "ok"


def test_another_processs_10_gib_shows_in_the_next_sample(tmp_path, kernel_cache, gpu):
    with real(tmp_path, "--probe.when=never") as daemon:
        before = daemon.wait_for(lambda now: total(now, "hip_gpu_up", gpu))
        if total(before, "hip_gpu_memory_free_bytes", gpu) < 11 * GIB:
            pytest.skip("the GPU has less than 11 GiB free")
        with tenant(kernel_cache, gpu, 10 * GIB):
            after = next_sample(daemon, gpu)
    grown = total(after, "hip_gpu_memory_used_bytes", gpu) - total(before, "hip_gpu_memory_used_bytes", gpu)
    assert 10 * GIB <= grown < 11 * GIB


@pytest.mark.parametrize(("when", "reason"), [("idle", "busy"), ("always", "low_memory")])
def test_with_the_card_full_the_probe_is_skipped_and_is_no_failure(tmp_path, kernel_cache, gpu, when, reason):
    if gpu.integrated:
        pytest.skip("its memory is the host's")
    with tenant(kernel_cache, gpu, -200 * MIB), real(tmp_path, f"--probe.when={when}") as daemon:
        metrics = daemon.wait_for(lambda now: total(now, "hip_probe_skips_total", gpu, reason=reason))
    assert total(metrics, "hip_probe_failures_total", gpu) == 0
    assert metrics.verdict(gpu.address) == "ok"


def test_under_steady_it_probes_beside_a_level_tenant_and_check_declines(tmp_path, kernel_cache, gpu):
    flags = ("--probe.when=steady", "--probe.steady-for=2s", "--probe.interval=1s")
    with tenant(kernel_cache, gpu, GIB), real(tmp_path, *flags) as daemon:
        metrics = daemon.wait_for(lambda now: total(now, "hip_probe_runs_total", gpu) >= 3, 120)
        declined = daemon.run("check", "--gpu", gpu.address)
        forced = daemon.run("check", "--gpu", gpu.address, "--force")
    assert total(metrics, "hip_probe_skips_total", gpu, reason="busy") > 0
    assert total(metrics, "hip_probe_failures_total", gpu) == 0
    assert (declined.returncode, forced.returncode) == (2, 0), declined.stdout + forced.stdout


def test_a_training_job_at_its_power_cap_raises_no_finding(tmp_path, gpu):
    if not importlib.util.find_spec("torch"):
        pytest.skip("it needs PyTorch")
    flags = ("--probe.when=never", "--health.slowed-for=1s", "--health.link-for=1s")
    job = [sys.executable, "-c", TRAINING]
    with real(tmp_path, *flags) as daemon, subprocess.Popen(job, stdin=subprocess.PIPE):
        daemon.wait_for(lambda now: total(now, "hip_gpu_throttled", gpu, cause="power"), 60)
        for _ in range(4):
            metrics = next_sample(daemon, gpu)
    assert total(metrics, "hip_gpu_power_watts", gpu) > 0.9 * total(metrics, "hip_gpu_power_cap_watts", gpu)
    assert (metrics.verdict(gpu.address), daemon.logs("finding")) == ("ok", [])


def test_a_deep_check_counts_in_the_daemon_and_raises_no_finding(tmp_path, gpu):
    flags = ("--probe.when=never", "--health.slowed-for=1s", "--health.link-for=1s")
    with real(tmp_path, *flags) as daemon:
        daemon.wait_for(lambda now: total(now, "hip_gpu_up", gpu))
        done = daemon.run("check", "--gpu", gpu.address, "--level", "deep", "--strict", timeout=600)
        for _ in range(3):
            metrics = next_sample(daemon, gpu)
    assert done.returncode == 0, done.stdout
    assert total(metrics, "hip_check_success", gpu, check="sustained") == len(gpu.partitions)
    assert (metrics.verdict(gpu.address), daemon.logs("finding")) == ("ok", [])


def test_a_whole_gpu_has_at_most_200_series_and_the_standard_level_gives_rates(tmp_path, gpu):
    with real(tmp_path, "--probe.standard-interval=1s") as daemon:
        metrics = daemon.wait_for(lambda now: total(now, "hip_probe_bandwidth_bytes_per_second", gpu), 120)
    assert total(metrics, "hip_probe_skips_total", gpu) == 0, "our own probe is no tenant"
    series = [sample for sample in metrics.samples if sample.labels.get("gpu") == gpu.address]
    assert len(series) <= 200 * len(gpu.partitions)


@pytest.mark.parametrize("kind", ["wrong-answer", "hang", "crash"])
def test_check_finds_an_injected_fault(gpu, kind):
    command = [*COMMAND, "check", "--gpu", gpu.address, "--inject", kind]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith(f"failed (injected): {gpu.address} {kind.replace('-', '_')}")
