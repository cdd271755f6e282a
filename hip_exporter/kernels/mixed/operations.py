"""What an operation of a generated program is, and those that plain C++ can say."""

from typing import Literal, NamedTuple

# The kinds of hardware that hand results to each other. mixed.hip has the same names.
Pipe = Literal[
    "logic", "multiply", "fp32", "half", "fp64", "special", "tensor", "shuffle", "shared", "global", "uniform"
]


class Operation(NamedTuple):
    """One step that a program may take.

    It must give the same bits on every unit for any operands, so it may do nothing that C++ leaves undefined.
    """

    pipe: Pipe
    # The result's type, a colon, and the operands' types: i and l are words of 32 and 64 bits, f and d are
    # floats, h is two halves, and u is a word that a wave's lanes share. The first operand is fed.
    types: str
    # Statements that set `r` from the operands a, b, c and so on. `m` is the Mixer of mixed.hip.
    code: str
    # A link joins two pipes. It is cheap, most cards have it, and its result depends on its first operand.
    link: bool = False
    needs: str = ""  # a condition for the preprocessor


def expressions(pipe: Pipe, types: str, *values: str, link: bool = False, needs: str = "") -> list[Operation]:
    """Give an operation for each of these C++ expressions."""
    return [Operation(pipe, types, f"r = {value};", link, needs) for value in values]


ARITHMETIC = (
    *expressions("logic", "i:iii", "a ^ (b & c)", "a + b + c", "(a << 7 | a >> 25) ^ b", link=True),
    *expressions("logic", "i:ii", "a << b % 32", "a >> b % 32", "(int)a >> b % 32", "a < b ? a : b"),
    *expressions("logic", "i:ii", "(int)a > (int)b ? a : b", "__popc(a) + b", "(a << 3) + b"),
    *expressions("logic", "l:ll", "a + b", "a - b", "a << b % 64", "a >> b % 64", "(i64)a >> b % 64"),
    *expressions("logic", "l:il", "b + (u64)(int)a * 4", "b + (u64)a * 8", "b + (u64)(int)a"),
    *expressions("logic", "l:iil", "c + (u64)(int)(a ^ b)", "(u64)(int)(a - b) + c"),
    *expressions("multiply", "i:iii", "a * (b | 1) + c", link=True),
    *expressions("multiply", "l:iil", "(u64)a * b + c", link=True),
    *expressions("multiply", "l:iil", "(u64)((i64)(int)a * (int)b) + c"),
    *expressions("multiply", "i:ii", "__umulhi(a, b)", "(i64)(int)a * (int)b >> 32"),
    *expressions("multiply", "l:ll", "a * b"),
    *expressions("fp32", "f:ff", "a * b", link=True),
    *expressions("fp32", "f:ff", "a + b", "a - b", "a < b ? a : b"),
    *expressions("fp64", "d:dd", "a * b", link=True),
    *expressions("fp64", "d:dd", "a + b", "a >= b ? a : b"),
    *expressions("special", "i:ii", "a / (b >> 12 | 1)", "(int)a % (int)(b >> 9 | 1)"),
    *expressions("special", "f:ff", "a / b"),
    *expressions("special", "f:i", "(float)a", "(float)(int)a"),
    *expressions("special", "d:f", "(double)a", link=True),
    *expressions("special", "d:i", "(double)(int)a"),
    Operation(
        "shared",
        "i:ii",
        "m.cells[threadIdx.x].words[0] = a; __syncthreads(); "
        "r = m.cells[(threadIdx.x + b) % THREADS].words[0]; __syncthreads(); m.take(a);",
    ),
)


def _memory(pipe: Pipe, cell: str, constants: str, size: str) -> list[Operation]:
    """Stores and loads of each width."""
    widths = (("u8", "i"), ("unsigned short", "i"), ("u32", "i"), ("u64", "l"))
    return [
        operation
        for name, kind in widths
        for operation in (
            Operation(
                pipe,
                f"{kind}:{kind}i",
                f"const u32 at = m.place(b, sizeof({name}), 16); store({cell} + at, ({name})a); "
                f"r = load<{name}>({cell} + (at ^ m.zero));",
                link=name == "u32",
            ),
            Operation(
                pipe, f"{kind}:i", f"r = load<{name}>({constants} + m.place(a, sizeof({name}), {size}));"
            ),
        )
    ]


# For AMD and the cpu device. NVIDIA's table names each instruction itself.
PLAIN = (
    *ARITHMETIC,
    *expressions("fp32", "f:fff", "__builtin_fmaf(a, b, c)"),
    *expressions("fp64", "d:ddd", "__builtin_fma(a, b, c)"),
    *expressions("special", "i:f", "a > -2e9f && a < 2e9f ? (int)a : 0"),
    *_memory("shared", "m.near", "m.tile", "MIXED_TILE_BYTES"),
    *_memory("global", "m.far", "m.table", "MIXED_TABLE_BYTES"),
    *expressions("shared", "i:ii", "atomicAdd((u32*)m.near + b % 4, a)"),
)

UNIFORM_LINKS = expressions("uniform", "u:uuu", "a ^ (b & c)", "a + b + c", "a * (b | 1) + c", link=True)

UNIFORM = (
    *UNIFORM_LINKS,
    *expressions("uniform", "u:uuuu", "(a < b) != (c < d) ? a : ~c"),
    *expressions("uniform", "u:uu", "a << b % 32", "a >> b % 32", "(int)a >> b % 32", "(a << 3) + b"),
    *expressions("uniform", "u:uu", "(a >> 27) + b", "((int)a >> 9) ^ b", "__umulhi(a, b)", "__popc(a) + b"),
    *expressions("uniform", "u:uu", "(i64)(int)a * (int)b >> 32"),
    *expressions(
        "uniform", "u:uuu", *(f"((u64)a << 32 | b) {shift}" for shift in (">> c % 64", "<< c % 64 >> 32"))
    ),
    *expressions("uniform", "u:uuu", "(((u64)b << 32 | c) + (u64)(int)a * 4) >> 32"),
    *expressions("uniform", "u:uuuu", "((u64)a << 32 | b) * ((u64)c << 32 | d) >> 32"),
    *expressions(
        "uniform",
        "u:uuuu",
        *(
            f"({left} {relation} {right}){other} ? a : ~c"
            for left, right in (
                ("a", "b"),
                ("(int)a", "(int)b"),
                ("((u64)a << 32 | c)", "((u64)b << 32 | d)"),
            )
            for relation in ("==", "!=", "<", ">", ">=")
            for other in ("", " | (c < d)", " & (c < d)")
        ),
    ),
)
