"""Faults that the product does not know were planted: in a unit's work, in memory, and in the runtime."""

import ctypes

import pytest

from hip_exporter.checks import memory
from hip_exporter.checks.harness.workspace import MIB
from rigs.checks import POSED_CHECKS, POSED_UNITS, cpu, flipped_bits, posing_as_gpu, probe

# For each check: a unit, a piece of the source, and what that unit does in its place.
BAD_UNITS = {
    "integer": (0, "__umulhi(a, b);", "__umulhi(a, b) + (UNIT == 0 && round == 3 && threadIdx.x == 200);"),
    "fp32": (1, "return __builtin_fmaf(a, b, c);", "return UNIT == 1 ? a * b + c : __builtin_fmaf(a, b, c);"),
    "fp64": (2, "return __builtin_fma(a, b, c);", "return UNIT == 2 ? a * b + c : __builtin_fma(a, b, c);"),
    # Only lanes that hold different operands show this, so only agreement between units can.
    "matrix": (3, "(addends, bands.c)", "(addends, UNIT == 3 && threadIdx.x == 9 ? bands.a : bands.c)"),
    "atomics": (
        2,
        "atomicAdd(own + SUM, value);",
        "if (UNIT != 2 || member != 5) atomicAdd(own + SUM, value);",
    ),
}


def without(runtime, method, unwanted):
    """Drop each call whose first argument is `unwanted`."""
    real = getattr(runtime, method)
    setattr(
        runtime, method, lambda first, *rest, **more: None if unwanted(first) else real(first, *rest, **more)
    )
    return runtime


