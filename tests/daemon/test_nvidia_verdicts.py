"""Verdicts that hang on what NVML says, or stops saying."""

import shutil

import pytest

from rigs.daemon import Daemon
from rigs.fake_nvml import BLOCK, LOST, UNKNOWN_ERROR, VERSION_MISMATCH, FakeNvml
from rigs.staged import BRISK

RECOVERY_ACTION = 230


@pytest.fixture
def nvml(tmp_path):
    return FakeNvml(tmp_path, 2)


@pytest.fixture
def daemon(tmp_path, nvml, stage):
    return Daemon(tmp_path, *nvml.flags, *BRISK, "--probe.when=never", env=nvml.env, command=stage.command)


def both_up(now):
    return sum(now.by("gpu", "hip_gpu_up").values()) == 2


def after_more_errors(daemon, gpu):
    def errors(now):
        return sum(now.by("source", "hip_gpu_sample_errors_total", gpu=gpu.address).values())

    before = errors(daemon.scrape())
    return daemon.wait_for(lambda now: errors(now) > before + 2)


def test_a_lost_gpu_stays_missing_whatever_nvml_says_next(nvml, daemon):
    gpu = nvml.gpus[0]
    with daemon:
        daemon.wait_for(both_up)
        gpu.set(every=LOST)
        daemon.wait_for(lambda now: now.findings(gpu.address) == {"missing"})
        assert daemon.run("check", "--gpu", gpu.address).returncode == 1
        gpu.set(every=UNKNOWN_ERROR)
        assert after_more_errors(daemon, gpu).findings(gpu.address) == {"missing"}


def test_a_gpu_that_needs_a_reset_fails_check_and_stays_failed_if_the_field_goes(nvml, daemon):
    gpu = nvml.gpus[0]
    gpu.set_fields({RECOVERY_ACTION: 1})
    assert daemon.run("check").stdout.startswith(f"failed: {gpu.address} reset_required")
    with daemon:
        daemon.wait_for(both_up)
        gpu.set(FieldValues=UNKNOWN_ERROR)
        assert after_more_errors(daemon, gpu).findings(gpu.address) == {"reset_required"}


@pytest.mark.endurance
def test_a_broken_driver_behind_a_hidden_bus_is_not_a_missing_gpu(nvml, daemon):
    shutil.rmtree(nvml.sysfs / "bus/pci/devices")
    with daemon:
        daemon.wait_for(both_up)
    nvml.set(Init=VERSION_MISMATCH)
    with daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_exporter_backend_up") == 0)
    assert metrics.findings(nvml.gpus[0].address) == {"cannot_start", "telemetry_lost"}


def test_an_xid_in_a_late_sample_is_counted(nvml, daemon):
    gpu = nvml.gpus[0]
    with daemon:
        daemon.wait_for(both_up)
        gpu.set(PowerUsage=BLOCK)
        daemon.wait_for(lambda now: not both_up(now))
        gpu.raise_xid(48)
        gpu.set(PowerUsage=1000)
        daemon.wait_for(lambda now: now.value("hip_gpu_xid_errors_total", gpu=gpu.address, code="48") == 1)


@pytest.mark.endurance
def test_a_new_card_never_shows_the_old_ones_latch_while_nvml_starts_or_it_sleeps(nvml, daemon):
    gpu = nvml.gpus[0]
    with daemon:
        daemon.wait_for(both_up)
        gpu.set(MemoryErrorCounter_1_0_2=1)
        daemon.wait_for(lambda now: now.findings(gpu.address) == {"uncorrectable_error"})
    gpu.set(UUID="GPU-11111111-0000-0000-0000-000000000000", Serial=99, MemoryErrorCounter_1_0_2=0)
    nvml.set(Init=BLOCK)
    with daemon:
        assert (daemon.run("status").returncode, daemon.scrape().findings(gpu.address)) == (2, set())
        nvml.set(Init="")
        assert not daemon.wait_for(both_up).findings(gpu.address)
    gpu.suspend()
    with daemon:
        assert not daemon.wait_for(both_up).findings(gpu.address)
