"""hip_gpu_waiting on a real NVIDIA GPU, which must be otherwise idle."""

import importlib.util
import shutil
import time

import pytest

from hip_exporter.model.sample import Reading
from hip_exporter.workers.waiting import is_waiting
from rigs import gpu_loads
from rigs.daemon import Daemon

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU"),
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the loads need PyTorch"),
]

WORK = ("idle", "matrix", "decoding", "copy", "uploads", "fp64", "fp64 functions", "tiny kernels")
FROM_ANY_CARD = ("busy_ratio", "memory_busy_ratio", "power_watts", "power_cap_watts")


@pytest.fixture(scope="module")
def tenant():
    with gpu_loads.tenant() as one:
        yield one


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, tenant):
    flags = ("--path.sysfs=/sys", "--sample.interval=1s", "--probe.when=never")
    with Daemon(tmp_path_factory.mktemp("waiting"), *flags) as running:
        yield running


@pytest.mark.parametrize("load", ["spin", *WORK])
def test_only_a_spin_reads_as_waiting(tenant, daemon, load):
    tenant.do(load)
    since, stamp = time.time() + 2, "hip_gpu_sample_last_success_timestamp_seconds"
    metrics = daemon.wait_for(lambda now: any(one.value > since for one in now.select(stamp)))
    tenant.do("idle")
    (gpu,) = [one.labels["gpu"] for one in metrics.select("hip_gpu_info", index="0")]
    plain = {name: metrics.value(f"hip_gpu_{name}", gpu=gpu) for name in FROM_ANY_CARD}
    print(f"{load}: {plain} {metrics.by('resource', 'hip_gpu_activity_ratio', gpu=gpu)}")
    assert metrics.value("hip_gpu_waiting", gpu=gpu) == (load == "spin")
    assert is_waiting(Reading(**plain)) == (load == "spin"), "by the readings that a card before Hopper has"
    assert not metrics.findings(gpu)
