"""The running daemon on fake NVIDIA GPUs."""

import os
import shutil
import signal

import pytest

from rigs import fake_nvml
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import ALL_LINKS, FakeNvml
from rigs.open_files import daemon_files

FAST = (
    "--sample.interval=200ms",
    "--probe.when=never",
    "--health.link-for=0",
    "--health.stranded-vram-for=0",
)
GIB = 1 << 30


@pytest.fixture
def daemon(tmp_path, nvml):
    with Daemon(tmp_path, *nvml.flags, *FAST, "--sample.timeout=1s", env=nvml.env) as running:
        running.wait_for(lambda metrics: up(metrics, nvml) == [1, 1])
        yield running


def up(metrics, nvml):
    return [metrics.value("hip_gpu_up", gpu=gpu.address) for gpu in nvml.gpus]


def wait_for_value(daemon, gpu, name, value, **labels):
    return daemon.wait_for(lambda metrics: metrics.value(name, gpu=gpu.address, **labels) == value)


def wait_for_findings(daemon, gpu, *rules):
    return daemon.wait_for(lambda metrics: metrics.findings(gpu.address) == set(rules))


def test_both_vendors_in_one_machine_share_names(tmp_path):
    tree = AmdTree(tmp_path / "amd", [MI300X])
    nvml = FakeNvml(tmp_path, sysfs=tree.root)
    (gpu,) = nvml.gpus
    gpu.set_nvlinks(*[1] * 18)
    gpu.set_fields(dict.fromkeys([(138, ALL_LINKS), (139, ALL_LINKS), 161, 162, 163], 0))
    with Daemon(tmp_path, *nvml.flags, *FAST, env=nvml.env) as daemon:
        metrics = daemon.wait_for(lambda metrics: len(metrics.select("hip_gpu_power_watts")) == 2)
    assert set(metrics.by("vendor", "hip_gpu_info")) == {"amd", "nvidia"}
    assert metrics.by("backend", "hip_exporter_backend_up") == {"amd": 1, "nvidia": 1}
    assert metrics.value("hip_gpus_detected") == metrics.value("hip_gpus_on_bus") == 2
    assert metrics.value("hip_gpu_power_watts", gpu=gpu.address) == 69.795
    assert metrics.by("state", "hip_gpu_links", gpu=gpu.address) == {"up": 18, "down": 0}
    assert not metrics.select("hip_gpu_per_link_up")
    assert sum(one.labels.get("gpu") == gpu.address for one in metrics.samples) <= 110  # probes add the rest


def test_a_busy_capped_full_gpu_with_a_faulting_tenant_is_healthy(daemon, nvml):
    gpu = nvml.gpus[0]
    assert daemon.scrape().value("hip_gpu_xid_errors_total", gpu=gpu.address, code="43") == 0
    gpu.set(UtilizationRates="100 100", CurrentClocksThrottleReasons=4)
    gpu.set_processes({10: 79 * GIB})
    gpu.raise_xid(43)
    gpu.raise_xid(43)
    wait_for_value(daemon, gpu, "hip_gpu_xid_errors_total", 2, code="43")
    gpu.set(PowerUsage=700_000)
    metrics = wait_for_value(daemon, gpu, "hip_gpu_power_watts", 700)
    assert metrics.by("gpu", "hip_gpu_xid_errors_total", code="43") == {
        gpu.address: 2,
        nvml.gpus[1].address: 0,
    }
    assert (metrics.findings(gpu.address), metrics.verdict(gpu.address)) == (set(), "ok")


def test_each_fault_that_nvml_shows_gets_its_finding(daemon, nvml):
    gpu, neighbour = nvml.gpus
    gpu.set(MemoryErrorCounter_1_0_2=1, CurrPcieLinkWidth=8)
    gpu.set_fields({230: 1, 144: 1})
    gpu.set_processes(unlisted_bytes=46 * GIB)
    rules = ("uncorrectable_error", "narrow_link", "reset_required", "repair_pending", "stranded_vram")
    metrics = wait_for_findings(daemon, gpu, *rules)
    assert metrics.value("hip_gpu_memory_unowned_bytes", gpu=gpu.address) == 46 * GIB
    assert (metrics.verdict(gpu.address), metrics.verdict(neighbour.address)) == ("failed", "ok")


