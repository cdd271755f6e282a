"""A fabric manager in a shared mode leaves idle GPUs out, and NVML reads them as it does under a dead one."""

import os
import shutil

import pytest

from hip_exporter.vendors.nvidia.fabric_manager import FabricManager
from rigs.daemon import Daemon
from rigs.fake_nvml import FakeNvml
from rigs.nvml_sampling import Watched
from rigs.procfs import FakeProcfs

SHARED = "LOG_LEVEL=4\n#  0 - bare metal\nFABRIC_MODE=1\nFABRIC_MODE_RESTART=0\n"
IN_PROGRESS = {"state": 2, "mask": 0, "summary": 0}


@pytest.fixture
def procfs(tmp_path):
    return FakeProcfs(tmp_path / "own-proc")


@pytest.mark.parametrize(
    ("config", "is_shared"),
    [
        (SHARED, True),
        ("  FABRIC_MODE = 2\r\n", True),
        ("SHARED_FABRIC_MODE=1\n", True),
        ("FABRIC_MODE=0\nFABRIC_MODE_RESTART=1\n", False),
        ("#FABRIC_MODE=1\n", False),
        ("FABRIC_MODE=1\nFABRIC_MODE=0\n", False),
    ],
)
def test_the_mode_is_in_the_running_managers_config(procfs, config, is_shared):
    procfs.add_fabric_manager(900, config)
    assert FabricManager(procfs.root).runs_shared() == is_shared


@pytest.mark.parametrize(
    "flags", [("-c", "/run/fm.cfg"), ("--config", "/run/fm.cfg"), ("--config=/run/fm.cfg",)]
)
def test_its_command_line_names_the_config(procfs, flags):
    procfs.add_fabric_manager(900, SHARED, *flags, "-g", "0x1", path="/run/fm.cfg")
    assert FabricManager(procfs.root).runs_shared()


def test_a_user_who_may_not_enter_its_root_reads_the_hosts_file(procfs, tmp_path):
    (tmp_path / "fm.cfg").write_text(SHARED)
    procfs.add_fabric_manager(900, "", "-c", str(tmp_path / "fm.cfg"))
    shutil.rmtree(procfs.root / "900/root")
    assert FabricManager(procfs.root).runs_shared()


def test_a_manager_that_has_died_and_is_not_yet_reaped_does_not_run(procfs):
    procfs.add_fabric_manager(900, SHARED)
    (procfs.root / "900/cmdline").write_text("")
    assert not FabricManager(procfs.root).runs_shared()


def test_links_that_fall_under_a_job_are_not_excused(gpu, procfs):
    procfs.add_fabric_manager(900, SHARED)
    watched = Watched(gpu, procfs=procfs.root)
    gpu.set_fabric()
    shown = []
    for pid, links in ((7, (1, 1)), (7, (0, 0)), (7, (0, 0)), (8, (0, 0))):
        gpu.set_processes({pid: 1 << 30})
        gpu.set_nvlinks(*links)
        shown.append(len(watched.read().links.each))
    assert shown == [2, 2, 2, 0]


def test_a_config_that_is_a_pipe_is_not_opened(procfs):
    config = procfs.add_fabric_manager(900, SHARED)
    config.unlink()
    os.mkfifo(config)
    assert not FabricManager(procfs.root).runs_shared()


@pytest.mark.parametrize(
    ("fabric", "links", "has_switches", "exclusive", "links_shown"),
    [
        (IN_PROGRESS, (1, 1), True, "shared_fabric", 2),
        (IN_PROGRESS, (0, 0), False, "shared_fabric", 0),
        ({}, (0, 0), True, None, 0),  # given out alone
        ({}, (1, 0), True, None, 2),  # a link has failed
        ({"status": 10}, (1, 1), True, None, 2),
        (None, (0, 0), True, "shared_fabric", 0),  # an A100
        (None, (1, 0), True, None, 2),
        (None, (0, 0), False, None, 2),  # a card with no bridge
    ],
)
def test_only_what_the_mode_explains_is_excused(
    gpu, procfs, fabric, links, has_switches, exclusive, links_shown
):
    procfs.add_fabric_manager(900, SHARED)
    if has_switches:
        (procfs.root / "driver/nvidia-nvswitch/devices/0000:c4:00.0").mkdir(parents=True)
    if fabric is not None:
        gpu.set_fabric(**fabric)
    gpu.set_nvlinks(*links)
    reading = Watched(gpu, procfs=procfs.root).read()
    assert (reading.exclusive, len(reading.links.each)) == (exclusive, links_shown)


@pytest.mark.parametrize("given_out", [0, 1])
def test_idle_gpus_are_sound_while_the_manager_runs_and_return_when_it_does(tmp_path, given_out):
    def sampled_at(metrics):
        return metrics.value("hip_gpu_sample_last_success_timestamp_seconds", gpu=idle.address)

    def settles_as(verdict):
        first = daemon.wait_for(lambda now: now.verdict(idle.address) == verdict)
        later = daemon.wait_for(lambda now: sampled_at(now) > sampled_at(first) + 0.5)
        assert later.verdict(idle.address) == verdict
        return later

    nvml = FakeNvml(tmp_path, gpus=2)
    other, idle = nvml.gpus
    other.set_fabric(**({} if given_out else IN_PROGRESS))
    idle.set_fabric(**IN_PROGRESS)
    idle.set_nvlinks(1, 1)
    nvml.procfs.add_fabric_manager(900, SHARED)
    (nvml.procfs.root / "uptime").write_text("2592000.00 0.00\n")
    with Daemon(
        tmp_path, *nvml.flags, "--sample.interval=200ms", "--health.link-for=0", env=nvml.env
    ) as daemon:
        metrics = settles_as("ok")
        assert metrics.value("hip_probe_blocked", gpu=idle.address, reason="exclusive") == 1
        idle.set_nvlinks(0, 0)
        doctor = daemon.run(
            "doctor", f"--web.listen-address={daemon.address}", f"--gpus.exclude={other.address}"
        )
        assert "only when it is given out" in doctor.stdout
        shutil.rmtree(nvml.procfs.root / "900")
        settles_as("degraded" if given_out else "failed")
        nvml.procfs.add_fabric_manager(901, SHARED)
        settles_as("ok")
