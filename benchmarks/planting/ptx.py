"""Rewrites PTX so that one kind of instruction gives wrong results on one lane of one SM.

The trigger and the place are words of constant memory, which `aim` fills in, so one build serves them all.
"""

import re
import struct
from collections import defaultdict
from typing import NamedTuple

_UNAIMED = tuple(range(0x5EED_0A00, 0x5EED_0A09))
_STATEMENT = re.compile(
    r"(?P<lead>(?:[\s{}]|[\w$]+:(?!:))*)(?:@!?(?P<guard>\S+)\s+)?(?P<opcode>[a-z][\w.:]*)?\s*(?P<operands>.*)",
    re.DOTALL,
)
_NAME = re.compile(r"(?<![\w.])[%a-zA-Z_$][\w$]*")
_DECLARATION = re.compile(r"\.reg\s+\.(?:pred|[a-z]+(\d+)(x2)?)\s+([^;]+)")
_STORES = ("st.", "stmatrix", "red.")
# Every operand of these says where or how much, and none is data.
_STEERING = ("bar", "cp.", "mbarrier", "prefetch", "fence", "nanosleep")
_GIVES_NOTHING = (*_STORES, *_STEERING, "bra", "ret", "wgmma.fence", "wgmma.commit", "wgmma.wait")
_UNSAFE_TO_SKIP = (*_STORES, *_STEERING, "ld.", "atom", "ret", "shfl", "vote", "mma", "wgmma")
_NO_OPERAND = "ld.const.u32 %top, [defect+32];"
_THREADS_A_LAP = 128  # an SM has four sets of 32 lanes, and a block's warps take them in turn


class Trigger(NamedTuple):
    """It holds when `(watched & mask) * scale + a * a_scale + b * b_scale + offset < limit`, in 32 bits.

    `watched` is the result or the first operand, and `a` and `b` are the first two operands.
    """

    mask: int
    scale: int
    a_scale: int
    b_scale: int
    offset: int
    limit: int
    absent: int = 0  # stands for an operand that an instruction lacks, or has as a constant


class _Statement(NamedTuple):
    text: str
    labels: list[str]
    guard: str | None
    opcode: str
    operands: str
    results: list[str]
    sources: list[str]


def kernels_of(ptx):
    """Give the text that comes before the kernels, and each kernel's by its name."""
    ptx = re.sub(r"//.*", "", ptx)
    pattern = re.compile(r"^\.visible \.entry (\w+)\(.*?(?=^\.visible \.entry |\Z)", re.MULTILINE | re.DOTALL)
    return pattern.sub("", ptx), {match[1]: match[0] for match in pattern.finditer(ptx)}


def module_of(preamble, kernels):
    words = ", ".join(map(str, _UNAIMED))
    return f"{preamble}\n.visible .const .align 4 .u32 defect[9] = {{{words}}};\n" + "".join(kernels)


def aim(cubin, trigger, sm, thread):
    unaimed = struct.pack("<9I", *_UNAIMED)
    assert cubin.count(unaimed) == 1, "the assembler has not kept the defect's constants as they were"
    *terms, absent = trigger
    return cubin.replace(unaimed, struct.pack("<9I", *terms, sm, thread % _THREADS_A_LAP, absent))