def test_a_gpu_that_falls_off_the_bus_stays_visible_and_can_return(daemon, nvml):
    gpu = nvml.gpus[0]
    gpu.set(every=fake_nvml.LOST)
    metrics = daemon.wait_for(lambda now: "missing" in now.findings(gpu.address) and up(now, nvml) == [0, 1])
    assert metrics.value("hip_gpu_info", uuid=gpu.uuid) == 1
    assert metrics.value("hip_gpu_power_watts", gpu=gpu.address) is None
    gpu.remove()
    daemon.wait_for(lambda metrics: metrics.value("hip_gpus_on_bus") == 1)
    gpu.restore()
    daemon.wait_for(lambda metrics: up(metrics, nvml) == [1, 1] and not metrics.findings(gpu.address))


def test_a_blocked_call_stops_one_gpu_alone(daemon, nvml):
    stuck, healthy = nvml.gpus
    stuck.set(PowerUsage=fake_nvml.BLOCK)
    wait_for_value(daemon, stuck, "hip_gpu_up", 0)
    healthy.set(PowerUsage=255_000)
    metrics = wait_for_value(daemon, healthy, "hip_gpu_power_watts", 255)
    assert metrics.value("hip_gpu_temperature_celsius", gpu=stuck.address, sensor="core") is None
    assert daemon.get("/-/healthy")[0] == 200
    stuck.set(PowerUsage=1000)
    wait_for_value(daemon, stuck, "hip_gpu_power_watts", 1)


def test_a_broken_driver_is_explained_and_is_picked_up_once_mended(daemon, nvml):
    nvml.set(Init=fake_nvml.VERSION_MISMATCH)
    os.kill(*daemon.children("sampler"), signal.SIGKILL)
    eventually(lambda: "reload the module or reboot" in daemon.log_path.read_text())
    metrics = daemon.wait_for(lambda metrics: metrics.verdict(nvml.gpus[0].address) == "failed")
    assert up(metrics, nvml) == [0, 0]
    assert metrics.by("backend", "hip_exporter_backend_up") == {"nvidia": 0}
    assert not metrics.select("hip_gpu_power_watts")
    nvml.set(Init="")
    daemon.wait_for(lambda metrics: up(metrics, nvml) == [1, 1])


def test_mig_changes_while_running(daemon, nvml):
    gpu = nvml.gpus[0]
    gpu.set_mig("3g.40gb", "1g.10gb")
    sizes = {"0": 40 * GIB, "1": 10 * GIB}
    metrics = daemon.wait_for(
        lambda now: now.by("gpu_partition", "hip_gpu_partition_memory_size_bytes") == sizes
    )
    assert set(metrics.by("profile", "hip_gpu_partition_info")) == {"3g.40gb", "1g.10gb"}
    assert metrics.value("hip_gpu_memory_size_bytes", gpu=gpu.address) == fake_nvml.SIZE_BYTES
    assert metrics.findings(gpu.address) == set()
    gpu.set_mig()
    daemon.wait_for(lambda metrics: not metrics.select("hip_gpu_partition_info"))


def test_a_gpu_whose_start_up_failed_is_not_detected(tmp_path, nvml):
    shutil.rmtree(nvml.gpus[1].folder)
    with Daemon(tmp_path, *nvml.flags, *FAST, env=nvml.env) as daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_gpus_detected") == 1 and up(now, nvml) == [1, 0])
    assert metrics.value("hip_gpus_on_bus") == 2


