"""The matrix check's exact operands, the range of its random ones, and the defects that they reveal."""

import ctypes
from array import array
from functools import reduce
from itertools import pairwise
from operator import and_, or_

import pytest
from msgspec.structs import replace

from hip_exporter.checks import matrix
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.reference import matrix_formats
from hip_exporter.checks.reference.matrix_formats import matrix_types
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from hip_exporter.model.device import Properties
from rigs import matrix_defects
from rigs.checks import loaded, posing_as_gpu
from rigs.matrix_code import INSTRUCTIONS
from rigs.probe_worker import probe_request

ROUNDS_A_LANE = 512

# Each writes a lane's first words of A, B and C, in each of the rounds of the quick level.
DUMP = """
template <class Format> INLINE void dump(u32* words, u64 seed) {
  OperandStream stream(seed, 0);
  for (u32 round = 0; round < 512; round++) {
    const MatrixBands bands = matrix_bands<Format>(seed, round);
    *(Fragment<u32, 4>*)(words + 4 * round) = matrix_words<Format, 4>(stream, bands.a);
    *(Fragment<u32, 4>*)(words + 4 * (512 + round)) = matrix_words<Format, 4>(stream, bands.b);
    *(Fragment<u32, 4>*)(words + 4 * (1024 + round)) = matrix_words<Format, 4>(stream, bands.c);
  }
}
#define DUMP(name) KERNEL dump_##name(u32* words, u64 seed) { dump<name##Format>(words, seed); }
DUMP(E4m3) DUMP(E5m2) DUMP(Fp16) DUMP(Bf16) DUMP(Fp32) DUMP(Fp64) DUMP(Int8)
"""


@pytest.fixture(scope="module")
def four_cores():
    """The cpu device's own products, on four units, for as many rounds as a GPU's."""
    source = device_source([check for check in CHECKS if check.name == "matrix"])
    source = source.replace("(u32)rounds}", "64 * (u32)rounds}").replace("host_unit_id()", "blockIdx.x % 4")
    runtime = loaded(matrix_defects.with_defects(source) + DUMP)
    runtime.properties = replace(runtime.properties, multiprocessors=4)
    return Workspace(runtime)


def matrix_result(workspace, **changes):
    return run_check(workspace, probe_request("unused", **changes), "matrix", lambda message: None)


@pytest.mark.parametrize(
    ("data_type", "value", "encoded"),
    [
        (matrix_formats.FP8, 1, "38"),
        (matrix_formats.FP8, -3, "c4"),
        (matrix_formats.FP8, 15, "57"),
        (matrix_formats.FP8_FNUZ, 1, "40"),
        (matrix_formats.FP8_FNUZ, -13, "dd"),
        (matrix_formats.E5M2, -7, "c7"),
        (matrix_formats.E5M2_FNUZ, 1, "40"),
        (matrix_formats.MXFP4, -3, "0d"),
        (matrix_formats.MXFP6, 7, "1e"),
        (matrix_formats.MXE3M2, -5, "35"),
        (matrix_formats.FP16, 2047, "67ff"),
        (matrix_formats.BF16, -255, "c37f"),
        (matrix_formats.TF32, 2047, "44ffe000"),
        (matrix_formats.INT8, -127, "81"),
    ],
)
def test_exact_operands_are_encoded_without_loss(data_type, value, encoded):
    assert data_type.encode(value)[::-1].hex() == encoded


@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_exact_sums_fit_their_accumulators(target):
    types = matrix_types(Properties("cuda" if "sm" in target else "hip", "", target))
    assert types[0].name == "fp16"
    for name, instructions in types:
        for each in instructions:
            # The products stay below the limit, and C below twice it.
            largest = (3 * each.depth) << (each.format.wide_bits + each.format.narrow_bits)
            assert largest.bit_length() <= {"fp8": 13, "e5m2": 13, "int8": 31, "fp64": 53}.get(name, 23)


@pytest.mark.parametrize("target", ["sm_61", "gfx906", "gfx1030", "gfx1170", "gfx1171", "gfx1172", "gfx1251"])
def test_a_target_whose_matrix_units_are_absent_or_unknown_has_no_types(target):
    assert matrix_types(Properties("cuda" if "sm" in target else "hip", "", target)) == []


