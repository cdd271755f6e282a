"""The checks that move data name a unit's own fault, and never blame a unit for what all of them share."""

import ctypes
from array import array

import pytest

from hip_exporter.checks import async_copy, cache
from hip_exporter.checks.harness.movement import OWN_SCRATCH_BYTES
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from hip_exporter.model.device import Properties
from rigs.checks import POSED_UNITS, cpu, flipped_bits, loaded, posing_as_gpu
from rigs.probe_worker import probe_request

# For each fault: the check that must find it, a piece of the source, and what it becomes where STRUCK holds.
FAULTS = {
    "shuffle": ("exchange", "4 * source, own)", "4 * source, own ^ (STRUCK && thread == 70))"),
    "vote": ("exchange", "ballot_w32(aye)", "ballot_w32(aye != (STRUCK && lane == 3))"),
    "scatter": ("exchange", "far[in_far] = ", "far[in_far ^ (STRUCK && threadIdx.x == 9)] = "),
    "last register": ("registers", "sum += values[i];", "sum += values[i] |= (STRUCK && i == 231) << 31;"),
    "register that holds 1.0": (
        "registers",
        "values[i] = start += stride;",
        "start += stride; values[i] = start ^ (STRUCK && i == 7 && start == 0x3F800000);",
    ),
    "last shared word": (
        "shared_memory",
        "  for (u32 i = reader; i < size_bytes / 4; i += THREADS) receipt.compare(~",
        "  if (STRUCK) words[size_bytes / 4 - 1] = ramp.at(size_bytes / 4 - 1);\n"
        "  for (u32 i = reader; i < size_bytes / 4; i += THREADS) receipt.compare(~",
    ),
    "load": (
        "cache",
        "read[i] = quads[first + i * THREADS];",
        "read[i] = quads[(first ^ STRUCK) + i * THREADS];",
    ),
}
# One build holds every fault. A variable chooses which strikes, and a mask on which units.
SWITCH = 'extern "C" { int chosen_fault = -1, struck_units; }\n#define LANES 64'
NO_HARDWARE = "#define __builtin_amdgcn_s_getreg(operand) 0\n"
BAD_LINE = (
    "receipt.compare(near[in_near]",
    "if (chosen_fault == -2) ((u32*)work.argument)[2 * EXCHANGE_ROWS * THREADS + 5] = 0;\n"
    "receipt.compare(near[in_near]",
)


@pytest.fixture(scope="module")
def gpu():
    edits = [
        (old, new.replace("STRUCK", f"(chosen_fault == {number} && ((struck_units >> UNIT) & 1))"))
        for number, (_, old, new) in enumerate(FAULTS.values())
    ]
    # The other checks' kernels would take most of the build's time.
    checks = [check.name for check in CHECKS if "movement" in check.kernels and check.name != "mixed"]
    return posing_as_gpu(("#define LANES 64", SWITCH), BAD_LINE, *edits, checks=checks)


def run(runtime, check, **changes):
    return run_check(Workspace(runtime), probe_request("unused", **changes), check, lambda message: None)


def run_struck(gpu, check, fault, units):
    ctypes.c_int.in_dll(gpu._kernels, "chosen_fault").value = fault
    ctypes.c_int.in_dll(gpu._kernels, "struck_units").value = sum(1 << unit for unit in units)
    return run(gpu, check)


@pytest.mark.parametrize(("number", "fault"), list(enumerate(FAULTS)))
def test_a_fault_in_one_unit_is_named(gpu, number, fault):
    check, unit = FAULTS[fault][0], number % len(POSED_UNITS)
    sound = run_struck(gpu, check, number, [])
    assert (sound.status, sound.verified_operations > 0) == ("pass", True)
    result = run_struck(gpu, check, number, [unit])
    assert (result.status, result.bad_units) == ("wrong_answer", (POSED_UNITS[unit],))


@pytest.mark.parametrize(("units", "named"), [((0, 2), POSED_UNITS[::2]), ((0, 1, 2, 3), ())])
def test_errors_on_many_units_may_be_our_race_and_blame_nobody(gpu, units, named):
    result = run_struck(gpu, "exchange", list(FAULTS).index("shuffle"), units)
    assert (result.status, result.bad_units, result.voted) == ("inconclusive", named, False)


def test_a_bad_word_under_one_blocks_area_is_not_its_units_fault(gpu):
    result = run_struck(gpu, "exchange", -2, [])
    assert (result.status, result.bad_units) == ("inconclusive", POSED_UNITS[1:3])
    assert "change places in memory" in result.mismatches[0].detail


def test_the_blocks_areas_never_outgrow_the_scratch_buffer():
    runtime, launched = posing_as_gpu(multiprocessors=400), []
    runtime.launch = lambda kernel, blocks, *rest, **more: launched.append(blocks)
    run(runtime, "exchange")
    assert launched[0] < max(launched) == OWN_SCRATCH_BYTES // 8192


