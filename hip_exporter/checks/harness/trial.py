"""One run of one check: what it is given, and what it finds."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.checks.harness.units import in_order
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.model.checks import Level
from hip_exporter.model.device import Properties
from hip_exporter.model.probe import (
    COMPILING,
    Asking,
    CheckResult,
    Injection,
    Mismatch,
    ProbeMessage,
    ProbeRequest,
    Stage,
)
from hip_exporter.vendors.runtime import CannotTestError

THREADS = 256
MASK32 = (1 << 32) - 1
MASK64 = (1 << 64) - 1
_MISMATCHES_KEPT = 8

Report = Callable[[ProbeMessage], None]


class Depth(NamedTuple):
    """How long a vote goes on."""

    effort: int  # its rounds, as a multiple of the quick level's
    seconds: float  # the most that it may take after its first launch


# Each level meets a defect that strikes one result in 2^8, 2^16 or 2^20 equally often.
DEPTHS: dict[Level, Depth] = {"quick": Depth(1, 0), "standard": Depth(256, 0.4), "deep": Depth(4096, 2.5)}


def module_of(check: str) -> ModuleType:
    return import_module(f"hip_exporter.checks.{check}")


def applies(check: str, properties: Properties) -> bool:
    """Say whether a device has the hardware that a check tests."""
    module = module_of(check)
    return not hasattr(module, "applies_to") or module.applies_to(properties)


def fold(digest: int, value: int) -> int:
    """Mix a word into a digest, as the kernels' `fold` does."""
    digest = ((digest ^ value) * 0x9E3779B97F4A7C15) & MASK64
    return digest ^ (digest >> 32)


def wrong_word(
    expected: int, actual: int, detail: str, *, unit: str | None = None, offset_bytes: int | None = None
) -> Mismatch:
    return Mismatch(f"0x{expected:016x}", f"0x{actual:016x}", unit, offset_bytes, detail)


class _Evidence(Struct):
    """Wrong values, and the units that gave them."""

    mismatches: list[Mismatch] = []  # the first few
    count: int = 0
    units: set[str] = set()
    voted: bool = True  # only other units contradict them, and never the host

    def add(self, mismatches: Sequence[Mismatch], count: int, units: Iterable[str], voted: bool) -> None:
        self.mismatches += mismatches[: _MISMATCHES_KEPT - len(self.mismatches)]
        self.count += count
        self.units.update(units)
        self.voted &= voted


