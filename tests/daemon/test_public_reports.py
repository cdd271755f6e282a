"""Situations from public bug reports, through the real daemon. Each has a sound GPU beside the sick one."""

import itertools
import os
import subprocess
import time
from pathlib import Path

import pytest

from rigs import fake_nvml
from rigs.amd_cards import GIB, MI300X, RADEON
from rigs.amd_tree import AmdTree, write_files
from rigs.daemon import Daemon
from rigs.fake_nvml import FakeNvml
from rigs.procfs import FakeProcfs
from rigs.staged import Stage

pytestmark = pytest.mark.endurance

QUICK = ("--probe.when=never", "--sample.interval=300ms", "--sample.timeout=20s", "--health.slowed-for=1s")
UPTIME_SECONDS = 900_000
SENSORS = (
    *(f"hwmon/{name}_input" for name in ("temp2", "temp3", "power1", "freq1", "freq2")),
    *("gpu_metrics", "gpu_busy_percent", "mem_busy_percent", "pp_dpm_sclk", "pp_dpm_mclk"),
)


class Host(Daemon):
    """The daemon of a node that has been up for days."""

    def __init__(self, folder, procfs, *flags, env=None):
        super().__init__(folder, *QUICK, f"--path.procfs={procfs.root}", *flags, env=env)
        self._procfs, self._boots = procfs, itertools.count()
        self.boot()

    def boot(self):
        files = {"uptime": f"{UPTIME_SECONDS}.00 0.00", "sys/kernel/random/boot_id": next(self._boots)}
        write_files(self._procfs.root, files)
        self.kernel_log.write_text("")
        self._records = itertools.count()

    def kernel_says(self, *lines, seconds_apart=0.001):
        with self.kernel_log.open("a") as log:
            for line, number in zip(lines, self._records, strict=False):
                log.write(f"3,{number},{int(1e9 + number * seconds_apart * 1e6)},-;{line}\n")

    def after_samples(self, count=6):
        for _ in range(count):
            now, name = time.time(), "hip_gpu_sample_last_success_timestamp_seconds"
            metrics = self.wait_for(
                lambda m, now=now, name=name: max(m.by("gpu", name).values(), default=0) > now
            )
        return metrics

    def comes_to(self, gpu, verdict):
        return self.wait_for(lambda metrics: metrics.verdict(gpu.address) == verdict, 20)


def nvidia(folder, *flags):
    nvml = FakeNvml(folder, 2)
    return Host(folder, nvml.procfs, *nvml.flags, *flags, env=nvml.env), *nvml.gpus


def amd(folder, card):
    tree = AmdTree(folder / "sys", [card] * 2)
    return Host(folder, FakeProcfs(folder / "proc"), f"--path.sysfs={tree.root}"), *tree.gpus


def xid(gpu, code, text):
    return f"NVRM: Xid (PCI:{gpu.address[:-2]}): {code}, {text}"


def refuse_sensors(gpu):
    for name in SENSORS:
        gpu.delete(name)
        gpu.path(name).symlink_to("/proc/self/mem")  # each read fails


def work(gpu, **files):
    gpu.tree.add_process(500 + gpu.number, gpu)
    for name, value in {"gpu_busy_percent": 100, **files}.items():
        gpu.write(name if name.endswith("percent") else f"hwmon/{name}", value)


def test_a_driver_that_blocks_after_a_killed_job_is_not_ok(tmp_path):
    host, sick, sound = nvidia(tmp_path, "--sample.timeout=3s")
    with host:
        host.comes_to(sick, "ok")
        host.kernel_says(*(xid(sick, 45, f"pid=14, name=prover, Ch 0000000{n}") for n in "abcdef"))
        sick.set(every=fake_nvml.BLOCK)
        host.wait_for(lambda m: (m.verdict(sick.address), m.verdict(sound.address)) == ("unknown", "ok"))
        sick.set(every=None)


def test_memory_that_fails_again_after_each_reboot_does_not_come_back_as_ok(tmp_path):
    host, sick, sound = nvidia(tmp_path)
    for _ in range(3):
        with host:
            host.comes_to(sick, "ok")
            host.kernel_says(
                xid(sick, 48, "An uncorrectable double bit error (DBE) has been detected on GPU"),
                xid(sick, 63, "Row Remapper: New row marked for remapping, reset gpu to activate."),
                xid(sick, 94, "pid=7, name=python3, Contained: SM (0x1). RST: No, D-RST: No"),
                xid(sick, 154, "GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)"),
            )
            sick.set_fields({230: 4})
            host.comes_to(sick, "failed")
        sick.set_fields({230: 0})
        host.boot()
    with host:
        metrics = host.after_samples()
    assert (metrics.findings(sick.address), metrics.verdict(sound.address)) == ({"recurring"}, "ok")


