"""The running daemon on a real NVIDIA GPU, with nvidia-smi as the witness. The GPU must be otherwise idle."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

from hip_exporter.host.pci import parse_address
from hip_exporter.metrics.catalogue import READING
from rigs.daemon import Daemon
from rigs.open_files import daemon_files

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU"),
]

MIB = 1 << 20
# It holds 1 GiB until its input closes, then runs a kernel that traps if it was sent a word.
TENANT = r"""
import sys
from ctypes import CDLL, byref, c_size_t, c_void_p
cuda, context, memory, module, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p(), c_void_p()
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert cuda.cuMemAlloc_v2(byref(memory), c_size_t(1 << 30)) == 0
print("ready", flush=True)
if sys.stdin.read():
    ptx = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry fault() { trap; }"
    assert cuda.cuModuleLoadData(byref(module), ptx) == 0
    assert cuda.cuModuleGetFunction(byref(kernel), module, b"fault") == 0
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
    assert cuda.cuCtxSynchronize() != 0
"""


class Smi:
    """`nvidia-smi -q -x` of the first GPU."""

    def __init__(self):
        self.root = ElementTree.fromstring(subprocess.check_output(["nvidia-smi", "-i", "0", "-q", "-x"]))
        self.gpu = self.root.find("gpu")
        self.address = parse_address(self.gpu.get("id"))

    def text(self, path):
        found = self.gpu.findtext(f".//{path}")
        return None if found in (None, "N/A") else found

    def number(self, *paths, scale=1.0, join=sum):
        texts = [text.split()[0].removesuffix("x") for path in paths if (text := self.text(path))]
        return join(map(float, texts)) * scale if texts else None

    def says(self, word, *paths):
        texts = list(filter(None, map(self.text, paths)))
        return float(word in texts) if texts else None


def expected_series(smi):
    """By name and label value: what nvidia-smi shows, and how far a live value may have moved since."""
    number, says, reason = smi.number, smi.says, "clocks_event_reason_"
    speeds = {1: 2.5e9, 2: 5e9, 3: 8e9, 4: 16e9, 5: 32e9, 6: 64e9}
    used = number("fb_memory_usage/used", scale=MIB)
    owned = [int(size.text.split()[0]) * MIB for size in smi.gpu.iterfind("processes/*/used_memory")]
    # Since Ada, nvidia-smi shows margins to the limit, not thresholds.
    slowdown = number("gpu_temp_slow_threshold") or (
        number("gpu_temp", "gpu_temp_tlimit") - number("gpu_temp_slow_tlimit_threshold")
    )
    action = (smi.text("gpu_recovery_action") or "").lower()
    series = {
        "suspended": (0, 0),
        "memory_size_bytes": (number("fb_memory_usage/total", scale=MIB), MIB),
        "memory_used_bytes": (used, MIB),
        "memory_free_bytes": (number("fb_memory_usage/free", scale=MIB), MIB),
        "memory_reserved_bytes": (number("fb_memory_usage/reserved", scale=MIB), MIB),
        "memory_unowned_bytes": (used - sum(owned), 2 * MIB),
        "compute_processes": (sum("C" in kind.text for kind in smi.gpu.iterfind("processes/*/type")), 0),
        "busy_ratio": (number("gpu_util", scale=0.01), 0.05),
        "memory_busy_ratio": (number("memory_util", scale=0.01), 0.05),
        "video_busy_ratio": (number("encoder_util", "decoder_util", scale=0.01, join=max), 0.05),
        "video_engine_busy_ratio encoder": (number("encoder_util", scale=0.01), 0.05),
        "video_engine_busy_ratio decoder": (number("decoder_util", scale=0.01), 0.05),
        "power_watts": (number("gpu_power_readings/average_power_draw", "gpu_power_readings/power_draw"), 10),
        "power_cap_watts": (number("gpu_power_readings/current_power_limit"), 0),
        "fan_ratio": (number("fan_speed", scale=0.01), 0.05),
        "temperature_celsius core": (number("gpu_temp"), 2),
        "temperature_celsius memory": (number("memory_temp"), 2),
        "temperature_critical_celsius core": (slowdown, 5),
        "temperature_critical_celsius memory": (number("gpu_temp_max_mem_threshold"), 0),
        "clock_hertz core": (number("clocks/sm_clock", scale=1e6), 30e6),
        "clock_hertz memory": (number("clocks/mem_clock", scale=1e6), 0),
        "clock_max_hertz core": (number("max_clocks/sm_clock", scale=1e6), 0),
        "clock_max_hertz memory": (number("max_clocks/mem_clock", scale=1e6), 0),
        "throttled power": (says("Active", f"{reason}sw_power_cap"), 0),
        "throttled thermal": (
            says("Active", f"{reason}sw_thermal_slowdown", f"{reason}hw_thermal_slowdown"),
            0,
        ),
        "throttled external": (says("Active", f"{reason}hw_power_brake_slowdown"), 0),
        "throttled hardware": (says("Active", f"{reason}hw_slowdown"), 0),
        "throttled_seconds_total external": (
            number("clocks_event_reasons_counters_hw_power_brake", scale=1e-6),
            1,
        ),
        "fabric_ready": (says("Completed", "fabric/state"), 0),
        "throttled_seconds_total power": (
            number("clocks_event_reasons_counters_sw_power_cap", scale=1e-6),
            1,
        ),
        "throttled_seconds_total thermal": (
            number(
                *(f"clocks_event_reasons_counters_{by}_therm_slowdown" for by in ("sw", "hw")), scale=1e-6
            ),
            1,
        ),
        "ecc_enabled": (says("Enabled", "current_ecc"), 0),
        "ecc_corrected_errors_total dram": (number("volatile/dram_correctable"), 0),
        "ecc_corrected_errors_total sram": (number("volatile/sram_correctable"), 0),
        "ecc_uncorrected_errors_total dram": (number("volatile/dram_uncorrectable"), 0),
        "ecc_uncorrected_errors_total sram": (
            number(*(f"volatile/sram_uncorrectable{kind}" for kind in ("", "_parity", "_secded"))),
            0,
        ),
        "remapped_rows corrected": (number("remapped_row_corr"), 0),
        "remapped_rows uncorrected": (number("remapped_row_unc"), 0),
        "repair_pending": (
            says(
                "Yes",
                "remapped_row_pending",
                "pending_retirement",
                "channel_repair_pending",
                "tpc_repair_pending",
            ),
            0,
        ),
        "repair_failed": (says("Yes", "remapped_row_failure"), 0),
        f"recovery_action_info {action}": (1 if action else None, 0),
        "pcie_lanes": (number("current_link_width"), 0),
        "pcie_max_lanes": (number("max_link_width"), 0),
        "pcie_transfers_per_second": (speeds.get(number("current_link_gen")), 0),
        "pcie_max_transfers_per_second": (speeds.get(number("max_link_gen")), 0),
        "pcie_replays_total": (number("replay_counter"), 0),
    }
    return {
        name: pytest.approx(value, abs=slack) for name, (value, slack) in series.items() if value is not None
    }


NOT_IN_THE_QUERY = (
    "activity",
    "waiting",
    "host_working",
    "energy",
    "fabric_healthy",
    "pcie_traffic",
    "pcie_errors",
    "fan_rpm",
    "link",
    "bad_pages",
    "temperature_critical_celsius memory",
)


@pytest.fixture
def address():
    return Smi().address


def real_daemon(folder, *flags):
    return Daemon(folder, "--path.sysfs=/sys", "--sample.interval=250ms", *flags)


def next_sample(daemon, address):
    now = time.time()
    stamp = "hip_gpu_sample_last_success_timestamp_seconds"
    return daemon.wait_for(lambda metrics: (metrics.value(stamp, gpu=address) or 0) > now)


@contextmanager
def tenant():
    command = ["env", f"CUDA_VISIBLE_DEVICES={Smi().text('uuid')}", sys.executable, "-c", TENANT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
    assert process.returncode == 0


def test_every_reading_agrees_with_nvidia_smi(tmp_path, address):
    families = {family.name for family in READING}
    with tenant() as holder, real_daemon(tmp_path, "--probe.when=never") as daemon:
        next_sample(daemon, address)
        time.sleep(2)  # power is a mean over a second, and the context has just raised the clocks
        smi, metrics = Smi(), next_sample(daemon, address)
        status = json.dumps(daemon.status())
    exported = {
        " ".join(
            [one.name.removeprefix("hip_gpu_"), *(v for k, v in one.labels.items() if k != "gpu")]
        ): one.value
        for one in metrics.samples
        if one.name in families and one.labels["gpu"] == address
    }
    expected = expected_series(smi)
    assert {name: exported.get(name) for name in expected} == expected
    assert [name for name in exported.keys() - expected if not name.startswith(NOT_IN_THE_QUERY)] == []
    assert exported["memory_used_bytes"] > 1 << 30
    assert f'"pid": {holder.pid}' in status
    assert not any(metrics.by("source", "hip_gpu_sample_errors_total", gpu=address).values())
    names = {"uuid": "uuid", "serial": "serial", "model": "product_name"}
    versions = {"vbios_version": "vbios_version", "part_number": "board_part_number"}
    for family, labels in {"hip_gpu_info": names, "hip_gpu_version_info": versions}.items():
        (info,) = metrics.select(family, gpu=address)
        assert {key: info.labels.get(key) for key in labels} == {
            key: smi.text(at) for key, at in labels.items()
        }
    assert info.labels["driver_version"] == smi.root.findtext("driver_version")


def test_energy_grows_at_the_power_drawn(tmp_path, address):
    def read(metrics):
        names = ("hip_gpu_energy_joules_total", "hip_gpu_sample_last_success_timestamp_seconds")
        return [metrics.value(name, gpu=address) for name in names]

    with tenant(), real_daemon(tmp_path, "--probe.when=never") as daemon:
        next_sample(daemon, address)  # the first is slow, since it reads what never changes
        joules, began = read(next_sample(daemon, address))
        last = daemon.wait_for(lambda metrics: read(metrics)[1] > began + 2)
    watts = (read(last)[0] - joules) / (read(last)[1] - began)
    assert watts == pytest.approx(last.value("hip_gpu_power_watts", gpu=address), rel=0.15)


def test_a_tenants_trap_is_counted_and_followed_by_a_probe_and_the_gpu_stays_ok(tmp_path, address):
    def probes(metrics):
        return sum(one.value for one in metrics.select("hip_probe_runs_total", gpu=address))

    none_is_due = ("--probe.interval=1h", "--probe.standard-interval=0")
    with real_daemon(tmp_path, "--probe.when=idle", "--probe.idle-for=0", *none_is_due) as daemon:
        before = daemon.wait_for(lambda metrics: metrics.value("hip_probe_runs_total", gpu=address))
        assert not any(before.by("code", "hip_gpu_xid_errors_total", gpu=address).values())
        with tenant():
            next_sample(daemon, address)
        for _ in range(3):
            after_a_sound_job = next_sample(daemon, address)
        assert probes(after_a_sound_job) == probes(before)
        with tenant() as process:
            process.stdin.write("trap")
        daemon.wait_for(
            lambda metrics: metrics.value("hip_gpu_xid_errors_total", gpu=address, code="43") == 1
        )
        daemon.wait_for(lambda metrics: probes(metrics) > probes(before), 90)
        after = next_sample(daemon, address)
    assert (after.verdict(address), after.findings(address), daemon.logs("finding")) == ("ok", set(), [])
    assert sum(one.labels.get("gpu") == address for one in after.samples) <= 200


def test_after_pause_no_nvidia_device_is_open(tmp_path, address):
    def devices():
        return {path for path in daemon_files(daemon) if path.startswith("/dev/nvidia")}

    with real_daemon(tmp_path, "--probe.when=always", "--probe.interval=1s") as daemon:
        next_sample(daemon, address)
        assert f"/dev/nvidia{Smi().text('minor_number')}" in devices()
        assert daemon.run("pause", "--gpu", address).returncode == 0
        assert devices() == set()
        assert daemon.run("resume").returncode == 0
        next_sample(daemon, address)
