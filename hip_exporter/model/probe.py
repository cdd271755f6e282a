"""What a probe is asked, what it reports as it goes, and what came of it."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from hip_exporter.model.checks import Level as Level
from hip_exporter.model.checks import checks_at
from hip_exporter.model.device import Partition, Properties, Vendor

FaultKind = Literal["wrong-answer", "hang", "crash"]
FailureReason = Literal["wrong_answer", "runtime_error", "timeout", "crash"]
Outcome = Literal["pass", FailureReason, "could_not_test", "inconclusive", "interrupted"]
SkipReason = Literal[
    "busy",
    "low_memory",
    "suspended",
    "paused",
    "exclusive",
    "no_runtime",
    "no_permission",
    "unsupported",
    "inconclusive",
    "interrupted",
]

# A refusal that a job may meet as well. The rule `cannot_start` decides whether every job would.
# A `shortage` is the host's, and says nothing of whether probes can run here.
Obstacle = Literal["libraries", "licence", "not_ready", "device_file", "unlisted", "no_context", "shortage"]

QUICK_CHECKS = checks_at("quick")

# The stages that are not checks. Trouble while compiling is ours or the compiler's, never the GPU's.
OPENING = "open"
COMPILING = "compile"
WAITING = "wait"  # for the instant of a Turn

TURN_LEAD_SECONDS = 10.0  # how long before its instant a probe may be started
TURN_DUTY_RATIO = 1 / 4  # the share of the GPU that it takes from then on


class Skip(Struct, frozen=True):
    """Why something was not tested. Never a fault."""

    reason: SkipReason
    message: str  # the cause and the cure
    obstacle: Obstacle | None = None  # None for one that is ours alone, and lasts


NO_ACCESS = Skip("unsupported", "The runtime gives these GPUs no access to each other's memory.")


class Injection(Struct, frozen=True):
    """A fault made on purpose, to show that it is found."""

    kind: FaultKind
    check: str = "integer"
    unit: str | None = None  # a name from Coverage.seen; None lets the seed choose


class Turn(Struct, frozen=True):
    """When a probe may work beside a tenant, and for how long.

    It begins when Unix time is next a multiple of the period. So does the probe of every other GPU of the
    tenant's job, on whatever node, and the job stops once for them all.
    """

    period_seconds: float
    budget_seconds: float  # of the tenant's time, the context's cost included

    def next_instant(self, now_unix: float) -> float:
        return now_unix - now_unix % self.period_seconds + self.period_seconds


class ProbeRequest(Struct, frozen=True):
    address: str
    vendor: Vendor
    partition: Partition
    level: Level | None  # None: report the properties, and open no context
    seed: int
    timeout_seconds: float
    cache_directory: str
    injection: Injection | None = None
    integrated: bool = False  # as in Identity; HIP does not say so of every APU
    sysfs: str = "/sys"
    load_seconds: float | None = None  # how long `sustained` lasts, if not for its usual time
    hunt: str | None = None  # a check to run again and again, after the level's own
    peer: "ProbeRequest | None" = None  # another GPU: the path between the two is tested, and no check runs
    beside_tenant: bool = False  # the GPU was in use when it began
    turn: Turn | None = None  # with one, `hunt` is the check that gets the budget first
    asks_for_memory: bool = False  # it takes most of the VRAM only with the parent's leave, and briefly


class Mismatch(Struct, frozen=True):
    """One wrong value."""

    expected: str  # the bits, in hexadecimal
    actual: str
    unit: str | None = None  # such as sm17 or xcc1/se2/cu5; None when no unit can be blamed
    offset_bytes: int | None = None  # into the tested memory
    detail: str | None = None  # such as the data type, lane or pattern


class Stage(Struct, frozen=True, tag=True):
    """The probe has begun OPENING, COMPILING or a check, or has got further with it."""

    name: str
    done_ratio: float = 0.0


class Opened(Struct, frozen=True, tag=True):
    properties: Properties


class CheckResult(Struct, frozen=True, tag=True):
    """What one check found.

    It is `inconclusive` if all units give one wrong answer, or if dissent is scattered over them. Our
    reference, our kernel or the compiler is then the likelier culprit. `bad_units` are then all that
    dissented, and `voted` says that only other units contradicted them.
    """

    name: str
    status: Literal["pass", "wrong_answer", "inconclusive", "could_not_test"]
    duration_seconds: float | None = None  # by device events
    mismatches: tuple[Mismatch, ...] = ()  # the first few
    mismatch_count: int = 0
    bad_units: tuple[str, ...] = ()
    skip: Skip | None = None
    launch_latency_seconds: float | None = None
    bytes_per_second: Mapping[str, float] = {}  # vram, host_to_device, device_to_host
    operations_per_second: Mapping[str, float] = {}  # fp32, matrix
    tested_bytes: int | None = None
    variants: tuple[str, ...] = ()  # the data types or patterns that ran
    verified_operations: int = 0  # those whose results were compared, over all units
    slow_units: Mapping[str, float] = {}  # those far slower than the rest: their time, over the median
    voted: bool = False  # the blame rests on votes alone, and no answer contradicted the host's reference


class Coverage(Struct, frozen=True, tag=True):
    """The compute units that ran every per-unit check."""

    seen: tuple[str, ...]
    expected: int | None


class CallFailure(Struct, frozen=True, tag=True):
    """A runtime call that returned an error."""

    call: str
    code: int
    name: str
    description: str
    site: str  # file:line
    device: str


class Shortage(Struct, frozen=True, tag=True):
    """The host is nearly out of something, so a failure from here on proves nothing about the GPU."""

    skip: Skip


class Asking(Struct, frozen=True, tag=True):
    """The probe is about to take most of the VRAM, and waits for its parent to send this back."""


class Finished(Struct, frozen=True, tag=True):
    """The last message. Without it, the probe crashed or was killed."""

    ending: Literal["complete", "could_not_test", "runtime_error"]
    skip: Skip | None = None


ProbeMessage = Stage | Opened | CheckResult | Coverage | CallFailure | Shortage | Asking | Finished


class ProbeResult(Struct, frozen=True):
    """One whole probe, as its parent saw it."""

    address: str
    partition: int | None
    level: Level | None
    seed: int
    outcome: Outcome
    message: str
    finished_unix: float
    stage: str | None = None  # where it stopped, if it stopped early
    skip: Skip | None = None
    checks: tuple[CheckResult, ...] = ()
    coverage: Coverage | None = None
    properties: Properties | None = None
    call_failures: tuple[CallFailure, ...] = ()
    injection: Injection | None = None
    id: str = ""  # so that a second delivery of it changes nothing
    hunt: str | None = None
    load_seconds: float | None = None
    turn: Turn | None = None
    # When it began, by the kernel's clock. Only a probe that began after a cure can prove it.
    boot_id: str | None = None
    started_monotonic: float | None = None