def test_a_load_that_is_stuck_at_100_percent_with_no_process_is_no_fault_and_no_stall(tmp_path):
    host, ghost, spinning = nvidia(tmp_path)
    for gpu in (ghost, spinning):
        gpu.set(UtilizationRates="100 0", ClockInfo_1=1980, PowerUsage=110_000, GpmSupport=0)
    spinning.set_processes({500: GIB})
    with host:
        metrics = host.after_samples()
    assert metrics.verdict(ghost.address) == "ok"
    assert metrics.by("gpu", "hip_gpu_waiting") == {ghost.address: 0, spinning.address: 1}


def test_an_instinct_at_60_mhz_under_load_is_slowed(tmp_path):
    host, sick, sound = amd(tmp_path, MI300X)
    work(sick, freq1_input=60 * 10**6)
    work(sound, freq1_input=2100 * 10**6, power1_input=700 * 10**6)
    with host:
        metrics = host.comes_to(sick, "degraded")
    assert (metrics.findings(sick.address), metrics.verdict(sound.address)) == ({"slowed"}, "ok")


def test_sensors_that_never_answered_are_lost_beside_a_like_card_that_has_them(tmp_path):
    host, sick, sound = amd(tmp_path, MI300X)
    refuse_sensors(sick)
    with host:
        metrics = host.comes_to(sick, "degraded")
    assert (metrics.findings(sick.address), metrics.verdict(sound.address)) == ({"sensors_lost"}, "ok")


def test_a_driver_that_times_out_for_minutes_under_a_job_is_not_ok(tmp_path):
    def timeouts(gpu, count):
        preemption = "HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out"
        return [f"amdgpu {gpu.address}: amdgpu: {preemption}", "amdgpu: Failed to quiesce KFD"] * count

    host, sick, sound = amd(tmp_path, RADEON)
    for gpu in (sick, sound):
        work(gpu, freq1_input=2300 * 10**6)
    with host:
        host.comes_to(sick, "ok")
        host.kernel_says(*timeouts(sound, 3), *timeouts(sick, 100), seconds_apart=2)
        assert host.comes_to(sick, "degraded").verdict(sound.address) == "ok"


def test_a_radeons_top_clock_is_not_the_one_that_it_lists_at_rest(tmp_path):
    host, gpu, other = amd(tmp_path, RADEON)
    gpu.write("pp_dpm_sclk", "0: 500Mhz *\n1: 500Mhz")
    with host:
        resting = host.after_samples(2)
        assert resting.verdict(gpu.address) == "ok"
        assert resting.value("hip_gpu_clock_max_hertz", gpu=gpu.address, domain="core") is None
        gpu.write("pp_dpm_sclk", "0: 500Mhz\n1: 2371Mhz *")
        work(gpu, freq1_input=2371 * 10**6)
        tops = host.after_samples().by("gpu", "hip_gpu_clock_max_hertz", domain="core")
    assert tops == {gpu.address: 2371e6, other.address: 2371e6}


@pytest.mark.parametrize(("severity", "verdict"), [("Non-fatal", "ok"), ("Fatal", "failed")])
def test_a_switchs_error_counts_by_its_own_word(tmp_path, severity, verdict):
    host, gpu, _ = nvidia(tmp_path)
    switch = "nvidia-nvswitch1: SXid (PCI:0000:84:00.0): 12028, "
    with host:
        host.comes_to(gpu, "ok")
        host.kernel_says(
            f"{switch}{severity}, Link 32 egress non-posted PRIV error (First)",
            switch + "Severity 0 Engine instance 32 Sub-engine instance 00",
            switch + "Data {0x000001c0, 0x00bd5c8a, 0x00000500}",
        )
        assert host.after_samples().verdict(gpu.address) == verdict


def test_a_card_that_its_module_could_not_start_before_we_did_is_failed(tmp_path):
    host, sick, sound = nvidia(tmp_path)
    sick.folder.rename(tmp_path / "unopened")
    host.kernel_says(
        f"NVRM: The NVIDIA GPU {sick.address} (PCI ID: 10de:2b85)\\x0a"
        "NVRM: installed in this system requires use of the NVIDIA open kernel modules.",
        f"NVRM: GPU {sick.address}: RmInitAdapter failed! (0x22:0x56:1017)",
        f"NVRM: GPU {sick.address}: rm_init_adapter failed, device minor number 0",
    )
    with host:
        host.comes_to(sick, "failed")
        host.comes_to(sound, "ok")


