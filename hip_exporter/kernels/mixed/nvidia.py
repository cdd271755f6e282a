"""The operations of NVIDIA's programs, mostly as PTX. They aim at the forms that jobs execute."""

from collections.abc import Iterator

from hip_exporter.kernels.mixed.operations import ARITHMETIC, UNIFORM_LINKS, Operation, Pipe, expressions

_CONSTRAINTS = {"i": "r", "h": "r", "u": "r", "l": "l", "f": "f", "d": "d"}
_HOPPER = "defined(__CUDA_ARCH_FEAT_SM90_ALL)"
_WORDS = {"u8": 1, "s8": 1, "u16": 2, "s16": 2, "u32": 4, "v2.u32": 8, "v4.u32": 16}  # and their bytes


def _since(generation: int) -> str:
    return f"__CUDA_ARCH__ >= {generation}0" if generation else ""


def _registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{number}" for number in range(first, first + count)) + "}"


def _ptx(pipe: Pipe, types: str, *instructions: str, link: bool = False, since: int = 0) -> list[Operation]:
    """Give an operation for each instruction. One that names no operand takes them all, in order."""
    result, operands = types.split(":")
    inputs = ", ".join(
        f'"{_CONSTRAINTS[kind]}"({name})' for kind, name in zip(operands, "abcdef", strict=False)
    )
    in_order = _registers(0, 1 + len(operands)).strip("{}")
    texts = (f"{{ {each}; }}" if "%" in each else f"{each} {in_order};" for each in instructions)
    codes = (f'asm volatile("{text}" : "={_CONSTRAINTS[result]}"(r) : {inputs});' for text in texts)
    return [Operation(pipe, types, code, link, _since(since)) for code in codes]


def _comparisons(pipe: Pipe, kind: str, forms: str, relations: str) -> list[Operation]:
    """Each relation, joined to a second comparison, picks an operand."""
    bits = "b64" if kind in "ld" else "b32"
    texts = (
        f".reg .pred p; setp.lt.s32 p, %4, 0; setp.{relation}.{join}.{form} p, %1, %2, p; "
        f"selp.{bits} %0, %1, %3, p"
        for form in forms.split()
        for relation in relations.split()
        for join in ("and", "or")
    )
    return _ptx(pipe, f"{kind}:{kind * 3}i", *texts)


def _digesting(count: int, kind: str, statement: str) -> str:
    """Wrap a statement whose results are `OUT`. The first is handed on, and the rest are digested."""
    element = {"f": "float", "d": "double"}.get(kind, "u32")
    outputs = ", ".join(f'"={_CONSTRAINTS[kind]}"(out[{index}])' for index in range(count))
    digest = f'_Pragma("unroll") for (int i = 1; i < {count}; i++) m.take(out[i]);' if count > 1 else ""
    return f"{element} out[{count}]; {statement.replace('OUT', outputs)} r = out[0]; {digest}"


