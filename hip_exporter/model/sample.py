"""Passive readings, and the messages between the daemon and a sampler."""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.device import Identity, Vendor
from hip_exporter.model.network import Network

# driver: the whole sample failed. field: one reading did. timeout: no answer in time.
ErrorSource = Literal["driver", "field", "timeout"]
# What amdgpu logs. The first four can be a tenant's doing, and the driver recovers from them.
DriverEventKind = Literal[
    "reset",
    "ring_timeout",
    "mes_timeout",
    "page_fault",
    "reset_failed",
    "init_failed",
    "off_bus",
    "bad_page_limit",
    "critical_temperature",
    "fatal_error",
]
# NVIDIA's driver logs Xids and SXids, and `init_failed`, `off_bus` and `fatal_error` too.
# The rest are either driver's. `unknown` is an error that names a GPU and that no table lists, and
# `persistent` a grave one that has been repeated for minutes.
KernelEventKind = (
    DriverEventKind
    | Literal["xid", "sxid", "api_mismatch", "declined", "unknown", "persistent", "recovered", "started"]
)
# NVML calls a failed link and one with no peer `inactive` alike. `down` is a link that should be up.
LinkState = Literal["up", "down", "inactive"]
RecoveryAction = Literal["none", "reset", "reboot", "drain_p2p", "drain_and_reset", "recover_imex_domain"]

# What a sampler or a probe says when the host's own libraries are at fault, and not its container's.
MISMATCHED_LIBRARIES = (
    "The driver's libraries and its kernel module are of different releases, as after an upgrade, "
    "so reload the module or reboot."
)


class KernelEvent(Struct, frozen=True):
    """Something that a GPU's driver wrote to the kernel log."""

    address: str  # the GPU's; for an SXid the NVSwitch's; `amd` or `nvidia` for every GPU of that vendor
    kind: KernelEventKind
    code: int | None  # an Xid's or SXid's number
    since_boot_seconds: float  # the kernel's own timestamp
    text: str  # printable ASCII of bounded length, which may hold a process's name
    process: str | None = None  # the name of the one that the driver blames
    pid: int | None = None  # in the host's namespace
    is_asked_for: bool = False  # a reset that an operator began


class Reliability(Struct, frozen=True):
    """Error counts since the driver loaded, and the state of memory repair."""

    ecc_enabled: bool | None = None
    corrected: Mapping[str, int] = {}  # by block
    uncorrected: Mapping[str, int] = {}
    deferred: Mapping[str, int] = {}
    bad_pages: Mapping[str, int] = {}  # retired, pending, failed
    remapped_rows: Mapping[str, int] = {}  # corrected, uncorrected
    events: Mapping[str, int] = {}  # fatal, poison_creation, poison_consumption
    repair_pending: bool | None = None
    repair_failed: bool | None = None
    recovery_action: RecoveryAction | None = None
    ecc_expected: bool = False  # a data-centre card, which is shipped with ECC on
    # corrected, uncorrected: over the card's life, where it keeps such counts. They may be minutes old.
    lifetime_errors: Mapping[str, int] = {}
    is_sram_worn: bool | None = None  # by the maker's own threshold for a return
    is_record_corrupt: bool | None = None  # the InfoROM, in which the card notes its bad memory
    events_are_shared: bool = False  # `events` counts for a whole XGMI hive, so it blames no one card

    @property
    def needs_reset(self) -> bool:
        """The driver takes its other requests back by itself, and makes them only of a sound GPU."""
        return self.recovery_action in ("reset", "reboot", "drain_and_reset")


class Pcie(Struct, frozen=True):
    """The link of the slot that the card sits in."""

    lanes: int | None = None
    max_lanes: int | None = None  # the most that both card and slot can do
    transfers_per_second: float | None = None
    max_transfers_per_second: float | None = None
    replays: int | None = None
    errors: Mapping[str, int] = {}  # AER: correctable, nonfatal, fatal
    traffic_bytes: Mapping[str, int] = {}  # receive, transmit; since the sampler started

    def without_unmet_limits(self) -> "Pcie":
        """Give this link as one that is not the card's own, and so is never too narrow or too slow."""
        speed, top_speed = self.transfers_per_second, self.max_transfers_per_second
        return replace(
            self,
            max_lanes=self.max_lanes if self.lanes == self.max_lanes else None,
            max_transfers_per_second=top_speed if speed == top_speed else None,
        )


