"""The probe worker on a driver that fails on request: what is a skip, and what is the GPU's fault."""

import os
import shutil
import subprocess

import pytest

from hip_exporter.model.device import Partition
from hip_exporter.model.probe import CallFailure, CheckResult, Finished, Opened
from hip_exporter.vendors.nvidia.cuda import decode_version
from rigs import fake_nvml, tools
from rigs.probe_worker import probe_request, run_script, run_worker

ADDRESS = "0000:1b:00.0"


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolkit")
    (folder / "lib").mkdir()
    source, driver = tools.REPOSITORY / "tests/rigs/fake_cuda.c", folder / "lib/libcuda.so.1"
    subprocess.run([tools.require_program("cc"), "-shared", "-fPIC", "-o", driver, source], check=True)
    shutil.copy(driver, folder / "lib/libnvrtc.so.13")
    return folder


@pytest.fixture
def probe(toolkit, tmp_path):
    def run(fake=None, env=None, address=ADDRESS, **changes):
        journal = tmp_path / "journal"
        journal.write_text("")
        settings = {
            f"FAKE_{name}": str(value) for name, value in {"JOURNAL": journal, **(fake or {})}.items()
        }
        found = {"LD_LIBRARY_PATH": f"{toolkit}/lib", "CUDA_HOME": str(toolkit)}
        request = probe_request(tmp_path / "cache", "nvidia", address, **changes)
        transcript = run_worker(request, {**settings, **found, **(env or {})})
        transcript.calls = [line.strip() for line in journal.read_text().splitlines()]
        return transcript

    return run


def test_properties_are_in_base_units_and_open_no_context(probe):
    transcript = probe({"ATTRIBUTE_96": -1}, level=None)
    properties = transcript.all(Opened)[0].properties
    assert (properties.name, properties.pci_address) == ("Fake 1", ADDRESS)
    assert (properties.architecture, properties.compute_capability) == ("sm_90", "9.0")
    assert properties.core_clock_hertz == 1_980_000_000
    assert properties.nominal_bandwidth_bytes_per_second == 3_352_320_000_000  # NVIDIA quotes 3.35 TB/s
    assert properties.total_memory_bytes == 80 << 30
    assert (properties.cooperative_launch, properties.cooperative_multi_device_launch) == (False, None)
    assert properties.l2_cache_bytes is None
    assert "cuDevicePrimaryCtxRetain" not in transcript.calls


@pytest.mark.parametrize(("number", "version"), [(13000, "13.0"), (12040, "12.4"), (12100, "12.10")])
def test_versions(number, version):
    assert decode_version(number) == version


@pytest.mark.parametrize(("mask", "seen"), [("GPU-ab", "cuInit GPU-ab"), (None, "cuInit")])
def test_an_inherited_mask_is_replaced(probe, mask, seen):
    transcript = probe(env={"CUDA_VISIBLE_DEVICES": "3,1"}, partition=Partition(visible_as=mask), level=None)
    assert transcript.calls[:2] == ["cuDriverGetVersion", seen]


@pytest.mark.parametrize(
    ("changes", "reason", "words"),
    [
        ({"address": "0000:2b:00.0"}, "no_runtime", "and not 0000:2b:00.0"),
        ({"fake": {"ATTRIBUTE_20": 3}}, "exclusive", "--compute-mode=DEFAULT"),
        ({"fake": {"ATTRIBUTE_20": 2}}, "exclusive", "prohibited"),
        ({"fake": {"ATTRIBUTE_133": 1}}, "exclusive", "MPS"),
        ({"fake": {"cuInit": 805}}, "exclusive", "MPS"),
        ({"fake": {"cuInit": 34}}, "no_runtime", "stub"),
        ({"fake": {"cuInit": 802}}, "no_runtime", "nvidia-fabricmanager"),
        ({"fake": {"cuInit": 803}}, "no_runtime", "cuda-compat"),
        ({"fake": {"VERSION": 11040}}, "no_runtime", "driver 525"),
        ({"fake": {"nvrtcCompileProgram": 6}}, "unsupported", "error: no such thing"),
        ({"fake": {"ATTRIBUTE_75": 3}}, "unsupported", "not for sm_30"),
    ],
)
def test_an_obstacle_is_named_before_any_context_opens(probe, changes, reason, words):
    transcript = probe(**changes)
    assert (transcript.last.ending, transcript.last.skip.reason) == ("could_not_test", reason)
    assert words in transcript.last.skip.message
    assert "cuDevicePrimaryCtxRetain" not in transcript.calls


