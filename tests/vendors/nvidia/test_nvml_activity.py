"""Means over the time between samples: of the GPU's parts, and of each process."""

import ctypes

import pynvml
import pytest

from rigs.fake_nvml import MIB, UNKNOWN_ERROR
from rigs.nvml_sampling import Watched

IDLE = dict.fromkeys(("graphics", "sm", "occupancy", "tensor", "dram", "fp16", "fp32", "fp64"), 0)


def buffers():
    return ctypes.c_int.in_dll(pynvml.nvmlLib, "fake_gpm_buffers").value


def test_activity_needs_two_samples_and_traffic_adds_up(gpu, watched):
    gpu.set_activity(sm=97, tensor=94.5, dram=100.2, pcie_receive=100, pcie_transmit=0.5)
    first = watched.read()
    assert (first.activity_ratios, first.pcie.traffic_bytes) == ({}, {})
    assert watched.read(15).activity_ratios == IDLE | {"sm": 0.97, "tensor": 0.945, "dram": 1}
    assert watched.read(5).pcie.traffic_bytes == {"receive": 2000 * MIB, "transmit": 10 * MIB}


@pytest.mark.parametrize("value", [None, "nan", "inf", -3, 4e11])
def test_a_value_that_is_missing_or_absurd_is_absent(gpu, watched, value):
    watched.read()
    watched.read()
    gpu.set_activity(tensor=value, pcie_receive=value)
    now = watched.read()
    assert (IDLE.keys() - now.activity_ratios.keys(), now.pcie.traffic_bytes) == ({"tensor"}, {"transmit": 0})


def test_a_failed_read_keeps_no_old_value_and_loses_no_traffic(gpu, watched):
    watched.read()
    watched.read()
    gpu.set(GpmSample=UNKNOWN_ERROR)
    sample = watched.sample()
    assert (sample.reading.activity_ratios, len(sample.problems)) == ({}, 1)
    gpu.set_activity(pcie_receive=1)
    assert watched.read().pcie.traffic_bytes["receive"] == 2 * MIB


def test_a_sample_on_demand_or_too_soon_repeats_the_last_window(gpu, watched):
    watched.read()
    watched.read()
    gpu.set_activity(tensor=50)
    assert watched.read(0.05).activity_ratios == IDLE
    assert watched.read(5, addresses=(gpu.address,)).activity_ratios == IDLE
    assert watched.read().activity_ratios["tensor"] == 0.5


def test_a_card_before_hopper_is_not_sampled(gpu, watched):
    gpu.set(GpmSupport=0)
    watched.read()
    assert (watched.read().activity_ratios, "GpmSample" in gpu.take_calls()) == ({}, False)


def test_mig_instances_have_their_own_activity_and_give_their_buffers_back(gpu, watched):
    before = buffers()
    gpu.set_mig("3g.40gb", "1g.10gb")
    gpu.set_activity(7, graphics=80, tensor=60)
    gpu.set_activity(8)
    watched.read()
    now = watched.read()
    assert [(part.busy_ratio, part.activity_ratios["tensor"]) for part in now.partitions] == [
        (0.8, 0.6),
        (0, 0),
    ]
    assert (now.activity_ratios, buffers() - before) == ({}, 4)
    gpu.set_mig()
    watched.read()
    assert (watched.read().activity_ratios, buffers() - before) == (IDLE, 2)


def test_compute_instances_that_share_a_gpu_instance_have_none(gpu, watched):
    for instance in gpu.set_mig("1g.10gb", "1g.10gb"):
        instance.set(GpuInstanceId=7)
    gpu.set_activity(7, graphics=80)
    watched.read()
    assert [part.busy_ratio for part in watched.read().partitions] == [None, None]


@pytest.mark.parametrize(
    ("busy", "percents", "shares"),
    [
        (90, {10: 60, 11: 30}, [0.6, 0.3]),
        (0, {}, [0, 0]),
        (90, {}, [None, None]),
        (90, {77: 90}, [None, None]),
        (90, {10: 30, 50554: 37100}, [None, None]),
    ],
)
def test_each_process_has_its_share_only_while_that_is_asked_for(gpu, watched, busy, percents, shares):
    def read(**request):
        return [process.busy_ratio for process in watched.read(**request).processes]

    gpu.set_processes({10: 900 * MIB, 11: 900 * MIB})
    gpu.set(UtilizationRates=f"{busy} 0")
    gpu.set_activity(graphics=busy)
    gpu.set_process_use(percents)
    assert read(shared={gpu.address}) == [None, None]
    assert read(shared={gpu.address}) == read(addresses=(gpu.address,)) == shares
    gpu.take_calls()
    assert (read(), "ProcessUtilization" in gpu.take_calls()) == ([None, None], False)


def test_a_process_that_nvml_never_saw_reads_as_0_only_if_it_slept(nvml, gpu):
    """On an H100, jobs that took 60% and 20% of every 100 ms were listed as one job that took 80%."""
    watched = Watched(gpu, procfs=nvml.procfs.root)
    nvml.procfs.add_process(11)
    gpu.set_processes({10: 900 * MIB, 11: 900 * MIB})
    gpu.set(UtilizationRates="80 0")
    gpu.set_process_use({10: 80})

    def share_after(cpu_ticks):
        (nvml.procfs.root / "11/stat").write_text(f"11 (a) b) S 1 11 11 0 -1 0 0 0 0 0 {cpu_ticks} 7 0 0\n")
        return watched.read(shared={gpu.address}).processes[1].busy_ratio

    assert [share_after(ticks) for ticks in (100, 400, 400, 401)] == [None, None, 0, None]
