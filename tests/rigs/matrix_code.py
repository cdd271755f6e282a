"""Holds a target's matrix kernels, as disassembled, to the instructions that its vendor documents."""

import re

from hip_exporter.checks.reference.matrix_formats import matrix_types
from hip_exporter.model.device import Properties

_SM_80 = {
    "fp16": "HMMA.16816.F32",
    "bf16": "HMMA.16816.F32.BF16",
    "tf32": "HMMA.1688.F32.TF32",
    "int8": "IMMA.16832.S8.S8",
    "fp64": "DMMA.884",
}
_SM_89 = {**_SM_80, "fp8": "QMMA.16832.F32.E4M3.E4M3", "e5m2": "QMMA.16832.F32.E5M2.E5M2"}
_GFX908 = {
    "fp16": "f32_16x16x16f16 f32_32x32x8f16",
    "bf16": "f32_16x16x8bf16 f32_32x32x4bf16",
    "fp32": "f32_16x16x4f32 f32_32x32x2f32",
    "int8": "i32_16x16x16i8 i32_32x32x8i8",
}
_GFX942 = {
    "fp16": "f32_16x16x16_f16 f32_32x32x8_f16",
    "bf16": "f32_16x16x16_bf16 f32_32x32x8_bf16",
    "fp32": "f32_16x16x4_f32 f32_32x32x2_f32",
    "int8": "i32_16x16x32_i8 i32_32x32x16_i8",
    "fp64": "f64_16x16x4_f64",
    "fp8": "f32_16x16x32_fp8_fp8 f32_32x32x16_fp8_fp8",
    "e5m2": "f32_16x16x32_bf8_bf8 f32_32x32x16_bf8_bf8",
}
_RDNA_3 = {"fp16": "f32_16x16x16_f16", "bf16": "f32_16x16x16_bf16", "int8": "i32_16x16x16_iu8"}

# Each type's instructions, as the disassemblers spell them. The load must use the last.
INSTRUCTIONS = {
    "sm_70": {"fp16": "HMMA.884.F32.F32"},
    "sm_75": {"fp16": "HMMA.1688.F32", "int8": "IMMA.8816.S8.S8"},
    "sm_80": _SM_80,
    "sm_86": _SM_80,
    "sm_89": _SM_89,
    # There and on sm_100, mma.sync widens FP8 and multiplies it as FP16.
    "sm_90": {
        "fp16": "HMMA.16816.F32 HGMMA.64x8x16.F32",
        "bf16": "HMMA.16816.F32.BF16 HGMMA.64x8x16.F32.BF16",
        "tf32": "HMMA.1688.F32.TF32 HGMMA.64x8x8.F32.TF32",
        "int8": "IMMA.16832.S8.S8 IGMMA.64x8x32.S8.S8",
        "fp64": "DMMA.8x8x4 DMMA.16x8x8",
        "fp8": "HMMA.16816.F32 QGMMA.64x8x32.F32.E4M3.E4M3",
        "e5m2": "QGMMA.64x8x32.F32.E5M2.E5M2",
    },
    "sm_100": {**_SM_80, "fp64": "DMMA.8x8x4", "fp8": "HMMA.16816.F32", "e5m2": "HMMA.16816.F32"},
    "sm_120": {
        **_SM_89,
        "fp64": "DMMA.8x8x4",
        "mxfp8": "QMMA.SF.16832.F32.E4M3.E4M3.E8",
        "mxfp6": "QMMA.SF.16832.F32.E2M3.E2M3.E8",
        "mxe3m2": "QMMA.SF.16832.F32.E3M2.E3M2.E8",
        "mxfp4": "OMMA.SF.16864.F32.E2M1.E2M1.E8",
        "nvfp4": "OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X",
    },
    "gfx908": _GFX908,
    "gfx90a": {**_GFX908, "bf16": "f32_16x16x16bf16_1k f32_32x32x8bf16_1k", "fp64": "f64_16x16x4f64"},
    "gfx942": {**_GFX942, "tf32": "f32_16x16x8_xf32 f32_32x32x4_xf32"},
    "gfx950": {
        **_GFX942,
        "fp16": "f32_16x16x16_f16 f32_32x32x16_f16",
        "bf16": "f32_16x16x16_bf16 f32_32x32x16_bf16",
        "int8": "i32_16x16x32_i8 i32_32x32x32_i8",
        "fp8": "f32_16x16x32_fp8_fp8 scale_f32_32x32x64_f8f6f4",
        "e5m2": "f32_16x16x32_bf8_bf8 scale_f32_32x32x64_f8f6f4",
        **dict.fromkeys(["mxfp6", "mxe3m2", "mxfp4"], "scale_f32_16x16x128_f8f6f4 scale_f32_32x32x64_f8f6f4"),
    },
    "gfx1100": _RDNA_3,
    "gfx1151": _RDNA_3,
    "gfx1201": {**_RDNA_3, "fp8": "f32_16x16x16_fp8_fp8", "e5m2": "f32_16x16x16_bf8_bf8"},
    "gfx1250": {
        "fp16": "f32_16x16x32_f16",
        "bf16": "f32_16x16x32_bf16",
        "fp32": "f32_16x16x4_f32",
        "int8": "i32_16x16x64_iu8",
        "fp8": "f32_16x16x128_fp8_fp8",
        "e5m2": "f32_16x16x128_bf8_bf8",
        **dict.fromkeys(["mxfp8", "mxfp6", "mxe3m2", "mxfp4"], "scale_f32_16x16x128_f8f6f4"),
    },
}


