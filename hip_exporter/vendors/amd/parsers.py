"""The text formats of amdgpu's files.

Each parser gives None where the driver means "unknown", and raises ValueError for anything that the driver
would not write. How a file ends does not matter: sysfs gives all of it in one read, and a tree made by hand
may lack the last line break.
"""

import re
from collections.abc import Callable

_ALL_ONES = frozenset({0xFFFF, 0xFFFF_FFFF, 0xFFFF_FFFF_FFFF_FFFF})
_INTEGER = re.compile(rb"(-?\d+)")
_HEXADECIMAL = re.compile(rb"(?:0x)?([0-9a-fA-F]{1,16})")
_CLOCK_LEVEL = re.compile(rb"(?:(\d+): |S: | +)(\d{1,5})M[Hh]z *(\*?)(?: \(DPM disabled\))?")
_LINK_LEVEL = re.compile(rb"\d+: [\d.]*(?:GT/s)?,? *x(\d\d?)\b.*")
_LINK_SPEED = re.compile(rb"(\d{1,3}(?:\.\d)?) GT/s(?: PCIe)?")
_AER_TOTAL = re.compile(rb"(?:.*\n)*TOTAL_ERR_[A-Z]+ (\d{1,20})")
_RAS_COUNTS = re.compile(rb"ue: (\d{1,20})\nce: (\d{1,20})(?:\nde: (\d{1,20}))?")
_RAS_EVENT = re.compile(rb"([A-Za-z ]+): count:(\d{1,20}), last_seqno:\d+")
_RAS_FEATURES = re.compile(rb"feature mask: 0x([0-9a-f]+)(?:\n.*)*")
_BAD_PAGE = re.compile(rb"0x[0-9a-f]+ : 0x[0-9a-f]+ : ([RPF])")

_PAGE_STATES = {b"R": "retired", b"P": "pending", b"F": "failed"}
_EVENT_KINDS = {
    b"Fatal Error": "fatal",
    b"Poison Creation": "poison_creation",
    b"Poison Consumption": "poison_consumption",
}


def _match(pattern: re.Pattern[bytes], data: bytes) -> re.Match[bytes]:
    match = pattern.fullmatch(data.rstrip())
    if match is None:
        raise ValueError(data)
    return match


def _lines(data: bytes) -> list[bytes]:
    return [line for line in data.splitlines() if line]


def integer(lowest: int, highest: int) -> Callable[[bytes], int | None]:
    """All ones mean "unsupported" only where they could not be a reading: 255 W is 255 W."""

    def parse(data: bytes) -> int | None:
        if not data.strip():
            return None
        value = int(_match(_INTEGER, data)[1])
        if lowest <= value <= highest:
            return value
        if value in _ALL_ONES:
            return None
        raise ValueError(data)

    return parse


count = integer(0, 1 << 63)
percent = integer(0, 100)


def text(data: bytes) -> str | None:
    return b" ".join(_lines(data)).decode(errors="replace").strip() or None


def partition_mode(data: bytes) -> str | None:
    """The mode is unknown for a moment while it changes."""
    mode = text(data)
    return None if mode == "UNKNOWN" else mode


def hexadecimal(data: bytes) -> int | None:
    return int(_match(_HEXADECIMAL, data)[1], 16) if data.strip() else None


def top_clock_hertz(data: bytes) -> float | None:
    """From pp_dpm_sclk or pp_dpm_mclk."""
    levels = [_match(_CLOCK_LEVEL, line) for line in _lines(data)]
    levels = [level for level in levels if level[1]]  # a line with no number is the present speed
    if len(levels) == 3 and levels[1][3]:
        del levels[1]  # a clock with no fixed steps lists its least, its present and its top speed
    if len(levels) == 2 and levels[0][2] == levels[1][2]:
        return None  # some Radeons list their least speed twice while they rest
    return max((int(level[2]) for level in levels), default=0) * 1e6 or None


def link_level_lanes(data: bytes) -> set[int]:
    """The widths between which power management moves the link, from pp_dpm_pcie."""
    return {int(level[1]) for line in _lines(data) if (level := _LINK_LEVEL.fullmatch(line))}


def transfers_per_second(data: bytes) -> float | None:
    return None if data.startswith(b"Unknown") else float(_match(_LINK_SPEED, data)[1]) * 1e9


def aer_total(data: bytes) -> int:
    return int(_match(_AER_TOTAL, data)[1])


def ras_counts(data: bytes) -> tuple[int, int, int | None]:
    """Uncorrected, corrected and deferred."""
    uncorrected, corrected, deferred = _match(_RAS_COUNTS, data).groups()
    return int(uncorrected), int(corrected), int(deferred) if deferred else None


def ras_events(data: bytes) -> dict[str, int]:
    events = [_match(_RAS_EVENT, line) for line in _lines(data) if not line.startswith(b"current seqno")]
    return {_EVENT_KINDS[event[1]]: int(event[2]) for event in events if event[1] in _EVENT_KINDS}


def vram_has_ecc(data: bytes) -> bool | None:
    """From ras/features, where bit 0 is the memory controller.

    On a card that is joined to its CPU the driver manages only SDMA, GFX and MMHUB, bits 1 to 3, and says
    nothing of memory (amdgpu_ras_check_supported).
    """
    mask = int(_match(_RAS_FEATURES, data)[1], 16)
    return None if mask and not mask & ~0b1110 else bool(mask & 1)


def bad_pages(data: bytes) -> dict[str, int]:
    letters = [_match(_BAD_PAGE, line)[1] for line in _lines(data)]
    return {state: letters.count(letter) for letter, state in _PAGE_STATES.items()}


def node_properties(data: bytes) -> dict[bytes, int]:
    """KFD's lines of a name and a number."""
    return {name: int(_match(_INTEGER, value)[1]) for name, value in map(bytes.split, _lines(data))}