class Kernel:
    """One kernel's PTX. Values that decide an address or the course of a loop are never spoiled."""

    def __init__(self, text):
        self._head, _, body = text.partition("{")
        self._bits = {}
        for bits, paired, names in _DECLARATION.findall(body):
            width = int(bits or 1) * (2 if paired else 1)
            self._bits.update((name.split("<")[0].strip(), width) for name in names.split(","))
        self._statements = [self._parse(each) for each in body.split(";")]
        self._steering = self._find_steering()

    def planted(self, opcodes, watch_operand):
        """Give the text with a defect in each instruction that `opcodes` matches, or None if none does."""
        texts, unfinished, is_planted = [], [], False
        for each in self._statements:
            text = each.text
            if each.opcode.startswith("wgmma.wait_group"):
                # Only now are the products in their registers.
                text += "".join(
                    f";\n{{{_BEGIN}{self._strike(name, name)}}} mov.b32 %spare, 0" for name in unfinished
                )
                is_planted |= bool(unfinished)
                unfinished = []
            elif re.fullmatch(opcodes, each.opcode) and self._may_spoil(each):
                if not each.opcode.startswith("wgmma"):
                    text, is_planted = self._spoil(each, watch_operand), True
                elif each.results[0] not in unfinished:
                    unfinished.append(each.results[0])
            texts.append(text)
        return self._head + "{" + _PROLOGUE + ";".join(texts) if is_planted else None

    def _width(self, name):
        return self._bits.get(name) or self._bits.get(name.rstrip("0123456789"))

    def _registers(self, text):
        return [name for name in _NAME.findall(text) if self._width(name)]

    def _parse(self, text):
        lead, guard, opcode, operands = _STATEMENT.fullmatch(text).groups()
        labels, opcode = re.findall(r"([\w$]+):", lead), opcode or ""
        first = "" if opcode.startswith(_GIVES_NOTHING) else re.match(r"\{[^}]*\}|[^,]*", operands)[0]
        results, sources = (
            self._registers(part) if opcode else [] for part in (first, operands[len(first) :])
        )
        return _Statement(text, labels, guard, opcode, operands, results, sources)

    def _find_steering(self):
        places = {label: at for at, each in enumerate(self._statements) for label in each.labels}
        jumps = {
            at: places[each.operands.strip()]
            for at, each in enumerate(self._statements)
            if each.opcode.startswith("bra")
        }
        found, constants, made_from = set(), set(), defaultdict(set)
        for at, each in enumerate(self._statements):
            found.update(self._registers(" ".join(re.findall(r"\[.*?\]", each.operands))))
            if each.opcode.startswith(_STEERING):
                found.update(each.sources)
            elif each.opcode.startswith("wgmma"):
                found.update(name for name in each.sources if self._width(name) == 64)
            if at in jumps and each.guard and not self._skips_only_arithmetic(at, jumps):
                found.add(each.guard)
            # The compiler starts one variable from another's first value, which does not tie them together.
            if each.labels:
                constants.clear()
            sources = set(each.sources) - constants
            for result in each.results:
                made_from[result] |= sources
            constants -= set(each.results)
            if each.opcode.startswith("mov") and not sources and not each.guard:
                constants |= set(each.results)
        waiting = list(found)
        while waiting:
            new = made_from[waiting.pop()] - found
            found |= new
            waiting += new
        return found

    def _skips_only_arithmetic(self, at, jumps):
        skipped = range(at, jumps[at])
        return bool(skipped) and not any(
            self._statements[place].opcode.startswith(_UNSAFE_TO_SKIP) or jumps.get(place, place) < place
            for place in skipped
        )

    def _data(self, statement):
        return self._registers(re.sub(r"\[.*?\]", "", statement.operands))[len(statement.results) :]

    def _may_spoil(self, statement):
        if statement.guard:
            return False
        if statement.opcode.startswith(_STORES):
            return bool(self._data(statement))
        return bool(statement.results) and statement.results[0] not in self._steering

    def _spoil(self, statement, watch_operand):
        lead = _STATEMENT.fullmatch(statement.text)["lead"]
        data = [name for name in self._data(statement) if self._width(name) > 1]
        mixing = "".join(
            f"{top} ld.const.u32 %word, [defect+{place}]; mad.lo.u32 %mix, %top, %word, %mix;"
            for top, place in zip([*map(self._top, data), _NO_OPERAND, _NO_OPERAND], (8, 12), strict=False)
        )
        if statement.opcode.startswith(_STORES):
            # The register keeps its value, and a copy is stored.
            width = self._width(data[0])
            operands = re.sub(rf"{re.escape(data[0])}\b(?![^\[]*\])", "%copy", statement.operands, count=1)
            copying = f".reg .b{width} %copy; mov.b{width} %copy, {data[0]};"
            body = f"{copying} {self._strike(data[0], '%copy', width)} {statement.opcode} {operands};"
        elif watch_operand and data:
            body = f"{self._test(data[0])} {statement.text[len(lead) :]}; {self._flip(statement.results[0])}"
        else:
            body = (
                f"{statement.text[len(lead) :]}; {self._strike(statement.results[0], statement.results[0])}"
            )
        return f"{lead}{{{_BEGIN} {mixing} {body}}} mov.b32 %spare, 0"

    def _top(self, name):
        """Put the bits that hold a register's magnitude in %top."""
        return {
            1: f"selp.b32 %top, 1, 0, {name};",
            16: f"mov.b32 %top, {{{name}, {name}}};",
            32: f"mov.b32 %top, {name};",
            64: f"mov.b64 {{%word, %top}}, {name};",
        }[self._width(name)]

    def _test(self, name):
        return f"""{self._top(name)}
            ld.const.u32 %word, [defect]; and.b32 %top, %top, %word;
            ld.const.u32 %word, [defect+4]; mad.lo.u32 %mix, %top, %word, %mix;
            setp.lt.u32 %struck, %mix, %limit;"""

    def _flip(self, name, width=None):
        width = width or self._width(name)
        if width == 1:
            return f"xor.pred {name}, {name}, %struck;"
        return f"@%struck xor.b{width} {name}, {name}, 1;"

    def _strike(self, watched, spoiled, width=None):
        return self._test(watched) + self._flip(spoiled, width)


# Away from the defect's SM and lane the limit is 0, so the trigger never holds.
_PROLOGUE = f"""
.reg .b32 %limit, %spare;
{{
  .reg .b32 %have, %want;
  .reg .pred %here;
  mov.u32 %have, %smid; ld.const.u32 %want, [defect+24]; setp.eq.u32 %here, %have, %want;
  mov.u32 %have, %tid.x; and.b32 %have, %have, {_THREADS_A_LAP - 1};
  ld.const.u32 %want, [defect+28]; setp.eq.and.u32 %here, %have, %want, %here;
  ld.const.u32 %want, [defect+20]; selp.b32 %limit, %want, 0, %here;
}}
"""
_BEGIN = ".reg .b32 %mix, %top, %word; .reg .pred %struck; ld.const.u32 %mix, [defect+16];"
