"""AMD's real HIP libraries over the emulated KFD, and the choice of a device from what HIP lists."""

import grp
import os
import re
import sys

import pytest

from hip_exporter.model.device import Partition
from hip_exporter.model.probe import CallFailure, Finished, Opened
from hip_exporter.vendors.amd.hip import decode_version, find_ordinal
from rigs import rocm
from rigs.amd_cards import GIB, MIB
from rigs.kfd import cards, faults
from rigs.kfd.machine import Machine
from rigs.probe_worker import probe_request, run_script, run_worker

HIP_5, HIP_6 = 50731921, 60342134


@pytest.mark.parametrize(
    ("listed", "address", "partition", "version", "ordinal"),
    [
        ("15:00.0 05:00.0", "05:00.0", Partition(), HIP_6, 1),
        ("15:00.0", "05:00.0", Partition(visible_as="0"), HIP_6, None),
        ("05:00.0 05:00.1 05:00.2", "05:00.0", Partition(2), HIP_6, 2),
        ("05:00.3", "05:00.0", Partition(3, visible_as="3"), HIP_6, 0),
        ("05:00.2", "05:00.0", Partition(3, visible_as="3"), HIP_6, None),
        ("05:00.0", "05:00.0", Partition(3), HIP_6, None),
        # Virtual functions are GPUs of their own.
        ("05:02.0", "05:02.1", Partition(visible_as="1"), HIP_6, None),
        ("05:02.1", "05:02.0", Partition(visible_as="0"), HIP_6, None),
        # HIP 5 prints every function as 0, so only a mask tells them apart.
        ("05:02.0", "05:02.1", Partition(visible_as="1"), HIP_5, 0),
        ("05:02.0", "05:02.1", Partition(), HIP_5, None),
        ("05:02.0 05:02.0", "05:02.0", Partition(), HIP_5, None),
    ],
)
def test_a_device_is_chosen_only_when_it_must_be_the_right_one(listed, address, partition, version, ordinal):
    request = probe_request("", "amd", f"0000:{address}", partition=partition)
    assert find_ordinal([f"0000:{each}" for each in listed.split()], request, version) == ordinal


def test_versions():
    assert [decode_version(number) for number in (HIP_6, 71000005)] == ["6.3.42134", "7.10.5"]


@pytest.mark.parametrize("name", ["HSA_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION_1"])
def test_an_overridden_target_is_not_tested(tmp_path, name):
    skip = run_worker(probe_request(tmp_path, "amd", "0000:05:00.0"), {name: "11.0.0"}).last.skip
    assert (skip.reason, skip.message.split()[0]) == ("unsupported", name)


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="a real ROCm may be found")
def test_with_no_gpu_stack_there_is_no_runtime(tmp_path):
    transcript = run_worker(probe_request(tmp_path, "amd", "0000:05:00.0"), {"ROCM_PATH": str(tmp_path)})
    assert (transcript.last.ending, transcript.last.skip.reason) == ("could_not_test", "no_runtime")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def with_small_files(folder):
    """As on a disk that is nearly full."""
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    (folder / "sitecustomize.py").write_text(limit)
    return {"PYTHONPATH": ":".join([str(folder), *sys.path])}