def after_each_fill(runtime, spoil):
    launch = runtime.launch

    def launch_and_spoil(kernel, *arguments, **more):
        launch(kernel, *arguments, **more)
        if kernel == "memory_fill":
            runtime.wait()
            address, size_bytes, first_word = arguments[2:5]
            spoil((ctypes.c_uint64 * (size_bytes // 8)).from_address(address), first_word)

    runtime.launch = launch_and_spoil
    return runtime


@pytest.mark.endurance
def test_each_check_names_its_own_bad_unit():
    outcome = probe(posing_as_gpu(*(edit for _, *edit in BAD_UNITS.values())))
    assert outcome.troubles == dict.fromkeys(BAD_UNITS, "wrong_answer")
    for check, (unit, *_) in BAD_UNITS.items():
        assert outcome.results[check].bad_units == (POSED_UNITS[unit],), check
    integer = outcome.results["integer"]
    assert (integer.mismatch_count, integer.mismatches[0].detail) == (1, "integer, thread 200")


@pytest.mark.endurance
def test_mistakes_of_ours_are_inconclusive_and_blame_nobody():
    mistakes = [
        ("FP8_BIAS 7", "FP8_BIAS 8"),
        ("+ __popc(a)", "+ __popc(b)"),
        ("fold(key, index)", "fold(key, ~index)"),
    ]
    outcome = probe(posing_as_gpu(*mistakes))
    assert outcome.troubles == dict.fromkeys(["integer", "matrix", "memory"], "inconclusive")
    assert outcome.results["matrix"].bad_units == ()
    assert outcome.results["matrix"].mismatches[0].detail == "fp8, alike on every unit, thread 0"


def test_a_block_that_moved_blames_no_unit_and_covers_none():
    runtime = posing_as_gpu()
    launch = runtime.launch

    def launch_and_move(kernel, blocks, threads, *arguments, **more):
        launch(kernel, blocks, threads, *arguments, **more)
        if kernel == "unit_integer":
            runtime.wait()
            for record in (ctypes.c_uint64 * (2 + threads) * blocks).from_address(arguments[0])[::4]:
                record[1] ^= 1 << 10  # the id after the work
                record[2] ^= 1

    runtime.launch = launch_and_move
    outcome = probe(runtime)
    assert outcome.troubles == {"integer": "wrong_answer"}
    assert outcome.results["integer"].bad_units == ()
    assert outcome.coverage.seen == POSED_UNITS[1:]


def test_kernels_that_never_run_cannot_pass_even_over_a_good_runs_memory():
    runtime = posing_as_gpu()
    allocate, kept = runtime.allocate, {}
    runtime.allocate = lambda size: kept.get(size) or kept.setdefault(size, allocate(size))
    assert probe(runtime).troubles == {}
    outcome = probe(without(runtime, "launch", lambda kernel: True))
    assert outcome.troubles == {name: "wrong_answer" for name in POSED_CHECKS if name != "copy"}
    assert outcome.results["integer"].mismatches[0].detail == "integer, never written"
    assert outcome.coverage.seen == ()


@pytest.mark.parametrize(
    ("kernel", "check"),
    [
        ("atomics_contend", "atomics"),
        ("memory_fill", "memory"),
        ("memory_verify", "memory"),
        ("memory_fill_bytes", "memory"),
        ("memory_verify_bytes", "memory"),
    ],
)
def test_one_lost_kernel_fails_its_check(kernel, check):
    assert probe(without(cpu(), "launch", kernel.__eq__)).troubles == {check: "wrong_answer"}


@pytest.mark.parametrize(
    ("direction", "path"),
    [
        ("host_to_device", "to the device and back"),
        ("device_to_host", "to the device and back"),
        ("device_to_device", "within the device"),
    ],
)
def test_a_lost_copy_fails_and_names_its_path(direction, path):
    result = probe(without(cpu(), "copy", direction.__eq__)).results["copy"]
    assert (result.status, {each.detail for each in result.mismatches}) == ("wrong_answer", {path})
    assert result.mismatch_count > MIB
    assert len(result.mismatches) == 8


@pytest.mark.parametrize("stuck_at", [0, 1])
def test_a_stuck_cell_is_found_at_its_offset(stuck_at):
    def stick(words, _):
        if len(words) > 1_000_003:
            words[1_000_003] = words[1_000_003] & ~(1 << 41) | stuck_at << 41

    result = probe(after_each_fill(cpu(), stick)).results["memory"]
    (mismatch,) = result.mismatches
    assert (result.status, mismatch.offset_bytes, flipped_bits(mismatch)) == ("wrong_answer", 8_000_024, 1)
    assert int(mismatch.actual, 16) >> 41 & 1 == stuck_at


def test_deep_catches_two_regions_that_share_their_cells(monkeypatch):
    monkeypatch.setattr(memory, "_REGION_BYTES", 10 * MIB)
    runtime = cpu()
    shared, allocate = runtime.allocate(10 * MIB), runtime.allocate
    runtime.allocate = lambda size_bytes: shared if size_bytes == 10 * MIB else allocate(size_bytes)
    runtime.free, runtime.free_bytes = lambda address: None, lambda: 80 * MIB
    outcome = probe(runtime, level="deep", timeout_seconds=0.1)
    assert outcome.troubles == {"memory": "wrong_answer"}
    assert outcome.results["memory"].mismatch_count > 10 * MIB // 8


def test_deep_counts_offsets_across_regions(monkeypatch):
    def spoil(words, first_word):
        words[5] ^= first_word > 0

    monkeypatch.setattr(memory, "_REGION_BYTES", 10 * MIB)
    runtime = after_each_fill(cpu(), spoil)
    runtime.free_bytes = lambda: 80 * MIB
    result = probe(runtime, level="deep", timeout_seconds=0.1).results["memory"]
    assert (result.mismatch_count, {each.offset_bytes for each in result.mismatches}) == (10, {10 * MIB + 40})


def test_launches_out_of_order_fail():
    runtime = cpu()
    launch = runtime.launch
    runtime.launch = lambda kernel, *rest, **more: launch(
        kernel, *((*rest[:-1], 3 - rest[-1]) if kernel == "launch_add" else rest), **more
    )
    assert probe(runtime).troubles == {"launch": "wrong_answer"}


def test_a_callback_that_never_comes_fails():
    assert probe(without(cpu(), "call_back", callable)).troubles == {"launch": "wrong_answer"}


def test_a_callback_that_comes_before_the_copy_fails():
    runtime, held = cpu(), []
    copy = runtime.copy

    def hold_the_first_read(direction, *rest):
        if direction == "device_to_host" and not held:
            held.append(rest)
        else:
            copy(direction, *rest)

    runtime.copy = hold_the_first_read
    runtime.call_back = lambda function: (function(), copy("device_to_host", *held[0]))
    (mismatch,) = probe(runtime).results["launch"].mismatches
    assert mismatch.detail == "the host was called back out of order"


@pytest.mark.parametrize("seconds", [-0.001, 3600])
def test_a_bad_timer_is_loud_and_no_fault(seconds):
    runtime = cpu()
    runtime.elapsed_seconds = lambda start, end: seconds
    assert probe(runtime).troubles == {"launch": "inconclusive"}