def _instructions_in(code):
    found = re.findall(r"\bv_(?:mfma|wmma)_(\w+)|\b([HIDQO]G?MMA(?:\.(?!STEP)\w+)+)", code)
    return [amd or nvidia for amd, nvidia in found]


def _depth(instruction):
    return int(re.search(r"(?:\d+x\d+x|MMA\.(?:SF\.)?(?:16|8)8(?=\d))(\d+)", instruction)[1])


def assert_matrix(kernels, target):
    """`kernels` gives each kernel's disassembly. The host must agree on the types and their depths."""
    wanted = {name: each.split() for name, each in INSTRUCTIONS.get(target, {}).items()}
    types = matrix_types(Properties("cuda" if target.startswith("sm") else "hip", "", target))
    assert {each.name for each in types} == set(wanted)
    tried = [name for name, instructions in types if not instructions[0].untried]
    assert {name for name in kernels if "matrix" in name} == {
        *(f"unit_matrix_{name}" for name in wanted),
        *(f"unit_matrix_load_{name}" for name in tried),
    }
    for name, instructions in types:
        assert set(_instructions_in(kernels[f"unit_matrix_{name}"])) == set(wanted[name]), name
        for ours, theirs in zip(instructions, wanted[name], strict=True):
            is_widened = name in ("fp8", "e5m2") and theirs.startswith("HMMA")
            assert ours.depth == _depth(theirs) * (2 if is_widened else 1), theirs
    for name in tried:
        load = _instructions_in(kernels[f"unit_matrix_load_{name}"])
        assert set(load) == {wanted[name][-1].replace("64x8x", "64x256x")}, name
        assert len(load) >= 8, "fewer would overstate the rate"
        assert kernels[f"unit_matrix_load_{name}"].count("WARPGROUP.DEPBAR") <= 1, "each wgmma is waited for"
    for name, pattern in (("fp32", r"FFMA|v_(?:pk_|dual_)?fmac?_f32"), ("fp64", r"DFMA|v_fmac?_f64")):
        fmas = re.findall(pattern, kernels[f"unit_sustained_{name}"])
        assert sum(2 if "pk" in each else 1 for each in fmas) >= 64, name


def filled_after_fence(code):
    """The warpgroup products whose A registers are written after their fence, which is a race."""
    late, written = [], set()
    for text in re.findall(r"/\*[0-9a-f]+\*/\s+(?:@\S+ )?(.*?) ?;", code):
        if "WARPGROUP.ARRIVE" in text:
            written = set()
        elif product := re.match(r".GMMA\S+ R\d+, R(\d+),", text):
            late += [text] * bool(written.intersection(range(int(product[1]), int(product[1]) + 4)))
        elif result := re.match(r"(?!.GMMA)\S+ R(\d+),", text):
            written.add(int(result[1]))
    return late