@pytest.mark.parametrize("check", ["registers", "matrix", "fp32", "atomics", "cache", "memory"])
def test_gfx1151_never_holds_more_registers_than_old_drivers_can_save(check):
    runtime, launched = posing_as_gpu(architecture="gfx1151", multiprocessors=20), []
    # No block answers, so each sweep widens.
    runtime.launch = lambda kernel, blocks, threads, *rest, **more: launched.append(blocks * threads)
    run(runtime, check)
    assert len(launched) >= 4
    assert max(launched) * 256 * 4 == 40 * 0x40000


def test_beside_a_tenant_no_amd_block_needs_an_empty_unit(gpu):
    ctypes.c_int.in_dll(gpu._kernels, "chosen_fault").value = -1
    beside = {"beside_tenant": True}
    assert run(gpu, "registers", **beside).skip.reason == "unsupported"
    assert run(gpu, "exchange", **beside).status == "pass"
    results = [run(gpu, "shared_memory", **changes) for changes in (beside, {})]
    assert [(each.status, each.tested_bytes) for each in results] == [("pass", 16 << 10), ("pass", 64 << 10)]


@pytest.mark.parametrize("reported_bytes", [4 << 20, 32 << 20])
def test_a_window_fits_one_dies_l2_and_the_windows_span_all_eight(reported_bytes, monkeypatch):
    runtime, windows = posing_as_gpu(architecture="gfx942", l2_cache_bytes=reported_bytes), []
    monkeypatch.setattr(cache, "run_pass", lambda trial, regions, *rest: windows.extend(regions))
    assert run(runtime, "cache", level="standard", timeout_seconds=0.1).tested_bytes == 64 << 20
    assert {window.size_bytes for window in windows} == {2 << 20}


@pytest.mark.parametrize("blocks", [4, 128, 132])
def test_a_cached_word_is_read_on_the_die_that_wrote_it(blocks):
    text = device_source(check for check in CHECKS if check.name == "cache")
    readers = "KERNEL readers(u32* out) { out[blockIdx.x] = cache_reading_block(); }"
    runtime, read = loaded("#define __gfx942__\n" + NO_HARDWARE + text + readers), array("I", [0] * blocks)
    runtime.launch("readers", blocks, 1, read.buffer_info()[0])
    runtime.wait()
    assert sorted(read) == list(range(blocks))
    assert [writer % 8 for writer in read] == [reader % 8 for reader in range(blocks)]
    assert sum(reader != writer for reader, writer in enumerate(read)) == blocks // 8 * 8


# The windows are of 32 KiB, which the few rounds of a posed GPU read whole. The second offset is in the last.
@pytest.mark.parametrize(("level", "offset_bytes"), [("quick", 4096), ("standard", 120_000)])
def test_a_stuck_bit_in_l2_has_an_offset_and_no_unit(level, offset_bytes):
    runtime = posing_as_gpu(l2_cache_bytes=64 << 10)
    launch, stuck_at = runtime.launch, []

    def launch_and_stick(kernel, *arguments, **more):
        launch(kernel, *arguments, **more)
        if kernel in ("cache_fill", "cache_write"):
            runtime.wait()
            address, size_bytes = arguments[2:4]
            at = offset_bytes - (8 * arguments[4] if kernel == "cache_write" else 0)
            if 0 <= at < size_bytes:
                cell = ctypes.c_uint8.from_address(address + at)
                stuck_at.append(~cell.value & 4)  # the opposite of what it is first given
                cell.value = (cell.value & ~4) | stuck_at[0]

    runtime.launch = launch_and_stick
    result = run(runtime, "cache", level=level)
    assert (result.status, result.bad_units) == ("wrong_answer", ())
    assert [(each.offset_bytes, flipped_bits(each)) for each in result.mismatches] == [(offset_bytes, 1)]


@pytest.mark.parametrize("check", ["exchange", "shared_memory", "cache"])
def test_a_higher_level_verifies_more(check):
    quick, standard = (run(cpu(), check, level=level) for level in ("quick", "standard"))
    assert (quick.status, standard.status) == ("pass", "pass")
    assert standard.verified_operations > quick.verified_operations


@pytest.mark.parametrize(
    ("platform", "architecture", "paths"),
    [
        ("cuda", "sm_70", ""),
        ("cuda", "sm_75", "matrix"),
        ("cuda", "sm_89", "matrix cp.async"),
        ("cuda", "sm_120", "matrix cp.async tma"),
        ("hip", "gfx908", ""),
        ("hip", "gfx90a", "lds"),
        ("hip", "gfx1201", ""),
        ("cpu", "x86_64", ""),
    ],
)
def test_a_device_gets_the_copies_that_it_has(platform, architecture, paths):
    assert list(async_copy.paths_of(Properties(platform, "", architecture))) == paths.split()
