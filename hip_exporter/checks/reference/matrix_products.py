"""Matrix products that the host can predict without knowing which lane holds which element.

All lanes hold the same small integers, so every element of the result is one exact number.
"""

import operator
import struct
from collections.abc import Sequence

from hip_exporter.checks.harness.trial import MASK32, Trial
from hip_exporter.checks.reference.matrix_formats import Instruction

ROUNDS = 16
_OPERAND_BYTES = 64
_ADDEND_BYTES = 8


def exact_products(trial: Trial, instructions: Sequence[Instruction]) -> tuple[bytes, int]:
    """Give a kernel's inputs for these instructions, and the digest of their results."""
    inputs: list[bytes] = []
    digest = 0
    for number, instruction in enumerate(instructions):
        data_type, each = instruction.format, 2 * instruction.elements + 1
        words = trial.random_words(f"{data_type.name} {number}", ROUNDS * each)
        for first in range(0, len(words), each):
            a, b, c = _operands(instruction, words[first : first + each])
            inputs += _repeated(instruction, a), _repeated(instruction, b)
            inputs.append(struct.pack(data_type.sum_code, c).ljust(_ADDEND_BYTES, b"\0"))
            # Lanes that hold the same operands each add the same products.
            total = c + instruction.depth // instruction.elements * sum(map(operator.mul, a, b))
            results = struct.pack(data_type.sum_code, total) * (instruction.sums * instruction.batch)
            for word in memoryview(results).cast("I"):
                # This is the kernels' `absorb`.
                digest = (((digest << 13) | (digest >> 19)) * 0x9E3779B1 + word) & MASK32
    return b"".join(inputs), digest


def _integer(word: int, bits: int, signed: bool) -> int:
    magnitude = word % ((1 << bits) - 1) + 1
    return -magnitude if signed and word >> 63 else magnitude


def _operands(instruction: Instruction, words: list[int]) -> tuple[list[int], list[int], int]:
    """Make a row of A, a column of B, and C. A and B take turns to hold the wide factor."""
    count, signed = instruction.elements, instruction.signed
    widths = instruction.format.wide_bits, instruction.format.narrow_bits
    a = [_integer(words[i], widths[i % 2], signed) for i in range(count)]
    b = [_integer(words[count + i], widths[1 - i % 2], signed) for i in range(count)]
    # C outweighs the products, so that no result is a zero, whose sign differs between vendors.
    limit = instruction.depth << sum(widths)
    c = limit + words[-1] % limit
    return a, b, -c if signed and words[-1] >> 63 else c


def _repeated(instruction: Instruction, elements: list[int]) -> bytes:
    encoded = b"".join(map(instruction.format.encode, elements))
    if bits := instruction.format.packed_bits:
        packed = sum(code << (bits * place) for place, code in enumerate(encoded))
        encoded = packed.to_bytes(bits * len(encoded) // 8, "little")
    return (encoded * _OPERAND_BYTES)[:_OPERAND_BYTES]