class Trial:
    """A check fills this in. It passes unless it has called `fail` or `doubt`."""

    def __init__(self, name: str, workspace: Workspace, request: ProbeRequest, report: Report) -> None:
        self.name = name
        self.workspace = workspace
        self.runtime = workspace.runtime
        self.request = request
        self.measures_rates = request.level != "quick"
        self.depth = DEPTHS[request.level or "quick"]
        self.verified_operations = 0
        self.slow_units: dict[str, float] = {}
        self.units_seen: set[str] | None = None
        self.launch_latency_seconds: float | None = None
        self.bytes_per_second: dict[str, float] = {}
        self.operations_per_second: dict[str, float] = {}
        self.tested_bytes: int | None = None
        self.variants: list[str] = []
        self._report = report
        self._seconds = 0.0
        self._seeds_drawn = 0
        self._faults = _Evidence()
        self._doubts = _Evidence()
        injection = request.injection
        wanted = injection and injection.kind == "wrong-answer" and injection.check == name
        self._injection = injection if wanted else None

    def random_bytes(self, purpose: str, count: int) -> bytes:
        """Give bytes that are the same for one seed, check and purpose, on any machine and any Python."""
        return hashlib.shake_128(f"{self.request.seed}/{self.name}/{purpose}".encode()).digest(count)

    def random_words(self, purpose: str, count: int) -> list[int]:
        return array("Q", self.random_bytes(purpose, 8 * count)).tolist()

    def random_below(self, purpose: str, limit: int) -> int:
        return self.random_words(purpose, 1)[0] % limit

    def fresh_seed(self) -> int:
        """Give the next of a series of seeds that follows from the request's."""
        self._seeds_drawn += 1
        return self.random_words(f"seed {self._seeds_drawn}", 1)[0]

    @property
    def effort(self) -> int:
        return self.depth.effort

    def nested(self, check: str, level: Level = "quick", depth: Depth = DEPTHS["quick"]) -> None:
        """Run a check on new inputs and with no rates, and take what it finds as this trial's own."""
        if check in self.workspace.unbuilt or not applies(check, self.workspace.properties):
            return
        request = replace(self.request, level=level, seed=self.fresh_seed(), injection=None, hunt=None)
        inner = Trial(check, self.workspace, request, lambda message: None)
        inner.measures_rates, inner.depth = False, depth
        module_of(check).run(inner)

        def named(mismatches: Iterable[Mismatch]) -> list[Mismatch]:
            """Say which check each mismatch is from, unless its detail or this trial's name does."""
            return [
                each
                if check == self.name or (each.detail or "").startswith(check)
                else replace(each, detail=f"{check}: {each.detail}")
                for each in mismatches
            ]

        for own, found in ((self._faults, inner._faults), (self._doubts, inner._doubts)):
            own.add(named(found.mismatches), found.count, found.units, found.voted)
        self._seconds += inner._seconds
        self.verified_operations += inner.verified_operations
        self.slow_units |= inner.slow_units

    def progress(self, done_ratio: float) -> None:
        self._report(Stage(self.name, done_ratio))

    def ask_for_memory(self) -> None:
        """Wait until the parent has seen that nobody has been given the GPU, if the request says to."""
        if self.request.asks_for_memory:
            self._report(Asking())

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Do the host's slow work inside. Like compiling, it is off the clock and blames no GPU."""
        self._report(Stage(COMPILING))
        try:
            yield
        finally:
            self._report(Stage(self.name))

    @contextmanager
    def on_device(self, *kernels: str) -> Iterator[None]:
        """Queue work inside. On the way out it is waited for, and its time goes to the check's duration.

        The `kernels` are looked up first, since the device would sit idle through that in their first launch.
        """
        for kernel in kernels:
            self.runtime.has_kernel(kernel)
        if self.workspace.allowance:
            self.workspace.allowance.take_turn()
        start = self.runtime.mark()
        yield
        end = self.runtime.mark()
        self.runtime.wait()
        self._seconds += self.runtime.elapsed_seconds(start, end)

    def take_injection(self) -> Injection | None:
        """Give the wrong answer that is asked of this check. Only the first caller gets it."""
        injection, self._injection = self._injection, None
        return injection

    def take_flip(self, size_bytes: int) -> int | None:
        """Give the bit that a check of memory must flip, if a wrong answer is asked of it."""
        injection = self.take_injection()
        if injection and injection.unit is not None:
            raise CannotTestError("unsupported", f"the {self.name} check blames no unit: inject without one")
        return self.random_below("flip", 8 * size_bytes) if injection else None

    def flip(self, address: int, bit: int) -> None:
        """Flip a bit of device memory, counting from `address`. It needs no kernel."""
        byte = self.workspace.spare_byte
        self.runtime.copy("device_to_host", byte.address, address + bit // 8, 1)
        self.runtime.wait()
        byte.view[0] ^= 1 << (bit % 8)
        self.runtime.copy("host_to_device", address + bit // 8, byte.address, 1)

    def fail(
        self,
        mismatches: Sequence[Mismatch],
        count: int | None = None,
        units: Iterable[str] = (),
        *,
        voted: bool = False,
    ) -> None:
        """Record wrong values. `voted` says that only the other units contradict them, and not the host."""
        self._faults.add(mismatches, len(mismatches) if count is None else count, units, voted)

    def doubt(self, mismatch: Mismatch, units: Iterable[str] = (), *, voted: bool = False) -> None:
        """Record something that is off, and may well be our fault. `units` are all those that dissented."""
        self._doubts.add([mismatch], 1, units, voted)

    @property
    def clean(self) -> bool:
        return not self._faults.count and not self._doubts.count

    def result(self) -> CheckResult:
        found = self._faults if self._faults.count else self._doubts
        return CheckResult(
            self.name,
            "wrong_answer" if self._faults.count else "inconclusive" if found.count else "pass",
            duration_seconds=self._seconds,
            mismatches=tuple(found.mismatches),
            mismatch_count=found.count,
            bad_units=in_order(found.units),
            launch_latency_seconds=self.launch_latency_seconds,
            bytes_per_second=self.bytes_per_second if self.clean else {},
            operations_per_second=self.operations_per_second if self.clean else {},
            tested_bytes=self.tested_bytes,
            variants=tuple(self.variants),
            verified_operations=self.verified_operations,
            slow_units=self.slow_units,
            voted=bool(found.count) and found.voted,
        )