@pytest.mark.parametrize("used", [2**64 - 4096, 200 * GIB])
def test_vram_in_use_that_has_underflowed_is_not_shown(tmp_path, used):
    host, gpu, other = amd(tmp_path, MI300X)
    gpu.write("mem_info_vram_used", used)
    with host:
        metrics = host.after_samples()
    for name in ("hip_gpu_memory_used_bytes", "hip_gpu_memory_unowned_bytes"):
        assert set(metrics.by("gpu", name)) == {other.address}
    assert metrics.verdict(gpu.address) == "ok"


def test_a_memory_clock_that_is_stuck_under_a_load_on_memory_is_slowed(tmp_path):
    host, sick, computing = amd(tmp_path, RADEON)
    work(sick, freq1_input=2300 * 10**6, mem_busy_percent=95)
    work(computing, freq1_input=2300 * 10**6, mem_busy_percent=2)
    with host:
        metrics = host.comes_to(sick, "degraded")
    assert (metrics.findings(sick.address), metrics.verdict(computing.address)) == ({"slowed"}, "ok")


def test_cards_that_all_fail_to_start_at_boot_are_failed(tmp_path):
    host, *gpus = amd(tmp_path, MI300X)
    for gpu in gpus:
        gpu.unbind()
        host.kernel_says(
            f"amdgpu {gpu.address}: amdgpu: get invalid ip discovery binary signature",
            f"amdgpu {gpu.address}: amdgpu: Fatal error during GPU init",
            f"amdgpu: probe of {gpu.address} failed with error -22",
        )
    with host:
        for gpu in gpus:
            host.comes_to(gpu, "failed")


def test_a_flood_of_harmless_assertions_is_no_finding(tmp_path):
    host, gpu, _ = nvidia(tmp_path)
    assertion = "Assertion failed: pList->pendingEventNotifyCount == 0 @ event_notification.c:289"
    with host:
        host.comes_to(gpu, "ok")
        host.kernel_says(*[f"NVRM: nvAssertFailedNoLog: {assertion}"] * 500, seconds_apart=2)
        assert host.after_samples().verdict(gpu.address) == "ok"


@pytest.mark.parametrize("answers", [{"ValidateInforom": "!14"}, {"SramEccErrorStatus": 1}], ids=str)
def test_a_card_that_its_maker_would_take_back_is_degraded(tmp_path, answers):
    host, sick, sound = nvidia(tmp_path)
    sick.set(**answers)
    sound.set(ValidateInforom=fake_nvml.UNKNOWN_ERROR, SramEccErrorStatus=0)
    with host:
        metrics = host.after_samples()
    assert (metrics.findings(sick.address), metrics.verdict(sound.address)) == ({"worn_memory"}, "ok")


def test_a_cool_card_that_is_held_down_for_heat_is_slowed(tmp_path):
    host, sick, idle = nvidia(tmp_path)
    for gpu in (sick, idle):
        gpu.set(ClockInfo_1=139, CurrentClocksThrottleReasons=0x20)
    sick.set(UtilizationRates="99 5")
    with host:
        metrics = host.comes_to(sick, "degraded")
    assert (metrics.findings(sick.address), metrics.verdict(idle.address)) == ({"slowed"}, "ok")


def test_a_card_is_not_blamed_for_a_fabric_or_a_sensor_that_it_does_not_have(tmp_path):
    host, gh200, t4 = nvidia(tmp_path, "--health.link-for=1s")
    gh200.set(Name="NVIDIA GH200 480GB", C2cModeInfoV=1)
    gh200.set_fabric(state=0, mask=0, summary=0)
    gh200.set_nvlinks(*[0] * 18)
    t4.set(Name="Tesla T4")
    t4.set_fields({82: 0})
    with host:
        metrics = host.after_samples(8)
    assert {metrics.verdict(gpu.address) for gpu in (gh200, t4)} == {"ok"}
    assert set(metrics.by("sensor", "hip_gpu_temperature_celsius", gpu=t4.address)) == {"core"}