def random_operands(workspace, name, seed):
    """Give the bytes of A, B and C."""
    size_bytes = 16 * ROUNDS_A_LANE
    workspace.runtime.launch(f"dump_{name}", 1, 1, workspace.scratch, seed)
    workspace.runtime.wait()
    return [ctypes.string_at(workspace.scratch + i * size_bytes, size_bytes) for i in range(3)]


@pytest.mark.parametrize("seed", [1, 0x9E3779B97F4A7C15])
@pytest.mark.parametrize(
    ("name", "code", "exponent_bits", "sum_code", "widest_gap"),
    [
        ("E4m3", "B", 4, "I", 1),
        ("E5m2", "B", 5, "I", 1),
        ("Fp16", "H", 5, "I", 1),
        ("Bf16", "H", 8, "I", 4),
        ("Fp32", "I", 8, "I", 8),
        ("Fp64", "Q", 11, "Q", 96),
    ],
)
def test_one_lane_meets_every_bit_and_magnitude(
    four_cores, seed, name, code, exponent_bits, sum_code, widest_gap
):
    a, b, c = random_operands(four_cores, name, seed)
    sum_exponent_bits, sum_gap = (11, 96) if sum_code == "Q" else (8, 12)
    for elements, bits, gap in (
        (array(code, a), exponent_bits, widest_gap),
        (array(code, b), exponent_bits, widest_gap),
        (array(sum_code, c), sum_exponent_bits, sum_gap),
    ):
        width = 8 * elements.itemsize
        assert (reduce(or_, elements), reduce(and_, elements)) == ((1 << width) - 1, 0)
        exponents = sorted({(each >> (width - 1 - bits)) % (1 << bits) for each in elements})
        assert exponents[0] == 0
        assert max(after - before for before, after in pairwise([*exponents, (1 << bits) - 1])) <= gap


def test_integers_take_every_value(four_cores):
    a, b, _ = random_operands(four_cores, "Int8", 1)
    assert set(a) == set(b) == set(range(256))


@pytest.mark.parametrize("trigger", matrix_defects.QUICK_TRIGGERS)
@pytest.mark.parametrize("name", ["bf16", "int8", "fp64"])
def test_a_defect_in_one_lane_is_named(four_cores, monkeypatch, name, trigger):
    (matrix_type,) = (each for each in matrix_types(four_cores.properties) if each.name == name)
    (instruction,) = matrix_type.instructions
    monkeypatch.setattr(matrix, "matrix_types", lambda properties: [matrix_type])
    matrix_defects.plant(four_cores.runtime, name, matrix_defects.defect(instruction, trigger, unit=2))
    result = matrix_result(four_cores)
    assert (result.status, result.bad_units, result.voted) == ("wrong_answer", ("cpu2",), True)
    assert result.mismatches[0].detail in (f"{name}, thread 77", f"{name}, thread 205")


def test_with_no_defect_it_passes_and_counts_its_work(four_cores):
    matrix_defects.plant(four_cores.runtime, "bf16", 0)
    result = matrix_result(four_cores)
    assert (result.status, result.variants) == ("pass", ("bf16", "int8", "fp64"))
    blocks, threads, rounds, products, sums, depths = 8, 256, 4, 4, 2, (8 + 16 + 2)
    assert result.verified_operations == blocks * threads * rounds * products * sums * 2 * depths


def test_each_type_has_a_rate_and_a_type_that_was_not_built_is_not_claimed():
    runtime = posing_as_gpu()
    has_kernel = runtime.has_kernel
    runtime.has_kernel = lambda name: has_kernel(name) and not name.endswith(("fp8", "e5m2"))
    result = matrix_result(Workspace(runtime), level="standard", timeout_seconds=0.2)
    assert (result.status, result.variants) == ("pass", ("fp16", "bf16", "int8"))
    rates = result.operations_per_second
    assert set(rates) == {"matrix_fp16", "matrix_bf16", "matrix_int8"}
    assert min(rates.values()) > 0
