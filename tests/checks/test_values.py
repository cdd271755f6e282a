"""A quick vote names a defect that strikes only on one of the values that jobs hold."""

import ctypes
import struct

import pytest
from msgspec.structs import replace

from hip_exporter.checks.harness import vote
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from rigs.checks import loaded
from rigs.probe_worker import probe_request

# On one lane of one unit, the chosen site gives a wrong result when `(a - b * related) & mask` is the value.
DEFECT = """
struct Plan { uint64_t site, mask, value, related; };
extern "C" { Plan plan; }
#define host_unit_id() (blockIdx.x % 4)
template <class T> uint64_t bits_of(T value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value < 8 ? sizeof value : 8);
  return bits;
}
template <class Result, class A, class B> Result spoil(uint64_t site, Result result, A a, B b) {
  if (site == plan.site && host_unit_id() == 2 && threadIdx.x % 128 == 77)
    *(unsigned char*)&result ^= ((bits_of(a) - bits_of(b) * plan.related) & plan.mask) == plan.value;
  return result;
}
"""
# Each has an expression in the source, and its two operands. Most run in only one turn of the rounds.
SITES = {
    "float": ("least(a, b))", "a, b"),
    "half": ("Pairs::add(b, scale))", "b, scale"),
    "convert": ("BFloat16::narrow(single))", "single, ordinary"),
    "special": ("logarithm(size))", "size, x"),
    "integer": ("a - c)", "c, a"),
    "atomics": ("atomicAdd(whole, value));\n#ifdef HAS_FLOAT_ATOMIC\n    const", "value, held"),
}
MATRIX_SITE = len(SITES)
ONES = {"f": 0xFFFF_FFFF, "d": 0xFFFF_FFFF_FFFF_FFFF}


def float_cases(code, ties):
    def exactly(value):
        return ONES[code], int.from_bytes(struct.pack(code, value), "little"), 0

    sign, places = (ONES[code] + 1) // 2, 23 if code == "f" else 52
    return [
        *map(exactly, (0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -2.5, float("inf"))),
        *((2**bits - 1, 2 ** (bits - 1), 0) for bits in ties),
        (2**places - 1, 2**places - 1, 0),
        *((ONES[code], difference, 1) for difference in (0, 1, sign)),
    ]


def word_cases(*values):
    return [*((ONES["f"], value, 0) for value in (0, *values)), (ONES["f"], 0, 1)]


CASES = {
    ("fp32", "float"): float_cases("f", (13, 16, 20)),
    ("fp64", "float"): float_cases("d", (29,)),
    ("convert", "convert"): float_cases("f", (16,))[:-3],
    ("special", "special"): float_cases("f", ())[:-3],
    ("half", "half"): word_cases(0x3C00_3C00, 0xBC00_BC00, 0x3F80_3F80, 0xBF80_BF80),
    ("integer", "integer"): word_cases(1, 2, 0xFFFF_FFFF, 0x8000_0000),
    ("atomics", "atomics"): word_cases(1, 0xFFFF_FFFF),
    ("matrix", "matrix"): word_cases(0x3F80_3F80, 0xBF80_BF80, 0x0101_0101),
}


@pytest.fixture(scope="module")
def workspace():
    source = device_source(check for check in CHECKS if check.name in {name for name, _ in CASES})
    edits = [
        ("absorb_sums(digest, d)", f"absorb_sums(digest, spoil({MATRIX_SITE}, d, a.values[0], b.values[0]))")
    ]
    for number, (text, operands) in enumerate(SITES.values()):
        expression, semicolon, rest = text.partition(";")
        edits.append(
            (f"take({text}", f"take(spoil({number}, {expression[:-1]}, {operands})){semicolon}{rest}")
        )
    for old, new in edits:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    runtime = loaded(DEFECT + source)
    runtime.properties = replace(runtime.properties, multiprocessors=4)
    return Workspace(runtime)


@pytest.mark.endurance
@pytest.mark.parametrize(("check", "site"), CASES)
def test_a_defect_on_one_value_is_named(workspace, monkeypatch, check, site):
    monkeypatch.setattr(vote, "_CPU_SHARE_OF_ROUNDS", 1)
    plan = (ctypes.c_uint64 * 4).in_dll(workspace.runtime._kernels, "plan")

    def named(seed, case):
        plan[:] = ([*SITES, "matrix"].index(site), *case)
        return run_check(workspace, probe_request("unused", seed=seed), check, lambda message: None).bad_units

    assert named(0, (0, 1, 0)) == (), "with a trigger that never holds"
    assert [case for seed, case in enumerate(CASES[check, site]) if named(seed, case) != ("cpu2",)] == []