def test_a_container_that_has_lost_its_device_files_blames_no_gpu(tmp_path):
    source, libraries = Path(fake_nvml.__file__).with_name("fake_cuda.c"), tmp_path / "lib"
    libraries.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", "-o", libraries / "libcuda.so.1", source], check=True)
    host, gpu, _ = nvidia(tmp_path, "--probe.when=idle", "--probe.idle-for=0", "--probe.interval=1s")
    host.env |= {"FAKE_cuInit": "100", "FAKE_JOURNAL": os.devnull}
    host.env["LD_LIBRARY_PATH"] += f":{libraries}"
    with host:
        host.wait_for(lambda m: (m.value("hip_runtime_errors_total", gpu=gpu.address) or 0) >= 3)
        assert host.after_samples().verdict(gpu.address) == "ok"


def test_a_prolog_fails_on_upgraded_libraries_though_nothing_can_say_which_gpu_it_names(tmp_path):
    host, gpu, _ = nvidia(tmp_path)
    named = ("check", f"--gpu=/dev/nvidia{gpu.minor}")
    assert host.run(*named).returncode == host.run("check", "--gpu=/dev/nvidia9").returncode == 2
    (gpu.folder.parent / "Init").write_text(fake_nvml.VERSION_MISMATCH)
    done = host.run(*named)
    assert (done.returncode, "cannot_start" in done.stdout) == (1, True)
    (gpu.folder.parent / "Init").write_text(fake_nvml.NO_PERMISSION)
    assert host.run(*named).returncode == 2


def test_a_card_that_reads_as_all_ones_fails_a_prolog_with_no_log_and_no_daemon(tmp_path):
    host, sick, sound = nvidia(tmp_path)
    sick.set(every=fake_nvml.UNKNOWN_ERROR)
    write_files(sick.device, {"config": b"\xff" * 64})
    exits = [host.run("check", f"--gpu=/dev/nvidia{gpu.minor}").returncode for gpu in (sick, sound)]
    assert exits == [1, 2]  # there is no CUDA to test the sound one with


@pytest.mark.parametrize("is_before_start", [True, False])
def test_a_card_that_could_not_wake_is_failed_whenever_the_daemon_started(tmp_path, is_before_start):
    def fail():
        sick.write("power/runtime_status", "error")
        refuse_sensors(sick)
        host.kernel_says(f"amdgpu {sick.address}: amdgpu: amdgpu_device_ip_resume failed (-5).")

    host, sick, sound = amd(tmp_path, MI300X)
    if is_before_start:
        fail()
    with host:
        host.comes_to(sound, "ok")
        if not is_before_start:
            fail()
        assert host.comes_to(sick, "failed").verdict(sound.address) == "ok"


def test_a_card_whose_heat_shut_the_node_down_between_two_samples_is_failed_after_the_boot(tmp_path):
    host, sick, sound = amd(tmp_path, RADEON)
    host.flags.append("--sample.interval=60s")
    with host:
        host.comes_to(sick, "ok")
        host.kernel_says(
            f"amdgpu {sick.address}: amdgpu: ERROR: System is going to shutdown due to GPU SW CTF!"
        )
    host.boot()
    with host:
        host.comes_to(sick, "failed")
        host.comes_to(sound, "ok")


def test_a_gpu_on_its_way_to_a_guest_raises_no_finding(tmp_path):
    host, kept, lent = nvidia(tmp_path)
    vfio = (lent.device / "driver").resolve().with_name("vfio-pci")
    vfio.mkdir()
    with host:
        host.comes_to(lent, "ok")
        (lent.device / "driver_override").write_text("vfio-pci\n")
        (lent.device / "driver").unlink()
        host.after_samples(12)
        (lent.device / "driver").symlink_to(vfio)
        metrics = host.after_samples(2)
    assert (metrics.verdict(kept.address), metrics.verdict(lent.address)) == ("ok", None)
    assert host.logs("finding") == []


def test_a_job_that_traps_is_followed_by_a_probe_and_one_that_ends_well_is_not(tmp_path):
    def probes(metrics):
        return metrics.value("hip_probe_runs_total", gpu=gpu.address)

    none_is_due = ("--probe.interval=1h", "--probe.standard-interval=0")
    host, gpu, _ = nvidia(tmp_path, "--probe.when=idle", "--probe.idle-for=0", *none_is_due)
    host.command = tuple(map(str, Stage(tmp_path).command))
    with host:
        host.wait_for(probes)
        for xids, count in (((), 1), ((43,), 2)):
            gpu.set_processes({500: GIB})
            host.after_samples(2)
            for code in xids:
                gpu.raise_xid(code)
            gpu.set_processes()
            host.wait_for(lambda metrics, count=count: probes(metrics) == count)
            metrics = host.after_samples()
            assert probes(metrics) == count
    assert (metrics.verdict(gpu.address), host.logs("finding")) == ("ok", [])