@pytest.mark.parametrize(
    ("call", "code", "reason"),
    [
        ("cuDevicePrimaryCtxRetain", 2, "low_memory"),
        ("cuModuleLoadData", 209, "unsupported"),
        ("cuModuleLoadData", 300, "unsupported"),
        ("cuModuleLoadData", 302, "unsupported"),
        ("cuStreamCreate", 1, "inconclusive"),
    ],
)
def test_a_skipped_status_is_still_reported(probe, call, code, reason):
    transcript = probe({call: code})
    assert (transcript.last.ending, transcript.last.skip.reason) == ("could_not_test", reason)
    assert [(failure.call, failure.code) for failure in transcript.all(CallFailure)] == [(call, code)]


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"address": "0000:2b:00.0"}, "unlisted"),
        ({"fake": {"cuInit": 802}}, "not_ready"),
        ({"fake": {"cuDevicePrimaryCtxRetain": 102}}, "licence"),
        ({"fake": {"cuDevicePrimaryCtxRetain": 2}}, "no_context"),
        ({"fake": {"cuMemHostAlloc": 2}}, None),
        *(({"fake": {"cuInit": ours}}, None) for ours in (34, 304, 800, 805)),
    ],
)
def test_a_refusal_says_whether_a_job_might_meet_it(probe, changes, obstacle):
    assert probe(**changes).last.skip.obstacle == obstacle


@pytest.mark.parametrize("code", [803, 804])
@pytest.mark.parametrize(("nvml_says", "obstacle"), [(fake_nvml.VERSION_MISMATCH, "libraries"), ("", None)])
def test_a_mismatch_is_the_hosts_only_if_nvml_meets_it_too(probe, toolkit, nvml, code, nvml_says, obstacle):
    nvml.set(Init=nvml_says)
    env = {**nvml.env, "LD_LIBRARY_PATH": f"{toolkit}/lib:{nvml.env['LD_LIBRARY_PATH']}"}
    assert probe({"cuInit": code}, env).last.skip.obstacle == obstacle


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="the device file is there")
def test_a_vague_status_is_traced_to_a_missing_device_file(probe):
    assert probe({"cuInit": 999}).last.skip.message.startswith("/dev/nvidiactl is missing")


@pytest.mark.parametrize(
    ("symbol", "call", "code"),
    [
        ("cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRetain", 46),
        ("cuMemAlloc_v2", "cuMemAlloc", 214),
        ("cuStreamQuery", "cuStreamQuery", 719),
    ],
)
def test_a_fault_keeps_its_details(probe, symbol, call, code):
    transcript = probe({symbol: code})
    (failure,) = transcript.all(CallFailure)
    assert failure == CallFailure(
        call, code, f"FAKE_ERROR_{code}", f"fake error {code}", failure.site, ADDRESS
    )
    assert transcript.last == Finished("runtime_error")
    path, line = failure.site.split(":")
    (source,) = (tools.REPOSITORY / "hip_exporter").rglob(path)
    assert "self._library." in source.read_text().splitlines()[int(line) - 1]


def test_a_driver_that_does_no_work_passes_nothing(probe):
    results = probe({"cuCtxSetLimit": 215}).all(CheckResult)
    assert results
    assert [result.name for result in results if result.status == "pass"] == []


@pytest.mark.parametrize(("microseconds", "seconds"), [(-3, 0), (-500_000, -0.5), (500_000, 0.5)])
def test_events_that_are_a_hair_out_of_order_are_simultaneous(toolkit, tmp_path, microseconds, seconds):
    env = {
        "LD_LIBRARY_PATH": f"{toolkit}/lib",
        "FAKE_JOURNAL": os.devnull,
        "FAKE_MICROSECONDS": str(microseconds),
    }
    request = probe_request(tmp_path, "nvidia", ADDRESS)
    assert run_script("answer(open_runtime(request).elapsed_seconds(1, 2))", request, env) == seconds


def test_a_cache_hit_leaves_the_compiler_alone(probe):
    stop = {"cuModuleLoadData": 2}
    assert "nvrtcCompileProgram" in probe(stop).calls
    again = probe(stop).calls
    assert "cuModuleLoadData" in again
    assert not [call for call in again if call.startswith("nvrtc")]
    assert "nvrtcCompileProgram" in probe({**stop, "ATTRIBUTE_75": 8}).calls


def test_a_driver_library_that_does_not_load(probe, tmp_path):
    (tmp_path / "libcuda.so.1").write_bytes(b"")
    skip = probe(env={"LD_LIBRARY_PATH": str(tmp_path)}).last.skip
    assert skip.reason == "no_runtime"
    assert "NVIDIA_DRIVER_CAPABILITIES" in skip.message


@pytest.mark.parametrize("integrated", [0, 1])
def test_an_integrated_gpu_has_no_more_free_than_the_host(toolkit, tmp_path, integrated):
    env = {
        "LD_LIBRARY_PATH": f"{toolkit}/lib",
        "FAKE_JOURNAL": os.devnull,
        "FAKE_ATTRIBUTE_18": str(integrated),
    }
    request = probe_request(tmp_path, "nvidia", ADDRESS)
    free_bytes = run_script("answer(open_runtime(request).free_bytes())", request, env)
    assert (free_bytes <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")) == bool(integrated)
