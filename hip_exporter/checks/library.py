"""The vendor's own library multiplies in each data type that it offers, and the tiles of a product vote.

Every tile has the same operands, so all must be equal. But a library may sum tiles in different orders. So a
difference counts only if every sum is exact, or if the same call gives other bits the next time.
"""

import struct
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from hip_exporter.checks.harness.trial import MASK64, THREADS, Trial, wrong_word
from hip_exporter.checks.harness.workspace import MIB
from hip_exporter.model.device import Properties
from hip_exporter.vendors.products import Element, Product, Scaling
from hip_exporter.vendors.runtime import CannotTestError

SIDE = 4096  # which gives each unit of the largest card several of the library's own tiles
ROW_BYTES = 4096
_TILE = 256
_WORKSPACE_BYTES = 32 * MIB
_EFFORT_A_ROUND = 64
_FILL_BLOCKS_PER_UNIT = 4


class _Format(NamedTuple):
    """A float of this many bits, of which `places` are its fraction."""

    bits: int
    places: int
    exact_places: int = 0  # with no more than these, a sum of a whole row fits the accumulator

    @property
    def bias(self) -> int:
        return (1 << (self.bits - self.places - 2)) - 1

    def pattern(self, exact: bool) -> tuple[int, int]:
        """Give the bits that are random, and what is added to them. Exact values lie from 1 to 4."""
        sign, binade = 1 << (self.bits - 1), 1 << self.places
        if exact:
            return sign | (2 * binade - (binade >> self.exact_places)), self.bias * binade
        return sign | (4 * binade - 1), (self.bias - 1) * binade

    def value(self, bits: int) -> float:
        """Decode a normal number."""
        exponent, fraction = divmod(bits % (1 << (self.bits - 1)), 1 << self.places)
        size: float = (1 + fraction / (1 << self.places)) * 2.0 ** (exponent - self.bias)
        return -size if bits >> (self.bits - 1) else size


class _Int8(_Format):
    def pattern(self, exact: bool) -> tuple[int, int]:
        return 0xFF, 0

    def value(self, bits: int) -> float:
        return (bits ^ 0x80) - 0x80


FORMATS: dict[Element, _Format] = {
    "fp64": _Format(64, 52, 19),
    "fp32": _Format(32, 23, 4),
    "tf32": _Format(32, 23, 4),
    "fp16": _Format(16, 10, 4),
    "bf16": _Format(16, 7, 4),
    "e4m3": _Format(8, 3),  # Hopper sums FP8 in about 14 bits
    "e5m2": _Format(8, 2),
    "e2m1": _Format(4, 1),
    "int8": _Int8(8, 0),
}
# A scale's bits, the pattern that makes it 1, and those that may be random. Exact products have all scales 1.
_SCALES: dict[Scaling, tuple[int, int, int]] = {
    "fp32/128": (32, 0x3F800000, 0xFFFFFF),
    "e8m0/32": (8, 127, 3),
    "e4m3/16": (8, 0x38, 15),
}


class _DataType(NamedTuple):
    name: str
    a: Element
    b: Element
    scaling: Scaling | None = None
    untried: bool = False  # no card has run it, so a product that the host does not expect only leaves it out


_PLAIN: tuple[Element, ...] = ("bf16", "fp16", "tf32", "fp32", "fp64", "int8")
DATA_TYPES = (
    *(_DataType(element, element, element) for element in _PLAIN),
    _DataType("fp8", "e4m3", "e4m3"),
    _DataType("e5m2", "e5m2", "e4m3"),
    _DataType("fp8_blocks", "e4m3", "e4m3", "fp32/128"),
    _DataType("mxfp8", "e4m3", "e4m3", "e8m0/32", untried=True),
    _DataType("mxfp4", "e2m1", "e2m1", "e8m0/32", untried=True),
    _DataType("nvfp4", "e2m1", "e2m1", "e4m3/16", untried=True),
)


def applies_to(properties: Properties) -> bool:
    return properties.matrix_library is not None


