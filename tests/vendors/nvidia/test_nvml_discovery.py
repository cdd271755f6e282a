import shutil

import pytest

from hip_exporter.model.sample import SamplerSetup
from hip_exporter.vendors.nvidia.telemetry import NvidiaTelemetry
from hip_exporter.vendors.telemetry import TelemetryError
from rigs import fake_nvml

BOTH = ["0000:c1:00.0", "0000:c2:00.0"]


def start(nvml, *leave_alone):
    return NvidiaTelemetry(
        SamplerSetup("nvidia", str(nvml.sysfs), str(nvml.procfs.root), frozenset(leave_alone))
    )


def test_discovery_asks_no_gpu_anything(nvml):
    assert start(nvml).discover() == BOTH
    assert [gpu.take_calls() for gpu in nvml.gpus] == [[], []]


def test_nvml_lists_the_gpus_where_procfs_does_not(nvml):
    shutil.rmtree(nvml.procfs.root / "driver")
    assert start(nvml).discover() == BOTH


def test_a_gpu_that_is_left_alone_is_listed_and_asked_nothing(nvml):
    telemetry = start(nvml, BOTH[0])
    assert telemetry.discover() == BOTH
    assert telemetry.sample(BOTH[1]).reading
    assert nvml.gpus[0].take_calls() == []


def test_a_gpu_that_returns_needs_a_new_start(nvml):
    telemetry = start(nvml)
    nvml.gpus[0].remove()
    assert telemetry.discover() == BOTH[1:]
    nvml.gpus[0].restore()
    with pytest.raises(TelemetryError, match=BOTH[0]):
        telemetry.discover()


def test_a_gpu_that_nvml_may_not_open_names_its_node(nvml):
    shutil.rmtree(nvml.gpus[0].folder)
    sample = start(nvml).sample(BOTH[0])
    assert (sample.reading, sample.lost) == (None, False)
    assert "/dev/nvidiaN" in sample.problems[0].message


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("!12", "NVIDIA_DRIVER_CAPABILITIES"),
        (fake_nvml.DRIVER_NOT_LOADED, "load the nvidia kernel module"),
        (fake_nvml.VERSION_MISMATCH, "reboot"),
        (fake_nvml.NO_PERMISSION, "/dev/nvidiactl"),
        (fake_nvml.UNKNOWN_ERROR, "dmesg"),
    ],
)
def test_a_broken_driver_names_its_cure(nvml, error, cure):
    nvml.set(Init=error)
    with pytest.raises(TelemetryError, match=cure):
        start(nvml)