class Link(Struct, frozen=True):
    """One XGMI link or NVLink."""

    index: int
    state: LinkState | None = None  # None where the driver gives only its traffic
    far_end: str | None = None  # a PCI address, or `switch` or `cpu` where that has none; gone when not up
    errors: Mapping[str, int] = {}  # crc, replay, recovery; on NVLink 5 recovery, symbol, integrity
    bit_error_ratio: float | None = None  # NVLink 5's, after error correction
    traffic_bytes: Mapping[str, int] = {}  # receive, transmit; only if `Links.itemized`


class Links(Struct, frozen=True):
    """A GPU's XGMI links or NVLinks: their sums, and each one. It is empty where they cannot be seen."""

    states: Mapping[str, int] = {}  # up, down; a link that is inactive or not fitted is neither
    traffic_bytes: Mapping[str, int] = {}  # receive, transmit
    errors: Mapping[str, int] = {}  # by the kinds of `Link.errors`
    each: tuple[Link, ...] = ()
    itemized: bool = False  # metrics.per_link is on
    none_listed: bool = False  # the driver says that the GPU has no link

    def expecting(self, wired: Collection[int]) -> "Links":
        """Give these links with each inactive one that is known to have a peer counted as down."""
        each = [Link(index, "inactive") for index in sorted(wired)] if self.none_listed else self.each
        fallen = {link.index for link in each if link.state == "inactive" and link.index in wired}
        if not fallen:
            return self
        return replace(
            self,
            states={"up": 0, **self.states, "down": self.states.get("down", 0) + len(fallen)},
            each=tuple(replace(link, state="down") if link.index in fallen else link for link in each),
            none_listed=False,
        )


class Fabric(Struct, frozen=True):
    """A GPU's registration with the NVSwitch fabric. CUDA cannot start until it is `ready`."""

    state: Literal["not_started", "in_progress", "ready", "failed"]
    health: Literal["healthy", "limited", "unhealthy"] | None = None
    faults: tuple[str, ...] = ()  # in words, for a message


class Process(Struct, frozen=True):
    """A process that holds memory or a queue on the GPU."""

    pid: int
    partition: int | None = None
    memory_bytes: int | None = None
    compute: bool = True  # False for one that is no tenant: a compositor, or one in probe.ignore_processes
    busy_ratio: float | None = None  # its share of the GPU's time since the previous sample, if asked for


class PartitionReading(Struct, frozen=True):
    """What is known of one of `Identity.partitions`."""

    index: int | None = None
    memory_size_bytes: int | None = None
    memory_used_bytes: int | None = None
    busy_ratio: float | None = None
    spare_queues: int | None = None  # before AMD's scheduler time-slices every tenant
    spare_process_slots: int | None = None
    activity_ratios: Mapping[str, float] = {}  # as in `Reading`