def run(trial: Trial) -> None:
    with ExitStack() as allocations:
        try:
            with trial.preparing():
                multipliers = list(_offered(trial, allocations))
        except CannotTestError as error:
            # Whatever keeps the library from working costs this check alone.
            raise CannotTestError("unsupported", error.skip.message, error.failure) from None
        multipliers = [each for each in multipliers if each.anchor()]
        if not multipliers:
            path = trial.workspace.properties.matrix_library
            raise CannotTestError("unsupported", f"{path} offers no product here. Install a newer one.")
        trial.variants = [each.data_type.name for each in multipliers]
        end = time.monotonic() + trial.depth.seconds
        for _ in range(max(trial.effort // _EFFORT_A_ROUND, 1)):
            for each in multipliers:
                each.vote_on_random_product()
                each.vote_on_exact_product()
            if not trial.clean or time.monotonic() > end:
                break


def _offered(trial: Trial, allocations: ExitStack) -> Iterator["_Multiplier"]:
    library, addresses = trial.runtime.open_matrix_library(), []
    for size_bytes in (
        SIDE * ROW_BYTES,
        SIDE * ROW_BYTES,
        SIDE * SIDE * 8,
        SIDE * ROW_BYTES,
        _WORKSPACE_BYTES,
    ):
        addresses.append(trial.runtime.allocate(size_bytes))
        allocations.callback(trial.runtime.free, addresses[-1])
    a, b, d, scales, workspace = addresses
    for each in DATA_TYPES:
        product = Product(
            each.a, each.b, each.scaling, SIDE, 8 * ROW_BYTES // FORMATS[each.a].bits, a, b, d, scales
        )
        if multiply := library.prepare(product, workspace, _WORKSPACE_BYTES):
            yield _Multiplier(trial, each, product, multiply)


class _Multiplier:
    """Makes one data type's products, and records on the trial what is wrong with them."""

    def __init__(
        self, trial: Trial, data_type: _DataType, product: Product, multiply: Callable[[], None]
    ) -> None:
        self.data_type = data_type
        self._trial, self._product, self._multiply = trial, product, multiply
        self._sum = struct.Struct({"fp64": "d", "int8": "i"}.get(data_type.a, "f"))

    def anchor(self) -> bool:
        """Hold a sum against the host's, as a vote misses what all tiles share. Give whether to go on."""
        product = self._product
        self._fill(exact=True)
        digests = self._digests()
        a, b = self._first_row(product.a, product.a_type), self._first_row(product.b, product.b_type)
        total = sum(x * y for x, y in zip(a, b, strict=True))
        expected, actual = self._sum.pack(total), self._read(product.d, self._sum.size)
        if self._sum.unpack(actual) != (total,) and len(set(digests)) == 1:
            if self.data_type.untried:
                return False
            words = (int.from_bytes(each, "little") for each in (expected, actual))
            self._trial.doubt(
                wrong_word(next(words), next(words), f"{self.data_type.name}, alike in every tile")
            )
        self._blame(_agreed(digests), digests, "exact sums", voted=False)
        return True

    def vote_on_exact_product(self) -> None:
        self._fill(exact=True)
        digests = self._digests(self._trial.take_flip(SIDE * SIDE * self._sum.size))
        self._blame(_agreed(digests), digests, "exact sums", voted=False)

    def vote_on_random_product(self) -> None:
        self._fill(exact=False)
        digests = self._digests()
        if digests != _agreed(digests):
            self._blame(self._digests(), digests, "other bits when repeated", voted=True)

    def _fill(self, exact: bool) -> None:
        product = self._product
        for address, element in ((product.a, product.a_type), (product.b, product.b_type)):
            self._repeat(address, _TILE * ROW_BYTES, FORMATS[element].bits, *FORMATS[element].pattern(exact))
        if product.scaling:
            # With this period, tiles have the same scales in every layout that the library has for them.
            bits, one, random_bits = _SCALES[product.scaling]
            self._repeat(product.scales, _TILE * bits // 8, bits, 0 if exact else random_bits, one)

    def _repeat(self, address: int, period_bytes: int, bits: int, keep: int, add: int) -> None:
        each, blocks = MASK64 // ((1 << bits) - 1), _FILL_BLOCKS_PER_UNIT * self._trial.workspace.units
        words = (address, SIDE * ROW_BYTES // 8, period_bytes // 8)
        self._trial.runtime.launch(
            "library_fill", blocks, THREADS, *words, self._trial.fresh_seed(), keep * each, add * each
        )

    def _digests(self, flipped_bit: int | None = None) -> list[int]:
        """Multiply, and give each tile's digest."""
        trial, product, tiles = self._trial, self._product, (SIDE // _TILE) ** 2
        with trial.on_device():
            self._multiply()
            if flipped_bit is not None:
                trial.flip(product.d, flipped_bit)
            arguments = (trial.workspace.control, product.d, SIDE, self._sum.size // 4)
            trial.runtime.launch("library_digest", tiles, THREADS, *arguments)
        trial.verified_operations += 2 * SIDE * SIDE * product.depth
        return memoryview(self._read(trial.workspace.control, 8 * tiles)).cast("Q").tolist()

    def _blame(self, expected: list[int], actual: list[int], why: str, voted: bool) -> None:
        wrong = [
            wrong_word(wanted, got, f"{self.data_type.name}, {why}, digest of tile {tile}")
            for tile, (wanted, got) in enumerate(zip(expected, actual, strict=True))
            if wanted != got
        ]
        if voted and 2 * len(wrong) > len(actual):
            self._trial.doubt(wrong[0], voted=True)  # more likely a library that sums in no fixed order
        elif wrong:
            self._trial.fail(wrong, voted=voted)

    def _first_row(self, address: int, element: Element) -> list[float]:
        row, each = int.from_bytes(self._read(address, ROW_BYTES), "little"), FORMATS[element]
        return [each.value((row >> at) & ((1 << each.bits) - 1)) for at in range(0, 8 * ROW_BYTES, each.bits)]

    def _read(self, address: int, size_bytes: int) -> bytes:
        host = self._trial.workspace.staging(size_bytes)
        self._trial.runtime.copy("device_to_host", host.address, address, size_bytes)
        self._trial.runtime.wait()
        return bytes(host.view)


def _agreed(digests: list[int]) -> list[int]:
    return [Counter(digests).most_common(1)[0][0]] * len(digests)
