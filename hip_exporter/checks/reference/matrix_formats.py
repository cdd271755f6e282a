"""Each target's matrix data types and their instructions, as the files kernels/matrix_*.hip define them."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from hip_exporter.model.device import Properties


class Format(NamedTuple):
    """A data type, and the integers that its exact check uses.

    They are so narrow that every partial sum is exact, however the hardware orders them.
    """

    name: str
    encode: Callable[[int], bytes]
    sum_code: str  # the accumulator, as `struct` spells it
    wide_bits: int  # each product has one wide factor and one narrow
    narrow_bits: int
    packed_bits: int = 0  # of each element, where several share a byte


class Instruction(NamedTuple):
    format: Format
    depth: int  # products in each sum: the K of its shape
    elements: int  # of a row of A, and of a column of B, that differ within one lane
    sums: int  # of D in one lane
    signed: bool = True
    batch: int = 1  # how many of it the check issues at a time
    load_sums: int = 0  # of D in one lane, where the load uses a larger shape than the check
    untried: bool = False  # no real card has run it


class MatrixType(NamedTuple):
    """The instructions that one kernel runs. The last is the fastest, and the load uses it."""

    name: str
    instructions: tuple[Instruction, ...]


def _small_float(fraction_bits: int, bias: int, width: int = 8) -> Callable[[int], bytes]:
    def encode(value: int) -> bytes:
        """Encode an integer that is not zero, and that the fraction can hold."""
        exponent = abs(value).bit_length() - 1
        fraction = (abs(value) << (fraction_bits - exponent)) - (1 << fraction_bits)
        return bytes([((value < 0) << (width - 1)) | ((exponent + bias) << fraction_bits) | fraction])

    return encode


FP16 = Format("fp16", struct.Struct("<e").pack, "f", 11, 6)
BF16 = Format("bf16", lambda value: struct.pack("<f", value)[2:], "f", 8, 8)
TF32 = Format("tf32", struct.Struct("<f").pack, "f", 11, 7)
FP32 = Format("fp32", struct.Struct("<f").pack, "f", 12, 7)
INT8 = Format("int8", struct.Struct("<b").pack, "i", 7, 7)
FP64 = Format("fp64", struct.Struct("<d").pack, "d", 24, 24)
# NVIDIA's FP8 units keep only 14 bits of a sum. CDNA 3 has the FNUZ forms of FP8, and the others OCP's.
FP8 = Format("fp8", _small_float(3, bias=7), "f", 4, 2)
E5M2 = Format("e5m2", _small_float(2, bias=15), "f", 3, 2)
FP8_FNUZ = FP8._replace(encode=_small_float(3, bias=8))
E5M2_FNUZ = E5M2._replace(encode=_small_float(2, bias=16))
# The block-scaled types. Their exact products have scales of 1.
MXFP8 = FP8._replace(name="mxfp8", wide_bits=2)
MXFP6 = Format("mxfp6", _small_float(3, bias=1, width=6), "f", 3, 2, packed_bits=6)
MXE3M2 = Format("mxe3m2", _small_float(2, bias=3, width=6), "f", 3, 2, packed_bits=6)
MXFP4 = Format("mxfp4", _small_float(1, bias=1, width=4), "f", 2, 2, packed_bits=4)
NVFP4 = MXFP4._replace(name="nvfp4")


def _mma(data_type: Format, depth: int) -> Instruction:
    """Describe NVIDIA's mma.sync of 16 by 8."""
    return Instruction(data_type, depth, depth // 4, 4)


def _wgmma(data_type: Format, depth: int) -> Instruction:
    """Describe Hopper's wgmma. Its operands repeat in every word, since it reads them in other orders."""
    return Instruction(data_type, depth, depth // 8, 4, batch=4, load_sums=128)


def _mfma(data_type: Format, depth: int) -> Instruction:
    """Describe CDNA's MFMA of 16 by 16."""
    return Instruction(data_type, depth, depth // 4, 4)


def _large_mfma(data_type: Format, depth: int) -> Instruction:
    """Describe CDNA's MFMA of 32 by 32."""
    return Instruction(data_type, depth, depth // 2, 16)


def _both_mfma(*depths: tuple[Format, int]) -> list[Instruction]:
    """Describe both shapes of each type, where the large one is half as deep as the small."""
    return [each for kind, depth in depths for each in (_mfma(kind, depth), _large_mfma(kind, depth // 2))]


def _wmma(elements: int, *floats: Format) -> list[Instruction]:
    # With a negative term, RDNA's float dot products miss sums that are exact (ROCm/rocm-systems#12056).
    unsigned = (Instruction(each, 16, elements, 8, signed=False) for each in floats)
    return [*unsigned, Instruction(INT8, 16, elements, 8)]


def _untried(*instructions: Instruction) -> list[Instruction]:
    return [each._replace(untried=True) for each in instructions]


def _gfx1250_wmma(data_type: Format, depth: int) -> Instruction:
    """Its floats are positive, as RDNA's are."""
    return Instruction(data_type, depth, depth // 2, 8, signed=data_type == INT8)


_SM_80 = [_mma(FP16, 16), _mma(BF16, 16), _mma(TF32, 8), _mma(INT8, 32), Instruction(FP64, 4, 1, 2)]
_SM_89 = [*_SM_80, _mma(FP8, 32), _mma(E5M2, 32)]
_SM_120_SCALED = _untried(
    *(_mma(each._replace(packed_bits=0), 32) for each in (MXFP8, MXFP6, MXE3M2)),
    *(_mma(each, 64) for each in (MXFP4, NVFP4)),
)
_WGMMA = [_wgmma(each.format, each.depth) for each in _SM_89 if each.format != FP64]
_GFX950 = [
    *(_mfma(FP16, 16), _large_mfma(FP16, 16), _mfma(BF16, 16), _large_mfma(BF16, 16), *_both_mfma((FP32, 4))),
    *(_mfma(INT8, 32), _large_mfma(INT8, 32), _mfma(FP64, 4)),
    *(_mfma(FP8, 32), _large_mfma(FP8._replace(wide_bits=3), 64), _mfma(E5M2, 32), _large_mfma(E5M2, 64)),
    *_untried(*_both_mfma((MXFP6, 128), (MXE3M2, 128), (MXFP4, 128))),
]
_GFX1250 = _untried(
    *(_gfx1250_wmma(each._replace(narrow_bits=5), 32) for each in (FP16, BF16)),
    *(_gfx1250_wmma(FP32, 4), _gfx1250_wmma(INT8, 64)),
    *(_gfx1250_wmma(each._replace(wide_bits=2), 128) for each in (FP8, E5M2)),
    *(_gfx1250_wmma(each, 128) for each in (MXFP8, MXFP6, MXE3M2, MXFP4)),
)
_GFX942 = _both_mfma(
    (FP16, 16), (BF16, 16), (FP32, 4), (INT8, 32), (TF32, 8), (FP8_FNUZ, 32), (E5M2_FNUZ, 32)
)

_TARGETS = (
    (r"sm_7[02]", [Instruction(FP16, 4, 4, 8)]),
    (r"sm_75", [_mma(FP16, 8), Instruction(INT8, 16, 4, 2)]),
    (r"sm_8[0-8]", _SM_80),
    (r"sm_90", [*_SM_80, _mma(FP8, 32), *_WGMMA, _mma(FP64, 8)]),
    (r"sm_12[01]", [*_SM_89, *_SM_120_SCALED]),
    (r"sm_(89|\d{3})", _SM_89),
    (r"gfx908", _both_mfma((FP16, 16), (BF16, 8), (FP32, 4), (INT8, 16))),
    (r"gfx90a", [*_both_mfma((FP16, 16), (BF16, 16), (FP32, 4), (INT8, 16)), _mfma(FP64, 4)]),
    (r"gfx94[012]", [*_GFX942, _mfma(FP64, 4)]),
    (r"gfx950", _GFX950),
    (r"gfx11[05][0-3]", _wmma(16, FP16, BF16)),
    (r"gfx120[01]", _wmma(8, FP16, BF16, FP8, E5M2)),
    (r"gfx1250", _GFX1250),
)
_CPU = [Instruction(BF16, 8, 8, 2), Instruction(INT8, 16, 16, 2), Instruction(FP64, 2, 2, 2)]


def matrix_types(properties: Properties) -> list[MatrixType]:
    """List a device's data types. There are none for a target with no matrix units that we know."""
    matches = (each for targets, each in _TARGETS if re.fullmatch(targets, properties.architecture))
    instructions = _CPU if properties.platform == "cpu" else next(matches, [])
    names = dict.fromkeys(each.format.name for each in instructions)
    return [
        MatrixType(name, tuple(each for each in instructions if each.format.name == name)) for name in names
    ]