class Reading(Struct, frozen=True):
    """One sample of one board."""

    suspended: bool = False
    sensors_skipped: bool = False  # they were not asked, so that an idle card may fall asleep
    memory_size_bytes: int | None = None
    memory_used_bytes: int | None = None
    memory_free_bytes: int | None = None
    memory_reserved_bytes: int | None = None  # by the driver and firmware; neither used nor free
    memory_unowned_bytes: int | None = None  # known only where every owner can be seen
    gtt_size_bytes: int | None = None
    gtt_used_bytes: int | None = None
    busy_ratio: float | None = None
    memory_busy_ratio: float | None = None
    video_busy_ratio: float | None = None
    video_engine_busy_ratios: Mapping[str, float] = {}  # encoder, decoder
    # Means since the previous sample: graphics, sm, occupancy, tensor, dram, fp16, fp32, fp64.
    activity_ratios: Mapping[str, float] = {}
    waiting: bool | None = None  # fully busy and doing no work, as in a collective that has stalled
    host_working: bool | None = None  # of an idle GPU's processes, as in a checkpoint or a compile
    power_watts: float | None = None
    power_cap_watts: float | None = None
    energy_joules: float | None = None
    fan_rpm: int | None = None
    fan_ratio: float | None = None
    temperatures_celsius: Mapping[str, float] = {}  # core, hotspot, memory, hbm0...
    critical_temperatures_celsius: Mapping[str, float] = {}
    clocks_hertz: Mapping[str, float] = {}  # core, memory
    max_clocks_hertz: Mapping[str, float] = {}
    clocks_pinned: bool = False  # an operator has set or capped the clocks, so a low one is no fault
    voltages_volts: Mapping[str, float] = {}  # core, soc, memory, board
    throttled: Mapping[str, bool] = {}  # power, thermal, current, external (a power brake), hardware
    throttled_seconds: Mapping[str, float] = {}
    reliability: Reliability = Reliability()
    pcie: Pcie = Pcie()
    links: Links = Links()
    fabric: Fabric | None = None  # None where there is no NVSwitch
    network: Network | None = None
    awaits_attestation: bool = False  # in a confidential guest, which has not set its GPUs ready
    new_xids: Mapping[int, int] | None = None  # by code, since the previous sample
    partitions: tuple[PartitionReading, ...] = ()
    processes: tuple[Process, ...] | None = None  # None when some may be hidden from us
    is_being_reset: bool = False  # by the way in which amdgpu refuses its sensors
    is_prohibited: bool = False  # its compute mode lets no process open it
    exclusive: Literal["exclusive_mode", "mps", "mig", "shared_fabric"] | None = None  # bars probes


def tenants(reading: Reading | None) -> frozenset[int] | None:
    """The compute processes, or None when unsure. A compositor is no tenant."""
    if reading is not None and reading.suspended:
        return frozenset()
    if reading is None or reading.processes is None:
        return None
    return frozenset(process.pid for process in reading.processes if process.compute)


# What is said of a GPU whose driver blocks.
NO_ANSWER = "the sampler does not answer"
BLOCKED_READ = "a read of the GPU has not returned within sample.timeout"


class Problem(Struct, frozen=True):
    """Something wrong with a sample. It is logged when it starts and ends, so its text must not vary."""

    source: ErrorSource | None  # None is logged but not counted
    message: str


class Sample(Struct, frozen=True):
    identity: Identity
    reading: Reading | None  # None when the device gave nothing
    problems: tuple[Problem, ...] = ()
    lost: bool = False  # the driver says that the GPU has fallen off the bus
    unopened: bool = False  # the driver lists the GPU but gives no handle, as after a failed start-up


class SamplerSetup(Struct, frozen=True):
    """The first message to a sampler."""

    vendor: Vendor
    sysfs: str
    procfs: str
    leave_alone: frozenset[str] = frozenset()  # addresses on which no handle may be opened
    ignore_processes: tuple[str, ...] = ()
    per_link: bool = False


class SampleRequest(Struct, frozen=True):
    addresses: tuple[str, ...] | None = None  # None: discover, then sample every GPU
    skip: frozenset[str] = frozenset()  # GPUs that have not answered an earlier request
    shared: frozenset[str] = frozenset()  # GPUs on which each process's busy share is wanted

    @property
    def is_on_demand(self) -> bool:
        """Whether it comes between two cycles, as before and during a probe."""
        return self.addresses is not None


WHOLE_CYCLE = SampleRequest()


class Discovered(Struct, frozen=True, tag=True):
    """The GPUs that the driver offers, or why it offers none."""

    addresses: tuple[str, ...]
    error: str | None = None
    needs_new_sampler: bool = False  # and is otherwise well
    clock_trouble: str | None = None  # why the host's clock is not known to be synchronised


class Sampled(Struct, frozen=True, tag=True):
    sample: Sample
    started_monotonic: float


SamplerMessage = Discovered | Sampled
