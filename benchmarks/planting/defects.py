"""The fault model: which kinds of instruction get a defect, and on which results it strikes.

A defect flips the lowest bit of a result, or inverts a comparison.
"""

import re
from typing import NamedTuple

from planting.ptx import Trigger

_MAGNITUDE = 0x7FFF_FFFF
_ALL = 0xFFFF_FFFF
_NO_SPECIAL_VALUE = 0x5EED_5EED

ALWAYS = "Always"
BANDS = ("Subnormal", "Tiny", "Huge")
RATES = {"1 in 2^8": 8, "1 in 2^16": 16, "1 in 2^20": 20}


def _float_bands(exponent_bits):
    """Give each band as a range of the top 32 bits. Tiny and huge are each an eighth of the exponents."""
    unit, exponents = 1 << (31 - exponent_bits), 1 << exponent_bits
    return {
        "Subnormal": (1, unit),
        "Tiny": (unit, unit * exponents // 8),
        "Huge": (unit * exponents * 7 // 8, unit * (exponents - 1)),
    }


def _sum_bands(tiny_below, huge_from):
    """Give the bands of FP32 sums whose narrow terms reach only so far. The arguments are exponents."""
    return {"Tiny": (1, (127 + tiny_below) << 23), "Huge": ((127 + huge_from) << 23, 255 << 23)}


FP16, FP32, FP64 = map(_float_bands, (5, 8, 11))
BF16 = FP32
WHOLE = {"Tiny": (1, 1 << 16), "Huge": (7 << 28, 1 << 31)}
FP16_SUMS, E4M3_SUMS = _sum_bands(-20, 24), _sum_bands(-8, 14)


class Numbers(NamedTuple):
    """A data type's special values, as the top 32 bits of a register. Every element holds the value."""

    one: int
    minus_one: int
    two: int
    tie: tuple[int, int] | None = None  # a count of low bits, and what they hold halfway between two results
    carry_bits: int = 0  # so many low bits are all ones in a long carry


def _floats(one, two, each=1, **more):
    return Numbers(one * each, (one | two << 1) * each, two * each, **more)


INTEGERS = Numbers(1, _ALL, 2, (16, 0x8000), 16)
BYTES = Numbers(0x0101_0101, _ALL, 0x0202_0202)
SINGLES = _floats(0x3F80_0000, 0x4000_0000, tie=(16, 0x8000), carry_bits=23)  # on the way to BF16
SINGLES_TO_FP16, SINGLES_TO_FP8 = (SINGLES._replace(tie=(bits, 1 << (bits - 1))) for bits in (13, 20))
DOUBLES = _floats(0x3FF0_0000, 0x4000_0000, tie=(13, 0x1000), carry_bits=20)
HALVES = _floats(0x3C00, 0x4000, 0x1_0001, tie=(7, 0x40), carry_bits=10)
BRAIN_FLOATS = _floats(0x3F80, 0x4000, 0x1_0001, tie=(4, 0x8), carry_bits=7)

VALUES = (
    *("An operand is 0", "An operand is 1", "An operand is -1", "An operand is a tie", "Equal operands"),
    *("An operand is 2", "A long carry", "The second is 0", "The second is 1", "The second is -1"),
    *("A result is 0", "A result is 1.0"),
)


class Kind(NamedTuple):
    name: str
    check: str  # the one whose kernels get the defect
    opcodes: str  # a pattern for whole PTX opcodes
    bands: dict[str, tuple[int, int]]
    # The band is that of the first operand where the result cannot reach them all, or has another type.
    by_operand: bool = False
    rarest: int = 20  # a 16-bit operand has too few values for one in 2^16


KINDS = (
    Kind("int add", "integer", r"add\.[su]32", WHOLE),
    Kind("int multiply", "integer", r"mul\.lo\.[su]32", WHOLE, True),
    Kind("int multiply-add", "integer", r"mad\.lo\.[su]32", WHOLE, True),
    Kind("int multiply, high half", "integer", r"mul\.hi\.[su]32", WHOLE),
    Kind("int divide", "integer", r"div\.[su]32", WHOLE, True),
    Kind("int modulo", "integer", r"rem\.[su]32", WHOLE, True),
    Kind("int64 modulo", "integer", r"rem\.[su]64", {}),
    Kind("int min and max", "integer", r"(min|max)\.[su]32", WHOLE),
    Kind("int shift", "integer", r"shr\.[sub]32", WHOLE, True),
    Kind("int compare", "integer", r"setp\.[lg][te]\.[su]32", WHOLE, True),
    Kind("bit count", "integer", r"popc\.b32", WHOLE, True),
    Kind("byte permute", "integer", r"prmt\.b32", WHOLE, True),
    Kind("dot product", "integer", r"dp4a\..*", WHOLE, True),
    Kind("fp32 add", "fp32", r"add\.rn\.f32", FP32),
    Kind("fp32 multiply", "fp32", r"mul\.rn\.f32", FP32),
    Kind("fp32 FMA", "fp32", r"fma\.rn\.f32", FP32),
    Kind("fp32 divide", "fp32", r"div\.rn\.f32", FP32),
    Kind("fp32 min and max", "fp32", r"(min|max)\.f32", FP32),
    Kind("fp32 compare", "fp32", r"setp\.\w+\.f32", FP32, True),
    Kind("fp32 select", "fp32", r"selp\.f32", FP32),
    Kind("fp64 add", "fp64", r"add\.rn\.f64", FP64),
    Kind("fp64 multiply", "fp64", r"mul\.rn\.f64", FP64),
    Kind("fp64 FMA", "fp64", r"fma\.rn\.f64", FP64),
    Kind("fp64 root", "fp64", r"sqrt\.rn\.f64", FP64, True),
    Kind("fp16 add", "half", r"add\.rn\.f16x2", FP16),
    Kind("fp16 FMA", "half", r"fma\.rn\.f16x2", FP16),
    Kind("bf16 multiply", "half", r"mul\.rn\.bf16x2", BF16),
    Kind("bf16 FMA", "half", r"fma\.rn\.bf16x2", BF16),
    Kind("fp32 to fp16", "convert", r"cvt\.rn\.f16\.f32", FP16),
    Kind("fp32 to bf16", "convert", r"cvt\.rn\.bf16x2\.f32", BF16),
    Kind("fp32 to fp8", "convert", r"cvt\.rn\.satfinite\.e4m3x2\.f32", FP32, True),
    Kind("fp16 to fp32", "convert", r"cvt\.f32\.f16", FP16, True, rarest=8),
    Kind("fp64 to fp32", "convert", r"cvt\.rn\.f32\.f64", FP32),
    Kind("fp32 to int", "convert", r"cvt\.rzi\.s32\.f32", FP32, True),
    Kind("int to fp32", "convert", r"cvt\.rn\.f32\.s32", WHOLE, True),
    Kind("exp2", "special", r"ex2\.approx\.f32", FP32),
    Kind("log2", "special", r"lg2\.approx\.f32", FP32, True),
    Kind("reciprocal", "special", r"rcp\.approx\.f32", FP32),
    Kind("reciprocal root", "special", r"rsqrt\.approx\.f32", FP32, True),
    Kind("sine", "special", r"sin\.approx\.f32", FP32, True),
    Kind("tanh", "special", r"tanh\.approx\.f32", FP32, True),
    Kind("mma fp16", "matrix", r"mma\..*\.f32\.f16\.f16\.f32", FP16_SUMS),
    Kind("mma bf16", "matrix", r"mma\..*\.bf16\.bf16\.f32", FP32),
    Kind("mma tf32", "matrix", r"mma\..*\.tf32\.tf32\.f32", FP32),
    Kind("mma int8", "matrix", r"mma\..*\.s8\.s8\.s32", {}),
    Kind("mma fp64", "matrix", r"mma\..*\.f64", FP64),
    Kind("wgmma fp16", "matrix", r"wgmma\..*\.f16\.f16", FP16_SUMS),
    Kind("wgmma bf16", "matrix", r"wgmma\..*\.bf16\.bf16", FP32),
    Kind("wgmma tf32", "matrix", r"wgmma\..*\.tf32\.tf32", FP32),
    Kind("wgmma e4m3", "matrix", r"wgmma\..*\.e4m3\.e4m3", E4M3_SUMS),
    Kind("wgmma e5m2", "matrix", r"wgmma\..*\.e5m2\.e5m2", FP16_SUMS),
    Kind("wgmma int8", "matrix", r"wgmma\..*\.s8\.s8", {}),
    Kind("shuffle by index", "exchange", r"shfl\.sync\.idx\.b32", WHOLE),
    Kind("butterfly shuffle", "exchange", r"shfl\.sync\.bfly\.b32", WHOLE),
    Kind("ballot", "exchange", r"vote\.sync\.ballot\.b32", WHOLE),
    Kind("warp sum", "exchange", r"redux\.sync\.add\..32", WHOLE),
    Kind("scatter", "exchange", r"st(\.global)?\.[ub]32", WHOLE),
    Kind("gather", "exchange", r"ld(\.global)?\.[ub]32", WHOLE),
    Kind("shared store", "shared_memory", r"st\.shared\.[ub]32", {}),
    Kind("shared load", "shared_memory", r"ld\.shared\.[ub]32", {}),
    Kind("matrix load", "async_copy", r"ldmatrix\..*", WHOLE),
    Kind("matrix store", "async_copy", r"stmatrix\..*", WHOLE),
    Kind("cached load", "cache", r"ld(\.global)?(\.nc)?\.v4\.[ub]32", {}),
    Kind("stack store", "cache", r"st(\.volatile)?\.local\.[ub]32", {}),
    Kind("stack load", "cache", r"ld(\.volatile)?\.local\.[ub]32", {}),
    Kind("atomic add", "atomics", r"atom(\.global|\.shared)?\.add\.u32", {}),
)


# The type of each kind's operands, and how many are watched, by the first pattern that matches its name.
# Of the other kinds only the result is watched: most move a word, or have their operands in shared memory.
_OPERANDS = (
    (r"bit count|int to fp32|int shift|atomic add", INTEGERS, 1),
    (r"int .*|byte permute|dot product", INTEGERS, 2),
    (r"mma int8", BYTES, 2),
    (r"fp32 to fp16", SINGLES_TO_FP16, 1),
    (r"fp32 to fp8", SINGLES_TO_FP8, 2),
    (r"fp32 to int|exp2|log2|reciprocal.*|sine|tanh", SINGLES, 1),
    (r"fp32 .*|mma tf32", SINGLES, 2),
    (r"fp64 root|fp64 to fp32", DOUBLES, 1),
    (r"fp64 .*|mma fp64", DOUBLES, 2),
    (r"fp16 to fp32", HALVES, 1),
    (r"fp16 .*|mma fp16", HALVES, 2),
    (r"bf16 .*|mma bf16", BRAIN_FLOATS, 2),
)


def value_triggers(kind):
    """Give the triggers that hold only on one of the values that jobs are full of."""

    def holds(value, low_bits=32, first=1, second=0):
        scale = 1 << (32 - low_bits)
        return Trigger(
            0, 0, first * scale, second * scale & _ALL, -value * scale & _ALL, 1, _NO_SPECIAL_VALUE
        )

    found = next((rest for pattern, *rest in _OPERANDS if re.fullmatch(pattern, kind.name)), None)
    if found is None:
        results = {"A result is 0": 0}
        if not re.match("wgmma|warp sum|int64", kind.name):  # these add up or divide what they are given
            results["A result is 1.0"] = SINGLES.one
        return {name: Trigger(_ALL, 1, 0, 0, -value & _ALL, 1) for name, value in results.items()}
    numbers, operands = found
    constants = {"0": 0, "1": numbers.one, "-1": numbers.minus_one}
    triggers = {
        f"An operand is {name}": holds(value) for name, value in {**constants, "2": numbers.two}.items()
    }
    if numbers.tie:
        triggers["An operand is a tie"] = holds(numbers.tie[1], numbers.tie[0])
        triggers["A long carry"] = holds(-1, numbers.carry_bits)
    if operands > 1:
        if re.fullmatch("int (divide|modulo)", kind.name):
            del constants["0"]  # no program may divide by it
        triggers["Equal operands"] = holds(0, second=-1)
        triggers |= {
            f"The second is {name}": holds(each, first=0, second=1) for name, each in constants.items()
        }
    return triggers


def triggers_of(kind, random):
    """Give each trigger that this kind can meet. The rare ones hash the operands and the result."""
    triggers = {ALWAYS: Trigger(0, 0, 0, 0, 0, 1)}
    for band, (first, end) in kind.bands.items():
        triggers[band] = Trigger(_MAGNITUDE, 1, 0, 0, -first & _ALL, end - first)
    for name, exponent in RATES.items():
        if exponent <= kind.rarest:
            # The operands' scales are even, so that the sum stays odd where the result equals an operand.
            scale, a_scale, b_scale, offset = (random.getrandbits(32) for _ in range(4))
            triggers[name] = Trigger(
                _ALL, scale | 1, a_scale & ~1, b_scale & ~1, offset, 1 << (32 - exponent)
            )
    return triggers | value_triggers(kind)
