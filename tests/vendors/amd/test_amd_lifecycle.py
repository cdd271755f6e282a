"""Cards that vanish, block, sleep, rebind or are replaced while they are being sampled."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hip_exporter.vendors.telemetry import TelemetryError
from rigs.amd_cards import MI300X, MIB, RADEON
from rigs.amd_sampling import Sampler
from rigs.amd_tree import AmdTree, write_files

# Reading any other file of the card can wake it, or restart its autosuspend timer.
HARMLESS = (
    "mem_info_", "power/", "_label", "_crit", "unique_id", "serial_number", "product_", "vbios_version",
    "ras/features", "ras/version", "/enabled",
)  # fmt: skip
SLEEPY = replace(RADEON, files={**RADEON.files, "power/control": "auto", "power/autosuspend_delay_ms": 5000})


@pytest.fixture
def opened(monkeypatch):
    """The files that have been opened within a card's folder."""
    names, real_open = [], os.open

    def noting_open(path, flags, *arguments, dir_fd=None):
        if dir_fd is not None and not flags & os.O_DIRECTORY:
            names.append(path)
        return real_open(path, flags, *arguments, dir_fd=dir_fd)

    monkeypatch.setattr(os, "open", noting_open)
    return names


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def waking(names):
    return [
        name for name in names if name not in ("device", "revision") and not any(map(name.count, HARMLESS))
    ]


def test_index_is_the_rank_by_address_and_the_ordinal_is_kfds(tmp_path):
    addresses = ["10000:01:00.0", "0000:c5:00.0", "2000:05:00.0"]
    identities = [one.identity for one in Sampler(AmdTree(tmp_path, [MI300X] * 3, addresses)).cycle()]
    found = [(one.address, one.index, one.partitions[0].visible_as) for one in identities]
    assert found == [("0000:c5:00.0", 0, "1"), ("2000:05:00.0", 1, "2"), ("10000:01:00.0", 2, "0")]


def test_no_driver_names_the_cure(tmp_path):
    tree = AmdTree(tmp_path)
    tree.gpus[0].unbind()
    shutil.rmtree(tree.driver)
    with pytest.raises(TelemetryError, match="modprobe amdgpu"):
        Sampler(tree).cycle()


def test_the_kernels_own_driver_has_the_kernels_version(tmp_path):
    tree = AmdTree(tmp_path / "sys")
    (tree.root / "module/amdgpu/version").unlink()
    write_files(tmp_path, {"proc/sys/kernel/osrelease": "6.8.0-45-generic"})
    assert Sampler(tree).one().identity.driver_version == "6.8.0-45-generic"


def test_a_card_whose_files_vanish_gives_nothing_and_the_others_are_untouched(tmp_path):
    tree = AmdTree(tmp_path, [MI300X, RADEON, MI300X])
    sampler = Sampler(tree)
    before = sampler.cycle()
    tree.gpus[1].lose_files()
    first, lost, last = sampler.cycle()
    assert (lost.identity, lost.reading) == (before[1].identity, None)
    assert [problem.source for problem in lost.problems] == ["driver"]
    assert [first.reading, last.reading] == [before[0].reading, before[2].reading]
    tree.gpus[1].restore_files()
    assert sampler.cycle() == before


def test_a_folder_with_nothing_left_in_it_is_no_sample(tmp_path):
    tree = AmdTree(tmp_path)
    for path in tree.gpus[0].folder.rglob("*"):
        if path.is_file():
            path.unlink()
    sample = Sampler(tree).one()
    assert (sample.reading, sample.problems[0].source) == (None, "driver")


def test_a_card_that_reads_as_all_ones_is_lost(tmp_path):
    tree = AmdTree(tmp_path)
    tree.gpus[0].set_link_width(63)
    sample = Sampler(tree).one()
    assert (sample.reading, sample.lost) == (None, True)


@pytest.mark.parametrize(
    ("config", "refusal", "is_lost"),
    [
        (0xFF, errno.EIO, True),
        (0x10, errno.EIO, False),
        (0xFF, errno.EBUSY, False),
        (0xFF, errno.EPERM, False),
    ],
)
def test_all_ones_behind_the_cards_own_switch_are_a_loss_unless_it_is_being_reset(
    tmp_path, monkeypatch, config, refusal, is_lost
):
    def refusing(path, *flags, opens=os.open, **options):
        if path == "gpu_metrics":
            raise OSError(refusal, os.strerror(refusal))
        return opens(path, *flags, **options)

    tree = AmdTree(tmp_path)
    tree.gpus[0].write("config", bytes([config] * 64))
    monkeypatch.setattr(os, "open", refusing)
    sample = Sampler(tree).one()
    assert sample.lost == is_lost
    assert is_lost or sample.reading.is_being_reset == (refusal != errno.EIO)


def test_an_unbound_card_is_not_offered_or_read(tmp_path):
    tree = AmdTree(tmp_path, [MI300X] * 2)
    sampler = Sampler(tree)
    sampler.cycle()
    tree.gpus[0].unbind()
    assert sampler.telemetry.sample(tree.addresses[0]).reading is None
    assert sampler.one().identity.partitions[0].visible_as == "0"


