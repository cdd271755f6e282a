"""Writes a program from a seed. Units vote, so any program that is deterministic is a test."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from hip_exporter.kernels.mixed import amd, nvidia
from hip_exporter.kernels.mixed.operations import PLAIN, UNIFORM, Operation

_Item = TypeVar("_Item")

_VARIABLES = 3  # of each type; they hold the latest results
# Of the operands that the last step does not feed. The rest are earlier results.
_FRESH_SHARE, _SPECIAL_SHARE = 0.55, 0.1
_LONGEST_CHAIN = 4  # after which a NaN or a zero has spoiled too many lanes


class _Type(NamedTuple):
    name: str
    fresh: str
    table: str = ""  # of special values, in values.hip


_TYPES = {
    "i": _Type("u32", "m.word()", "Int32Values"),
    "l": _Type("u64", "m.wide()", "Int64Values"),
    "f": _Type("float", "m.fp32()", "Fp32Values"),
    "d": _Type("double", "m.fp64()", "Fp64Values"),
    "h": _Type("Halves", "m.halves()", "Fp16Values"),
    "u": _Type("Uniform", "m.uniform()"),
}


def program_source(program: int) -> str:
    """Give the text that follows mixed.hip: a program for each vendor, and one for any other target."""
    writer = partial(_Writer, program)
    return (
        f'#line 1 "program {program}"\n'
        f"#if defined(TARGET_NVIDIA)\n{writer().function('mixed_round', nvidia.OPERATIONS)}"
        f"#elif defined(MIXED_AMD)\n{writer().function('mixed_round', amd.OPERATIONS)}"
        f"#else\n{writer().function('mixed_round', PLAIN)}"
        f"#endif\n{writer().function('mixed_uniform_round', UNIFORM, fenced=False)}"
        f"KERNEL mixed_program_{program}() {{}}\n"  # so that the check can tell which one is loaded
    )


class _Writer:
    """Lays out chains of steps, in which each result is the next step's first operand.

    Every operation of the table comes at least once, and every pipe feeds every pipe. The seed decides the
    order and the wiring. A step that a target lacks is left out there, and an older result stands in.
    """

    def __init__(self, program: int) -> None:
        # Of its methods, only random() gives the same series in every Python, and a replay depends on that.
        self._chance = random.Random(program).random

    def function(self, name: str, operations: Sequence[Operation], fenced: bool = True) -> str:
        lines = [f"INLINE void {name}(Mixer& m) {{\n"]
        for kind, each in _TYPES.items():
            lines += (f"{each.name} {kind}{index} = {each.fresh};\n" for index in range(_VARIABLES))
        chains = self._shuffled([*self._pairs(operations), *self._chains(operations)])
        for number, chain in enumerate(chains, 1):
            lines += self._steps(chain)
            if fenced:
                # It is never taken. The compiler moves little past it, and so does not run out of registers.
                lines.append(f"if (m.zero == {number}) return;\n")
        return "".join(lines) + "}\n"

    def _pick(self, items: Sequence[_Item]) -> _Item:
        return items[int(self._chance() * len(items))]

    def _shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return sorted(items, key=lambda _: self._chance())

    def _pairs(self, operations: Sequence[Operation]) -> Iterator[list[Operation]]:
        """Give chains of links, in which each ordered pair of pipes comes once."""
        links = [each for each in operations if each.link]
        by_pipe = {link.pipe: [each for each in links if each.pipe == link.pipe] for link in links}
        unfed = {pipe: self._shuffled(list(by_pipe)) for pipe in by_pipe}
        for start in self._shuffled(list(by_pipe)):
            while unfed[start]:
                pipes = [start]
                while unfed[pipes[-1]] and len(pipes) < _LONGEST_CHAIN:
                    pipes.append(unfed[pipes[-1]].pop())
                yield [self._pick(by_pipe[pipe]) for pipe in pipes]

    def _chains(self, operations: Sequence[Operation]) -> Iterator[list[Operation]]:
        """Deal all the operations into chains. Where it can, a step takes the type that the last one gave."""
        left = self._shuffled(operations)
        while left:
            chain = [left.pop()]
            while left and len(chain) < _LONGEST_CHAIN:
                fitting = (index for index, each in enumerate(left) if each.types[2] == chain[-1].types[0])
                chain.append(left.pop(next(fitting, 0)))
            yield chain

    def _steps(self, chain: Sequence[Operation]) -> Iterator[str]:
        result = ""
        for last, operation in zip((None, *chain), chain, strict=False):
            kind, kinds = operation.types.split(":")
            first = _fed(result, last, operation) if last else _TYPES[kinds[0]].fresh
            operands = [first, *(self._operand(each, kinds[0]) for each in kinds[1:])]
            result = self._variable(kind)
            declarations = "".join(
                f"const {_TYPES[each].name} {name} = {value}; "
                for each, name, value in zip(kinds, "abcdefg", operands, strict=False)
            )
            step = f"  {{ {declarations}{_TYPES[kind].name} r; {operation.code} {result} = m.take(r); }}\n"
            yield f"#if {operation.needs}\n{step}#endif\n" if operation.needs else step

    def _operand(self, kind: str, first_kind: str) -> str:
        chance, (_, fresh, table) = self._chance(), _TYPES[kind]
        if table and chance < _SPECIAL_SHARE:
            return f"m.special<{table}>({'a' if kind == first_kind else fresh})"
        return fresh if chance < _SPECIAL_SHARE + _FRESH_SHARE else self._variable(kind)

    def _variable(self, kind: str) -> str:
        return f"{kind}{self._pick(range(_VARIABLES))}"


def _fed(result: str, giver: Operation, taker: Operation) -> str:
    kind = taker.types[2]
    value = f"feed<Pipe::{giver.pipe}, Pipe::{taker.pipe}, {_TYPES[kind].name}>({result})"
    return f"broadcast({value})" if kind == "u" and giver.types[0] != "u" else value