@pytest.mark.rocm
@rocm.each_release
class TestOnRealHip:
    @pytest.fixture
    def machine(self, tmp_path, release):
        with Machine(tmp_path / "machine", [cards.GFX1100, cards.GFX942], release) as machine:
            yield machine

    @pytest.fixture
    def probe(self, machine, release, cache):
        def run(gpu, env=None, level=None, masked=True, cache=cache):
            minor = machine.tree.gpus[gpu].render_minor
            partition = Partition(visible_as=str(gpu) if masked else None, render_minor=minor)
            request = probe_request(cache, "amd", machine.addresses[gpu], partition=partition, level=level)
            return run_worker(request, {**machine.env, **(env or {})}, release.python)

        return run

    def test_a_rocm_that_pip_installed_is_found(self, probe, release, tmp_path):
        (tmp_path / "_rocm_sdk_core").mkdir()
        (tmp_path / "_rocm_sdk_core/lib").symlink_to(release.libraries)
        by_pip = {"ROCM_PATH": "", "PYTHONPATH": ":".join([str(tmp_path), *sys.path])}
        assert probe(0, by_pip).all(Opened)[0].properties.architecture == "gfx1100"

    def test_properties_are_the_cards(self, machine, probe, release):
        radeon, instinct = (probe(gpu).all(Opened)[0].properties for gpu in (0, 1))
        assert (radeon.architecture, radeon.warp_size, radeon.multiprocessors) == ("gfx1100", 32, 6)
        assert (instinct.architecture, instinct.warp_size, instinct.multiprocessors) == ("gfx942", 64, 8)
        assert (instinct.compute_capability, instinct.pci_address) == ("9.4", machine.addresses[1])
        assert instinct.total_memory_bytes == cards.GFX942.vram_bytes
        assert (instinct.shared_memory_per_block_bytes, instinct.max_threads_per_block) == (65536, 1024)
        assert instinct.runtime_version.startswith(release.name.removeprefix("rocm-") + ".")
        assert machine.launches(1) == []

    @pytest.mark.parametrize("masked", [True, False])
    def test_inherited_masks_do_not_choose_the_gpu(self, probe, masked):
        names = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
        transcript = probe(0, dict.fromkeys(names, "1"), masked=masked)
        assert transcript.all(Opened)[0].properties.architecture == "gfx1100"

    def test_an_unknown_gpu_is_unsupported_and_its_neighbour_is_not(self, machine, probe):
        node = machine.tree.topology / "nodes/1/properties"
        node.write_text(re.sub(r"gfx_target_version \d+", "gfx_target_version 190000", node.read_text()))
        assert probe(0).last.skip.reason == "unsupported"
        assert probe(1).all(Opened)[0].properties.architecture == "gfx942"

    @pytest.mark.parametrize("device", ["/dev/kfd", "/dev/dri/renderD128"])
    def test_a_denied_device_names_the_group(self, machine, probe, device):
        group = 44 if os.geteuid() == 0 else os.getegid()
        os.chown(machine.folder / device[1:], -1, group)
        machine.deny(device)
        transcript = probe(0)
        assert transcript.last.skip.reason == "no_permission"
        assert re.match(f"{device} .* group {grp.getgrgid(group).gr_name},", transcript.last.skip.message)
        assert transcript.all(CallFailure)[0].call == "hipInit"

    def test_a_cold_probe_leaves_the_home_folder_alone(self, probe, tmp_path):
        home = tmp_path / "home"
        home.mkdir()
        env = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        assert probe(0, env, "quick", cache=tmp_path / "cache").last == Finished("complete")
        assert (len(os.listdir(tmp_path / "cache")), os.listdir(home)) == (1, [])

    def test_no_trouble_with_temporary_files_is_the_gpus(self, probe, tmp_path):
        assert probe(0, level="quick").last == Finished("complete")
        assert probe(0, {"TMPDIR": "/dev/null/absent"}, "quick").last == Finished("complete")
        skip = probe(0, with_small_files(tmp_path), "quick").last.skip
        assert (skip.reason, skip.obstacle, "TMPDIR" in skip.message) == ("no_runtime", "shortage", True)


@pytest.mark.rocm
@pytest.mark.parametrize(
    ("fault", "code", "name"),
    [(faults.memory_fault, 700, "hipErrorIllegalAddress"), (faults.reset, 719, "hipErrorLaunchFailure")],
)
def test_hip_7_gives_a_status_for_a_gpu_fault(tmp_path, cache, fault, code, name):
    with Machine(tmp_path, release=rocm.HIP_7_2) as machine:
        machine.plant(fault())
        request = probe_request(cache, "amd", machine.addresses[0], timeout_seconds=60)
        transcript = run_worker(request, machine.env, rocm.HIP_7_2.python)
    assert transcript.last == Finished("runtime_error")
    (failure,) = transcript.all(CallFailure)
    assert (failure.code, failure.name, failure.device) == (code, name, machine.addresses[0])


def deep_bytes(machine, cache, **changes):
    script = """
    from hip_exporter.checks.memory import size_to_test
    runtime = open_runtime(request)
    answer(size_to_test("deep", runtime.properties, runtime.free_bytes()))
    """
    request = probe_request(cache, "amd", machine.addresses[0], sysfs=str(machine.tree.root), **changes)
    return run_script(script, request, machine.env, rocm.HIP_6_3.python)


@pytest.mark.rocm
def test_the_deep_level_leaves_a_desktop_its_vram(tmp_path, cache):
    with Machine(tmp_path, [cards.GFX1100]) as machine:
        machine.tree.gpus[0].write("mem_info_vram_used", 3 * GIB)
        assert deep_bytes(machine, cache) == 768 * MIB
        machine.tree.gpus[0].delete("mem_info_vram_used")
        assert deep_bytes(machine, cache) > 3 * GIB


@pytest.mark.rocm
def test_the_deep_level_leaves_the_host_its_memory_on_an_apu_that_hip_calls_discrete(tmp_path, cache):
    with Machine(tmp_path, [cards.GFX1151]) as machine:
        machine.tree.gpus[0].write("mem_info_vram_used", cards.GFX1151.vram_bytes)
        assert 0 < deep_bytes(machine, cache, integrated=True) <= cards.GFX1151.vram_bytes // 4
