"""Which readings are those of a GPU that waits."""

import pytest
from msgspec.structs import replace

from hip_exporter.model.sample import Links, Pcie, Reading
from hip_exporter.workers.waiting import WaitWatch, is_waiting
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon
from rigs.fake_nvml import FakeNvml


def card(watts, cap=700, busy=1.0, memory=0.0, **means):
    return Reading(
        busy_ratio=busy,
        memory_busy_ratio=memory,
        power_watts=watts,
        power_cap_watts=cap,
        activity_ratios=means,
    )


SPIN = card(134, sm=0.18, tensor=0, dram=0, fp32=0)
# The first five were read on an H200. The others are made up.
READINGS = {
    "a spin": (SPIN, True),
    "idle": (card(122, busy=0, sm=0, tensor=0, dram=0), False),
    "training": (card(693, busy=0.99, sm=0.95, tensor=0.92, dram=0.16), False),
    "decoding": (card(502, busy=0.96, sm=0.8, tensor=0.03, dram=0.77), False),
    "tiny kernels": (card(125, busy=0.26, sm=0.02, tensor=0, dram=0, fp32=0.0002), False),
    "fp64 in a few registers": (card(150, sm=0.1, tensor=0, dram=0, fp64=0.05), False),
    "integers in registers": (card(400, sm=1, tensor=0, dram=0), False),
    "an upload": (card(130, sm=0, tensor=0, dram=0), False),
    "a spin that has just begun": (card(134, graphics=0.3, sm=0.05, tensor=0, dram=0), False),
    "a spin before Hopper": (card(75, cap=400), True),
    "a spin on a small card": (card(38, cap=70), True),
    "light work before Hopper": (card(90, cap=400, memory=0.02), False),
    "a spin on AMD": (card(210, cap=750, graphics=1, dram=0.001), True),
    "light work on AMD": (card(210, cap=750, graphics=1, dram=0.02), False),
    "a Radeon at rest": (replace(card(20, cap=300), processes=()), False),
    "a spin whose process is not listed": (replace(SPIN, processes=()), True),
    "video": (replace(SPIN, video_busy_ratio=0.4), False),
    "no power, and no activity": (card(None), None),
    "nothing of its memory": (card(100, memory=None), None),
    "MIG": (card(100, busy=None), None),
}


@pytest.mark.parametrize(("reading", "expected"), READINGS.values(), ids=READINGS)
def test_a_gpu_waits_when_it_is_busy_with_no_sign_of_work(reading, expected):
    assert is_waiting(reading) is expected


@pytest.mark.parametrize(("field", "path"), [("pcie", Pcie), ("links", Links)])
def test_a_spin_that_moves_data_is_at_work(field, path):
    watch = WaitWatch()

    def at(seconds, gigabytes, on_demand=False):
        reading = replace(SPIN, **{field: path(traffic_bytes={"receive": gigabytes * 10**9})})
        return watch.mark(reading, seconds, on_demand=on_demand).waiting

    assert [at(0, 900), at(15, 1200), at(16, 1200, on_demand=True), at(30, 1201)] == [
        True,
        False,
        False,
        True,
    ]


def test_both_vendors_export_it_and_it_is_no_finding(tmp_path):
    tree = AmdTree(tmp_path / "sys", [MI300X])
    nvml = FakeNvml(tmp_path / "nvml", sysfs=tmp_path / "sys")
    (amd,), (nvidia,) = tree.gpus, nvml.gpus
    tree.add_process(4190807, amd, vram_bytes=1 << 30)
    nvidia.set_processes({10: 1 << 30})
    flags = (*nvml.flags, "--sample.interval=200ms", "--probe.when=never")
    with Daemon(tmp_path, *flags, env=nvml.env) as daemon:
        for memory_percent in (0, 40):
            amd.write("gpu_busy_percent", 100)
            amd.write("mem_busy_percent", memory_percent)
            nvidia.set(GpmSupport=0, UtilizationRates=f"100 {memory_percent}")
            expected = dict.fromkeys((amd.address, nvidia.address), memory_percent == 0)
            metrics = daemon.wait_for(
                lambda now, expected=expected: now.by("gpu", "hip_gpu_waiting") == expected, 10
            )
            assert not metrics.select("hip_gpu_health_finding")