def test_a_blocked_card_delays_neither_discovery_nor_its_neighbour(tmp_path):
    tree = AmdTree(tmp_path, [MI300X] * 2)
    telemetry = Sampler(tree).telemetry
    tree.gpus[0].block()
    with ThreadPoolExecutor() as threads:
        try:
            blocked = threads.submit(telemetry.sample, telemetry.discover()[0])
            for _ in range(20):
                assert telemetry.sample(telemetry.discover()[1]).reading.power_watts == 140
            assert not blocked.done()
        finally:
            tree.gpus[0].mend()
        assert blocked.result().reading.busy_ratio == 0


def test_constants_are_kept_until_a_rebind_or_a_new_card(tmp_path, clock):
    tree = AmdTree(tmp_path)
    sampler, gpu = Sampler(tree), tree.gpus[0]
    first = sampler.one().identity
    clock[0] += 100
    sampler.one()
    gpu.write("vbios_version", "flashed")
    assert sampler.one().identity == first
    gpu.unbind()
    gpu.bind()
    assert sampler.one().identity.vbios_version == "flashed"
    gpu.replace_card()
    second = sampler.one().identity
    assert second.uuid == f"GPU-{gpu.unique_id:016x}" != first.uuid
    assert second.serial != first.serial


def test_files_that_the_driver_makes_late_are_found(tmp_path, clock):
    tree = AmdTree(tmp_path / "sys")
    ras = tree.gpus[0].path("ras").rename(tmp_path / "later")
    sampler = Sampler(tree)
    assert sampler.one().reading.reliability.corrected == {}
    ras.rename(tree.gpus[0].path("ras"))
    clock[0] += 15
    assert sampler.one().reading.reliability.corrected["umc"] == 0


def test_nothing_stays_open_and_the_two_harmful_files_are_never_read(tmp_path, opened):
    tree = AmdTree(tmp_path, [replace(MI300X, files={**MI300X.files, "pcie_bw": "0 0 0", "xgmi_error": 0})])
    tree.add_process(7, tree.gpus[0])
    assert Sampler(tree).one().reading.processes
    assert "gpu_metrics" in opened
    assert not {"pcie_bw", "xgmi_error"} & set(opened)
    held = [os.path.realpath(f"/proc/self/fd/{file}") for file in os.listdir("/proc/self/fd")]
    assert not [path for path in held if path.startswith(str(tmp_path))]


@pytest.mark.parametrize("card", [RADEON, MI300X])
@pytest.mark.parametrize("status", ["suspended", "suspending"])
def test_a_suspended_card_is_left_asleep(tmp_path, opened, card, status):
    tree = AmdTree(tmp_path, [card])
    tree.gpus[0].write("power/runtime_status", status)
    opened.clear()
    sampler = Sampler(tree)
    sample = sampler.one()
    assert waking(opened) == []
    assert (sample.reading.suspended, sample.reading.memory_size_bytes) == (True, card.vram_bytes)
    assert (sample.reading.temperatures_celsius, sample.problems) == ({}, ())
    assert sample.identity.uuid
    tree.gpus[0].resume()
    assert sampler.one().reading.max_clocks_hertz
    assert waking(opened)


def test_frequent_samples_leave_an_idle_card_time_to_suspend(tmp_path, opened, clock):
    sampler = Sampler(AmdTree(tmp_path, [SLEEPY]))
    touched = []
    for second in range(15):
        opened.clear()
        now = sampler.one().reading
        assert now.memory_used_bytes == 28 * MIB
        assert (now.power_watts is not None) == bool(waking(opened))
        touched += [second] * bool(waking(opened))
        clock[0] += 1
    assert touched == [0, 7, 14]


def test_the_sample_before_a_probe_has_sensors_and_costs_the_next_cycle_none(tmp_path, clock):
    tree = AmdTree(tmp_path, [SLEEPY])
    sampler = Sampler(tree)
    watts = [sampler.one().reading.power_watts]
    for seconds in (0.1, 13):
        clock[0] += seconds
        watts.append(sampler.look(tree.addresses[0]).reading.power_watts)
    clock[0] += 1.9
    assert [*watts, sampler.one().reading.power_watts] == [31] * 4


def test_the_sample_before_a_probe_does_not_wake_a_card(tmp_path, opened):
    tree = AmdTree(tmp_path, [SLEEPY])
    sampler = Sampler(tree)
    sampler.one()
    tree.gpus[0].suspend()
    opened.clear()
    assert sampler.look(tree.addresses[0]).reading.suspended
    assert waking(opened) == []


@pytest.mark.parametrize(
    "hold",
    [
        lambda gpu: gpu.tree.add_process(7, gpu),
        lambda gpu: gpu.write("power/runtime_usage", 1),
        lambda gpu: gpu.write("drm/card0/card0-DP-1/enabled", "enabled"),
        lambda gpu: gpu.write("power/control", "on"),
    ],
    ids=["tenant", "user", "display", "forbidden"],
)
def test_a_card_that_is_awake_anyway_is_read_each_time(tmp_path, clock, hold):
    tree = AmdTree(tmp_path, [SLEEPY])
    hold(tree.gpus[0])
    sampler = Sampler(tree)
    assert [sampler.one().reading.power_watts for _ in range(3)] == [31] * 3
