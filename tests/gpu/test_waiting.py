"""hip_gpu_waiting on a real NVIDIA GPU, which must be otherwise idle."""

import importlib.util
import shutil
import time

import pytest

from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.model.sample import Reading
from hip_exporter.workers.waiting import is_waiting
from rigs import gpu_loads
from rigs.daemon import Daemon

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU"),
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the loads need PyTorch"),
]

LOADS = (
    "idle",
    "spin",
    "training",
    "decoding",
    "copy",
    "uploads",
    "fp64",
    "fp64 functions",
    "tiny kernels",
    "checkpoint",
)
FROM_ANY_CARD = ("busy_ratio", "memory_busy_ratio", "power_watts", "power_cap_watts")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """The GPU's address, and a scrape under each load. Each sample lies wholly within its load."""
    flags = ("--path.sysfs=/sys", "--sample.interval=1s", "--probe.when=never")
    scrapes, stamp = {}, "hip_gpu_sample_last_success_timestamp_seconds"
    with gpu_loads.tenant() as tenant, Daemon(tmp_path_factory.mktemp("waiting"), *flags) as daemon:
        (card,) = daemon.wait_for(lambda now: now.select("hip_gpu_waiting")).select("hip_gpu_info", index="0")
        gpu = card.labels["gpu"]
        for load in LOADS:
            tenant.do(load)
            since = time.time() + 2
            scrapes[load] = daemon.wait_for(lambda now, since=since: now.value(stamp, gpu=gpu) > since)
    return gpu, scrapes


@pytest.mark.parametrize("load", LOADS)
def test_only_a_spin_reads_as_waiting(seen, load):
    gpu, scrapes = seen
    print(load, scrapes[load].by("resource", "hip_gpu_activity_ratio", gpu=gpu))
    assert scrapes[load].value("hip_gpu_waiting", gpu=gpu) == (load == "spin")


@pytest.mark.parametrize("load", LOADS)
def test_the_readings_of_a_card_before_hopper_tell_the_same(seen, load):
    gpu, scrapes = seen
    plain = {name: scrapes[load].value(f"hip_gpu_{name}", gpu=gpu) for name in FROM_ANY_CARD}
    print(load, plain)
    assert is_waiting(Reading(**plain)) == (load == "spin")


def test_waiting_is_no_finding(seen):
    gpu, scrapes = seen
    assert scrapes["spin"].findings(gpu) == scrapes["idle"].findings(gpu)


@pytest.mark.skipif(not in_host_pid_namespace("/proc"), reason="NVML's PIDs are the host's")
@pytest.mark.parametrize(("load", "works"), [("idle", 0), ("checkpoint", 1), ("training", None)])
def test_an_idle_gpus_rank_works_on_the_host_while_it_saves(seen, load, works):
    gpu, scrapes = seen
    assert scrapes[load].value("hip_gpu_host_working", gpu=gpu) == works