def _load(instruction: str, width: str, address: str) -> str:
    count = max(_WORDS[width] // 4, 1)
    text = f"{instruction}.{width} {_registers(0, count)}, [%{count}];"
    return _digesting(count, "i", f'asm volatile("{text}" : OUT : {address} : "memory");')


def _address(pipe: Pipe, pointer: str) -> str:
    return f'"r"(in_shared({pointer}))' if pipe == "shared" else f'"l"({pointer})'


def _gathers(pipe: Pipe, instruction: str, widths: str, since: int = 0) -> Iterator[Operation]:
    """Loads from the tile or the table, at a place that the last step chose."""
    start, size = ("m.tile", "MIXED_TILE_BYTES") if pipe == "shared" else ("m.table", "MIXED_TABLE_BYTES")
    for width in widths.split():
        address = _address(pipe, f"{start} + m.place(a, {_WORDS[width]}, {size})")
        yield Operation(pipe, "i:i", _load(instruction, width, address), needs=_since(since))


def _trips(pipe: Pipe, store: str, load: str, widths: str, since: int = 0) -> Iterator[Operation]:
    """Stores to the thread's own cell, each with a load that brings the value back."""
    for width in widths.split():
        count, cell = max(_WORDS[width] // 4, 1), "m.near" if pipe == "shared" else "m.far"
        there, back = (_address(pipe, f"{cell} + {at}") for at in ("at", "(at ^ m.zero)"))
        values = ", ".join(f'"r"({name})' for name in "abcd"[:count])
        code = (
            f"const u32 at = m.place(m.word(), {_WORDS[width]}, 16); "
            f'asm volatile("{store}.{width} [%0], {_registers(1, count)};" :: {there}, {values} : "memory"); '
        )
        link = width == "u32" and store == f"st.{pipe}"
        yield Operation(pipe, f"i:{'i' * count}", code + _load(load, width, back), link, _since(since))


def _update(pipe: Pipe, types: str, instruction: str, since: int = 0) -> Operation:
    """An atomic on the thread's own cell, so that its order is fixed even where the sum rounds."""
    cell, kinds = _address(pipe, "m.near" if pipe == "shared" else "m.far"), types.partition(":")[2]
    values = ", ".join(f'"{_CONSTRAINTS[kind]}"({name})' for kind, name in zip(kinds, "abcd", strict=False))
    text = f"{{ .reg .b32 old; {instruction}; }}"
    code = f'asm volatile("{text}" :: {cell}, {values} : "memory"); ' + _load(f"ld.{pipe}", "v4.u32", cell)
    return Operation(pipe, types, code, needs=_since(since))


def _copy(form: str, size_bytes: int, filled: str = "") -> Operation:
    """cp.async, from the table to the thread's own cell."""
    cell, source = '"r"(in_shared(m.near))', f'"l"(m.table + m.place(a, {size_bytes}, MIXED_TABLE_BYTES))'
    text = f"cp.async.{form} [%0], [%1], {size_bytes}{filled}; cp.async.wait_all;"
    code = f'asm volatile("{text}" :: {cell}, {source}, "r"(b & 12) : "memory"); '
    return Operation("global", "i:ii", code + _load("ld.shared", "v4.u32", cell), needs=_since(80))


def _matrix_moves(count: int, turned: str) -> Iterator[Operation]:
    """ldmatrix from rows of the tile, and stmatrix to the warp's own cells."""
    form = f"sync.aligned.m8n8.x{count}{turned}.shared.b16"
    row, cell = '"r"(in_shared(m.tile + m.place(a, 16, MIXED_TILE_BYTES)))', '"r"(in_shared(m.near))'
    load = f'asm volatile("ldmatrix.{form} {_registers(0, count)}, [%{count}];" : OUT : {row} : "memory");'
    yield Operation("shared", "h:i", _digesting(count, "h", load), needs=_since(75))
    values = ", ".join(f'"r"({name})' for name in "abcd"[:count])
    store = f'asm volatile("stmatrix.{form} [%0], {_registers(1, count)};" :: {cell}, {values} : "memory");'
    code = f"__syncwarp(); {store} __syncwarp(); {_load('ld.shared', 'v4.u32', cell)} __syncwarp();"
    yield Operation("shared", f"h:{'h' * count}", code, needs=_since(90))


def _mma(form: str, kind: str, a: int, b: int, c: int, since: int, link: bool = False) -> Operation:
    """mma.sync, in which a lane has `a` registers of A, `b` of B and `c` of the sums."""
    factor = {"d": "d", "i": "i"}.get(kind, "h")
    factors = (f'"{_CONSTRAINTS[factor]}"({name})' for name in "abcdef"[: a + b])
    inputs = ", ".join([*factors, f'"{_CONSTRAINTS[kind]}"({"abcdefg"[a + b]})'])
    addends = "{" + ", ".join([f"%{c + a + b}"] * c) + "}"
    text = (
        f"mma.sync.aligned.{form} {_registers(0, c)}, {_registers(c, a)}, {_registers(c + a, b)}, {addends};"
    )
    code = _digesting(c, kind, f'asm volatile("{text}" : OUT : {inputs});')
    return Operation("tensor", f"{kind}:{factor * (a + b)}{kind}", code, link, _since(since))


def _wgmma(columns: int, form: str, flags: str) -> Operation:
    """The sum of two products of the tile. It only gives: `matrix` tests the form that reads registers.

    In generated code, ptxas 13 at times fills such registers after the fence, and then warps differ.
    """
    count, kind = columns // 2, "i" if ".s32" in form else "f"
    product = f"wgmma.mma_async.sync.aligned.m64n{columns}{form} {_registers(0, count)}, %{count}, %{count}"
    flags += ", 0, 0" if "k16" in form else ""  # neither is transposed
    text = (
        f"wgmma.fence.sync.aligned; {product}, 0{flags}; {product}, 1{flags}; "
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    )
    code = _digesting(count, kind, f'asm volatile("{text}" : OUT : "l"(tile_descriptor(m.tile)) : "memory");')
    return Operation("tensor", f"{kind}:h", f"m.take(a); {code}", needs=_HOPPER)


_RELATIONS = "eq ne lt le gt ge"
_LOW_HALF = ".reg .b16 low, high; mov.b32 {low, high}, %1; "

_INTEGERS = (
    *_comparisons("logic", "i", "s32 u32", _RELATIONS),
    *_comparisons("logic", "l", "s64 u64", _RELATIONS),
    *_ptx("logic", "i:iii", "prmt.b32", "shf.l.wrap.b32", "shf.r.wrap.b32", "sad.u32"),
    *_ptx("logic", "i:i", "abs.s32", "brev.b32", "bfind.u32", "bfind.shiftamt.u32", "bfe.s32 %0, %1, 0, 11"),
    *_ptx("logic", "i:ii", "bmsk.wrap.b32", "szext.wrap.u32", "szext.wrap.s32", since=90),
    *_ptx("logic", "i:ii", "min.s32.relu", "max.s16x2", since=90),
    *_ptx("logic", "i:iii", ".reg .b32 t; add.s32 t, %1, %2; max.s32.relu %0, t, %3", since=90),
    *expressions("logic", "i:ii", "((int)a >> 7) + b", "(a >> 7) + b"),
    *_ptx("multiply", "i:iii", "mad.hi.s32", "mad.hi.u32", "mad24.lo.s32"),
    *_ptx("multiply", "i:iii", "dp4a.s32.s32", "dp2a.lo.u32.u32", since=61),
    *expressions("special", "i:ii", "(unsigned short)a / (unsigned short)(b >> 24 | 1)"),
)

_FLOATS = (
    *_comparisons("logic", "f", "f32", f"{_RELATIONS} neu leu gtu geu nan"),
    *_comparisons("logic", "f", "ftz.f32", "neu gtu"),
    *_comparisons("fp64", "d", "f64", "eq neu ge lt"),
    *_ptx("logic", "f:ff", "set.gt.f32.f32", "min.f32", "max.ftz.f32"),
    *_ptx("logic", "f:ff", "max.NaN.f32", since=80),
    *_ptx("fp32", "f:ff", "add.ftz.f32", "add.ftz.sat.f32", "add.rz.f32", "mul.ftz.f32", "mul.rp.f32"),
    *_ptx("fp32", "f:fff", "fma.rn.f32", link=True),
    *_ptx("fp32", "f:fff", *(f"fma.{form}.f32" for form in ("rn.ftz", "rm", "rm.ftz", "rn.sat", "rz"))),
    *_ptx("fp64", "d:ddd", "fma.rn.f64", link=True),
    *_ptx("fp64", "d:ddd", "fma.rm.f64"),
    *_ptx("half", "h:hh", "mul.f16x2", link=True, since=53),
    *_ptx("half", "h:hhh", "fma.rn.f16x2", link=True, since=53),
    *_ptx("half", "h:hh", "add.f16x2", "add.sat.f16x2", since=53),
    *_ptx("half", "h:hh", "max.NaN.f16x2", "min.f16x2", "max.bf16x2", since=80),
    *_ptx("half", "h:hhh", "fma.rn.bf16x2", "fma.rn.relu.f16x2", since=80),
    *_ptx("half", "h:hh", "add.bf16x2", "mul.bf16x2", since=90),
    *_ptx("half", "f:h", _LOW_HALF + "cvt.f32.f16 %0, low"),
    *_ptx("half", "h:ff", "cvt.rn.f16x2.f32", "cvt.rn.bf16x2.f32", "cvt.rn.relu.bf16x2.f32", since=80),
    *_ptx("special", "f:f", "rcp.approx.ftz.f32", link=True),
    *_ptx(
        "special",
        "f:f",
        *(f"{name}.approx.ftz.f32" for name in ("ex2", "lg2", "rsqrt", "sqrt", "sin", "cos")),
    ),
    *_ptx("special", "f:f", "tanh.approx.f32", since=75),
    *_ptx("special", "h:h", "ex2.approx.f16x2", since=75),
    *_ptx("special", "f:f", "cvt.rni.f32.f32"),
    *_ptx("special", "i:f", "cvt.rni.s32.f32", "cvt.rzi.u32.f32"),
    *_ptx("special", "l:f", "cvt.rzi.u64.f32"),
    *_ptx("special", "i:d", "cvt.rni.s32.f64"),
    *_ptx("special", "f:d", "cvt.rn.f32.f64"),
    *_ptx("special", "f:l", "cvt.rn.f32.s64", "cvt.rp.f32.u64"),
    *_ptx("special", "f:i", _LOW_HALF + "cvt.rp.f32.u16 %0, low"),
)

_MOVES = (
    *expressions("shuffle", "i:iu", "__shfl_xor_sync(~0u, a, b % 32)", link=True),
    *expressions("shuffle", "i:iu", "__shfl_sync(~0u, a, threadIdx.x + b)", link=True),
    *expressions("shuffle", "i:i", "__shfl_up_sync(~0u, a, 1)", "__shfl_down_sync(~0u, a, 4)"),
    *expressions("shuffle", "i:ii", "__ballot_sync(~0u, a < b)", "__any_sync(~0u, b < 1 << 26) ? a : b"),
    *expressions("shuffle", "i:i", "__reduce_or_sync(~0u, a)", "__reduce_max_sync(~0u, a)", needs=_since(80)),
    *_gathers("shared", "ld.shared", "u8 u16 s16 u32 v2.u32 v4.u32"),
    *_trips("shared", "st.shared", "ld.shared", "u8 u16 u32 v2.u32 v4.u32"),
    *(move for count in (1, 2, 4) for turned in ("", ".trans") for move in _matrix_moves(count, turned)),
    *(_update("shared", "i:i", f"red.shared.{form} [%0], %1") for form in ("add.u32", "max.s32", "min.u32")),
    _update("shared", "i:f", "red.shared.add.f32 [%0], %1"),
    *_gathers("global", "ld.global", "u8 s8 u16 s16 u32 v2.u32 v4.u32"),
    *_gathers("global", "ld.global.nc", "u8 u16 s16 u32 v2.u32 v4.u32"),
    *_gathers("global", "ld.global.L1::evict_first", "v2.u32 v4.u32", 70),
    *_gathers("global", "ld.global.nc.L1::evict_first", "v2.u32", 70),
    *_gathers("global", "ld.global.L1::evict_last", "u32 v2.u32 v4.u32", 70),
    *_gathers("global", "ld.global.L2::128B", "v4.u32", 75),
    *_gathers("global", "ld.relaxed.gpu.global", "u16 u32 v4.u32", 70),
    *_gathers("global", "ld.relaxed.cta.global", "u32", 70),
    *_trips("global", "st.global", "ld.global", "u8 u16 u32 v2.u32 v4.u32"),
    *_trips("global", "st.global.L1::evict_first", "ld.global", "v2.u32", 70),
    *_trips("global", "st.volatile.global", "ld.volatile.global", "u32"),
    *_trips("global", "st", "ld", "u32 v2.u32 v4.u32"),
    _update("global", "i:i", "red.global.add.u32 [%0], %1"),
    _update("global", "i:l", "red.global.add.u64 [%0], %1"),
    _update("global", "i:f", "red.global.add.f32 [%0], %1"),
    _update("global", "i:d", "red.global.add.f64 [%0], %1", 60),
    _update("global", "i:h", "red.global.add.noftz.f16x2 [%0], %1", 60),
    _update("global", "i:ffff", "red.global.add.v4.f32 [%0], {%1, %2, %3, %4}", 90),
    _copy("cg.shared.global.L2::128B", 16),
    _copy("ca.shared.global.L2::128B", 4),
    _copy("ca.shared.global.L2::128B", 16),
    _copy("ca.shared.global.L2::128B", 16, ", %2"),
    *(
        load
        for name in ("u8", "signed char", "unsigned short", "u32")
        for load in (
            Operation("global", "i:ii", f"r = a + ((const {name}*)mixed_constants)[b % 4];"),
            Operation("uniform", "u:u", f"r = a + ((const {name}*)mixed_constants)[1];"),
        )
    ),
)

_PRODUCTS = (
    _mma("m16n8k8.row.col.f32.f16.f16.f32", "f", 2, 1, 4, 75, link=True),
    _mma("m16n8k16.row.col.f32.bf16.bf16.f32", "f", 4, 2, 4, 80, link=True),
    _mma("m16n8k16.row.col.f32.f16.f16.f32", "f", 4, 2, 4, 80),
    _mma("m16n8k16.row.col.f16.f16.f16.f16", "h", 4, 2, 2, 80),
    _mma("m16n8k8.row.col.f32.bf16.bf16.f32", "f", 2, 1, 4, 80),
    _mma("m16n8k8.row.col.f32.tf32.tf32.f32", "f", 4, 2, 4, 80),
    _mma("m16n8k4.row.col.f32.tf32.tf32.f32", "f", 2, 1, 4, 80),
    _mma("m8n8k16.row.col.s32.s8.u8.s32", "i", 1, 1, 2, 75),
    _mma("m16n8k32.row.col.s32.s8.s8.s32", "i", 4, 2, 4, 80),
    _mma("m8n8k4.row.col.f64.f64.f64.f64", "d", 1, 1, 2, 80),
    _mma("m16n8k8.row.col.f64.f64.f64.f64", "d", 4, 2, 4, 90),
    *(_wgmma(columns, "k16.f32.f16.f16", ", 1, 1") for columns in (16, 64, 96, 128)),
    *(_wgmma(columns, "k16.f32.bf16.bf16", ", 1, 1") for columns in (32, 64, 128)),
    _wgmma(128, "k8.f32.tf32.tf32", ", 1, 1"),
    _wgmma(128, "k32.f32.e4m3.e4m3", ", 1, 1"),
    _wgmma(64, "k32.s32.s8.s8", ""),
)

OPERATIONS = (*ARITHMETIC, *UNIFORM_LINKS, *_INTEGERS, *_FLOATS, *_MOVES, *_PRODUCTS)