def test_under_wsl2_the_gpu_is_read_and_windows_memory_is_not_unowned(tmp_path, nvml):
    shutil.rmtree(nvml.procfs.root / "driver")
    shutil.rmtree(nvml.sysfs / "module")
    shutil.rmtree(nvml.sysfs / "bus")
    (nvml.sysfs / "bus/pci/drivers/dxgkrnl").mkdir(parents=True)
    nvml.gpus[0].set_processes(unlisted_bytes=5 * GIB)
    with Daemon(tmp_path, *nvml.flags, *FAST, env=nvml.env) as daemon:
        metrics = daemon.wait_for(lambda now: up(now, nvml) == [1, 1])
    assert set(metrics.by("gpu", "hip_gpu_up")) == {gpu.address for gpu in nvml.gpus}
    assert not metrics.select("hip_gpu_memory_unowned_bytes")


def test_a_monitor_is_no_tenant_and_links_are_itemized_on_request(tmp_path, nvml):
    gpu = nvml.gpus[0]
    gpu.set_processes({10: GIB, 11: GIB})
    nvml.procfs.add_process(10, command="nv-hostengine")
    gpu.set_nvlinks(1, 0)
    gpu.set_far_end(0)
    gpu.set_fields({(138, 0): 2, (163, 0): 7})
    gpu.set_activity(tensor=94)
    with Daemon(tmp_path, *nvml.flags, *FAST, "--metrics.per-link=true", env=nvml.env) as daemon:
        metrics = wait_for_value(daemon, gpu, "hip_gpu_activity_ratio", 0.94, resource="tensor")
    assert metrics.value("hip_gpu_compute_processes", gpu=gpu.address) == 1
    assert metrics.by("link", "hip_gpu_per_link_up") == {"0": 1, "1": 0}
    assert metrics.value("hip_gpu_per_link_info", link="0", far_end="switch") == 1
    assert metrics.value("hip_gpu_per_link_traffic_bytes_total", link="0", direction="transmit") == 2048
    assert metrics.value("hip_gpu_per_link_errors_total", link="0", kind="crc") == 7


@pytest.mark.endurance
@pytest.mark.parametrize(("is_loaded_anew", "verdict"), [(True, "unknown"), (False, "failed")])
def test_the_fabric_has_time_to_come_up_after_an_unwatched_upgrade(tmp_path, nvml, is_loaded_anew, verdict):
    gpu, module = nvml.gpus[0], nvml.sysfs / "module/nvidia"
    with Daemon(tmp_path, *nvml.flags, *FAST, env=nvml.env) as daemon:
        daemon.wait_for(lambda now: now.verdict(gpu.address) == "ok")
    if is_loaded_anew:
        module.rename(tmp_path / "unloaded")
        module.mkdir()
    gpu.set_fabric(state=1)
    with Daemon(tmp_path, *nvml.flags, *FAST, env=nvml.env) as daemon:
        assert wait_for_findings(daemon, gpu, "fabric_down").verdict(gpu.address) == verdict


def test_a_suspended_gpu_is_left_asleep(daemon, nvml):
    asleep, awake = nvml.gpus
    asleep.suspend()
    wait_for_value(daemon, asleep, "hip_gpu_suspended", 1)
    asleep.take_calls()
    for watts in (1, 2):
        awake.set(PowerUsage=1000 * watts)
        wait_for_value(daemon, awake, "hip_gpu_power_watts", watts)
    assert asleep.take_calls() == []
    wait_for_value(daemon, asleep, "hip_gpu_up", 1)


def test_pausing_one_gpu_closes_every_node(daemon, nvml):
    nodes = {str(gpu.node) for gpu in nvml.gpus}
    assert nodes <= daemon_files(daemon)
    assert daemon.run("pause", "--gpu", nvml.gpus[0].uuid).returncode == 0
    assert not nodes & daemon_files(daemon)
    assert daemon.run("resume", "--gpu", nvml.gpus[0].uuid).returncode == 0
    daemon.wait_for(lambda metrics: up(metrics, nvml) == [1, 1])


def test_a_gpu_that_returns_costs_its_neighbour_no_reading(daemon, nvml):
    neighbour, gone = nvml.gpus
    gone.remove()
    daemon.wait_for(lambda now: "missing" in now.findings(gone.address))
    gone.restore()
    metrics = daemon.wait_for(lambda now: up(now, nvml) == [1, 1])
    assert not any(metrics.by("source", "hip_gpu_sample_errors_total", gpu=neighbour.address).values())
