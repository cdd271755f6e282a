"""Names a compute unit from the raw id that a kernel read.

The low half of an AMD id is HW_ID (HW_ID1 on RDNA). The high half is XCC_ID on CDNA 3 and 4, and the reply to
MSG_RTN_GET_SE_HW_ID on RDNA 4 and gfx1250. Each ISA guide gives the fields. Those of gfx1250 are from
ROCr's trap handler.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hip_exporter.model.device import Properties


class Field(NamedTuple):
    name: str
    first_bit: int
    bits: int


class Layout(NamedTuple):
    fields: tuple[Field, ...]
    untried: bool = False  # a vote that rests on these names blames nobody by itself

    @property
    def mask(self) -> int:
        """Give the bits that tell units apart. The rest change from wave to wave."""
        return sum(((1 << field.bits) - 1) << field.first_bit for field in self.fields)

    def name(self, raw_id: int) -> str:
        return "/".join(f"{name}{(raw_id >> first) % (1 << bits)}" for name, first, bits in self.fields)


_CU = Field("cu", 8, 4)
_SH = Field("sh", 12, 1)
_WGP = Field("wgp", 10, 4)
_SA = Field("sa", 16, 1)

_AMD_FIELDS = (
    (r"gfx90[06c]", (Field("se", 13, 2), _SH, _CU)),
    (r"gfx90[8a]", (Field("se", 13, 3), _SH, _CU)),
    (r"gfx94[012]|gfx950", (Field("xcc", 32, 4), Field("se", 13, 2), _CU)),
    (r"gfx10[13].", (Field("se", 18, 2), _SA, _WGP)),
    (r"gfx11[05].", (Field("se", 18, 3), _SA, _WGP)),
    (r"gfx120[01]", (Field("se", 32, 4), _SA, _WGP)),
    (r"gfx1250", (Field("xcc", 48, 4), Field("se", 32, 4), _SA, _WGP)),
)
_UNTRIED = ("gfx1250",)  # no ISA guide confirms their fields


def layout_of(properties: Properties) -> Layout | None:
    """Give the layout of a device's unit ids, or None if we cannot read them."""
    if properties.platform != "hip":
        return Layout((Field("sm" if properties.platform == "cuda" else "cpu", 0, 32),))
    matches = (fields for targets, fields in _AMD_FIELDS if re.fullmatch(targets, properties.architecture))
    return next((Layout(fields, properties.architecture in _UNTRIED) for fields in matches), None)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort units' names by their numbers, so that sm2 comes before sm10."""
    return tuple(sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)]))
