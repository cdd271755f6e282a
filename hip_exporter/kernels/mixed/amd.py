"""The operations of AMD's programs. They use the compiler's builtins, and no assembly."""

from hip_exporter.kernels.mixed.operations import PLAIN, UNIFORM_LINKS, Operation, expressions

_PAIR = "Vector<_Float16, 2>"
_CDNA_FP8 = "TARGET_CDNA >= 3"


def _halves(value: str, link: bool = False) -> Operation:
    unpacked = ", ".join(
        f"{new} = reinterpret<{_PAIR}>({old})" for new, old in zip("xyz", "abc", strict=True)
    )
    return Operation("half", "h:hhh", f"const auto {unpacked}; r = reinterpret<u32>({value});", link)


def _product(call: str, share: str, sums: str, needs: str) -> Operation:
    element = sums.partition(",")[0]
    kind = element[0]  # of float, int or double
    code = (
        f"const auto x = share_of<{share}>(a, b), y = share_of<{share}>(c, d); "
        f"const auto z = Vector<{sums}>{{}} + ({element})e; r = first_of(m, __builtin_amdgcn_{call});"
    )
    return Operation("tensor", f"{kind}:hhhh{kind}", code, needs=needs)


def _mfma(instruction: str, share: str, sums: str, needs: str = "TARGET_CDNA") -> Operation:
    return _product(f"mfma_{instruction}(x, y, z, 0, 0, 0)", share, sums, needs)


def _wmma(instruction: str, share: str, needs: str) -> Operation:
    return _product(f"wmma_f32_16x16x16_{instruction}(x, y, z)", share, "float, 8", needs)


_FP16_PRODUCTS = (
    _mfma("f32_16x16x16f16", "Vector<_Float16, 4>", "float, 4"),
    _wmma("f16_w32", "Vector<_Float16, 16>", "TARGET_RDNA == 3"),
    _wmma("f16_w32_gfx12", "Vector<_Float16, 8>", "TARGET_RDNA == 4"),
)

OPERATIONS = (
    *PLAIN,
    *UNIFORM_LINKS,
    *expressions(
        "logic", "i:iii", "__builtin_amdgcn_perm(a, b, c & 0x07070707)", "__builtin_bitreverse32(a)"
    ),
    *expressions("logic", "i:iii", "__builtin_amdgcn_alignbit(a, b, c)", "__builtin_amdgcn_sad_u8(a, b, c)"),
    *expressions("fp32", "f:fff", "__builtin_amdgcn_fmed3f(a, b, c)"),
    _halves("x * y", link=True),
    *map(_halves, ("x + y", "__builtin_elementwise_fma(x, y, z)", "__builtin_elementwise_max(x, y)")),
    *expressions("half", "h:ff", "reinterpret<u32>(__builtin_amdgcn_cvt_pkrtz(a, b))"),
    *expressions("half", "f:h", "reinterpret<_Float16>((unsigned short)a)"),
    *expressions("special", "f:f", "__builtin_amdgcn_rcpf(a)", link=True),
    *expressions("special", "f:f", *(f"__builtin_amdgcn_{name}f(a)" for name in ("sin", "cos"))),
    *expressions("special", "f:f", *(f"__builtin_amdgcn_{name}f(a * a)" for name in ("sqrt", "rsq"))),
    *expressions("special", "d:d", "__builtin_amdgcn_rcp(a)"),
    *expressions("shuffle", "i:i", "__builtin_amdgcn_ds_swizzle(a, 21 << 10 | 31)", link=True),
    # With a constant first operand, clang merges this into the next step, and up to ROCm 6.3 often crashes.
    *expressions("shuffle", "i:i", "__builtin_amdgcn_update_dpp(m.zero, a, 0x140, 15, 15, false)", link=True),
    *expressions("shuffle", "i:iu", "__builtin_amdgcn_ds_bpermute(4 * (threadIdx.x % 64 ^ b % 32), a)"),
    *expressions("shuffle", "i:iu", "__builtin_amdgcn_readlane(a, b % 32)"),
    # One link serves every target that has matrix cores.
    Operation(
        "tensor",
        "f:hhhhf",
        "".join(f"\n#if {each.needs}\n{each.code}\n#endif\n" for each in _FP16_PRODUCTS),
        link=True,
        needs="TARGET_CDNA || TARGET_RDNA >= 3",
    ),
    _mfma("f32_32x32x8f16", "Vector<_Float16, 4>", "float, 16"),
    _mfma("f32_16x16x4f32", "float", "float, 4"),
    _mfma("f32_16x16x16bf16_1k", "Vector<short, 4>", "float, 4", "TARGET_CDNA >= 2"),
    _mfma("f32_32x32x8bf16_1k", "Vector<short, 4>", "float, 16", "TARGET_CDNA >= 2"),
    _mfma("f64_16x16x4f64", "double", "double, 4", "TARGET_CDNA >= 2"),
    _mfma("i32_16x16x16i8", "int", "int, 4", "TARGET_CDNA == 1 || TARGET_CDNA == 2"),
    _mfma("i32_16x16x32_i8", "long", "int, 4", _CDNA_FP8),
    _mfma("f32_16x16x32_fp8_fp8", "long", "float, 4", _CDNA_FP8),
    _mfma("f32_16x16x32_bf8_bf8", "long", "float, 4", _CDNA_FP8),
    _wmma("bf16_w32", "Vector<short, 16>", "TARGET_RDNA == 3"),
    _wmma("bf16_w32_gfx12", "Vector<short, 8>", "TARGET_RDNA == 4"),
    _wmma("fp8_fp8_w32_gfx12", "Vector<int, 2>", "TARGET_RDNA == 4"),
)
