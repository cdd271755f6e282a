"""The state file's format, in types of its own, so that a change elsewhere cannot change it by accident.

Rules, verdicts and levels are plain text here. Fields that this release does not know are carried along.
"""

from typing import Any

from msgspec import Struct

FORMAT_VERSION = 2

Json = dict[str, Any]


class StoredSuspect(Struct):
    check: str
    unit: str | None
    seen_unix: float


class StoredMoment(Struct):
    boot: str | None
    seconds: float  # by the kernel's clock


class StoredCure(Struct):
    kind: str
    at: StoredMoment  # when the cause last happened


class StoredProof(Struct):
    level: str
    since: StoredMoment
    seed: int | None = None
    hunt: str | None = None
    load_seconds: float | None = None
    partition: int | None = None
    check: str | None = None


class StoredSoftware(Struct):
    driver: str | None
    runtime: str | None
    exporter: str


class StoredJobFault(Struct):
    unix: float
    job: str | None
    program: str | None


class StoredFinding(Struct):
    rule: str
    verdict: str
    message: str
    ends: str
    started_unix: float
    last_seen_unix: float
    ended_unix: float | None = None
    partition: int | None = None
    units: list[str] = []
    causes: dict[str, str] = {}
    level: str | None = None  # the deepest of `proofs`
    suspects: list[StoredSuspect] = []
    evidence: Json | None = None  # as `status --json` showed it when it was made
    reading: Json | None = None
    cures: dict[str, StoredCure] = {}  # for each of `causes`
    proofs: list[StoredProof] = []
    has_failed: bool = False
    software: StoredSoftware | None = None
    software_is_new: bool = False
    untried: list[str] = []


class StoredLink(Struct):
    index: int
    far_end: str | None


class StoredPort(Struct):
    name: str
    address: str
    gpu: str
    nearness: int
    bits_per_second: float
    is_excused: bool = False


class StoredErrorCounts(Struct):
    at: StoredMoment
    own: dict[str, int] = {}
    of_ports: dict[str, dict[str, int]] = {}


class StoredLogLine(Struct):
    unix: float
    text: str
    is_fault: bool


class StoredHolder(Struct):
    kind: str
    name: str
    came_unix: float
    left_unix: float | None


class StoredCard(Struct):
    identity: Json  # as in `status --json`
    findings: list[Json] = []  # each a StoredFinding
    history: list[Json] = []
    past_evidence: list[Json] = []
    uncorrected: dict[str, int] = {}
    ras_events: dict[str, int] = {}
    sensors: list[str] = []
    links: list[StoredLink] = []
    ports: dict[str, StoredPort] = {}
    resets_unix: list[float] = []
    cleared_unix: float | None = None  # of `recurring`
    kernel_log: list[StoredLogLine] = []
    holders: list[StoredHolder] = []
    former: Json | None = None  # a StoredCard that was in this slot, and may still be
    rules_cleared_unix: dict[str, float] = {}
    cleared_files: list[str] = []
    has_shared_fabric: bool = False
    job_faults: list[StoredJobFault] = []
    driver_boot: str | None = None
    driver_load: int | None = None
    reset_at: StoredMoment | None = None
    waiting: list[Json] = []  # each a probe, as in `status --json`
    result_ids: list[str] = []
    last_proved_unix: float | None = None
    software: StoredSoftware | None = None
    earlier_software: list[StoredSoftware] = []
    passed_checks: list[str] = []
    unproved_because: str | None = None
    error_counts: StoredErrorCounts | None = None


class StoredPause(Struct):
    gpu: str | None  # None is every GPU
    until_unix: float


class StoredDriverLoad(Struct):
    vendor: str
    id: int | None
    came_unix: float | None


class StoredState(Struct):
    version: int
    boot_id: str | None = None
    most_seen: int = 0
    short_since_unix: float | None = None
    seated: list[Json] = []  # each a StoredCard
    removed: list[Json] = []
    pauses: list[StoredPause] = []
    driver_gone_since_unix: dict[str, float | None] = {}
    driver_loads: list[StoredDriverLoad] = []
    kernel_log_cursor: str | None = None
    clock_offset: float | None = None
    clock_offset_boot: str | None = None
