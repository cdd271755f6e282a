"""Everything that the daemon knows at one moment. Other threads read it, and nothing else."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.device import Identity, Properties
from hip_exporter.model.health import Finding, Verdict
from hip_exporter.model.holders import Pod, SlurmJob
from hip_exporter.model.probe import Coverage, ProbeResult, Skip
from hip_exporter.model.sample import Reading
from hip_exporter.model.withdrawal import GpuWithdrawal, NodeWithdrawal


class CheckStatus(Struct, frozen=True):
    """The last run of one check."""

    passed: bool
    finished_unix: float
    duration_seconds: float | None = None


class ProbeStatus(Struct, frozen=True):
    """The probes of one partition, or of a whole GPU."""

    partition: int | None = None
    runs: int = 0
    failures: Mapping[str, int] = {}
    skips: Mapping[str, int] = {}
    verified_operations: int = 0
    skip: Skip | None = None  # why the probe that is due has not tested everything
    last: ProbeResult | None = None
    checks: Mapping[str, CheckStatus] = {}
    properties: Properties | None = None
    coverage: Coverage | None = None
    launch_latency_seconds: float | None = None
    bytes_per_second: Mapping[str, float] = {}
    operations_per_second: Mapping[str, float] = {}
    rates_unix: float | None = None
    has_reached_tensor_path: bool = False  # in any probe so far


class GpuStatus(Struct, frozen=True):
    identity: Identity
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    ended_findings: tuple[Finding, ...] = ()  # the card's history, oldest first
    unproven_findings: tuple[Finding, ...] = ()  # on record, and out of sight until the card says who it is
    last_failed_unix: Mapping[str, float] = {}  # by rule, when a probe last showed an open finding
    last_proved_unix: float | None = None  # when the card last passed a probe
    notes: tuple[str, ...] = ()  # what is worth knowing, and no finding
    replay_command: str | None = None  # of the probe behind an open finding
    reading: Reading | None = None  # None when there is no fresh one
    fresh_until_monotonic: float = math.inf
    sampled_unix: float | None = None
    sample_errors: Mapping[str, int] = {}
    paused_until_unix: float | None = None
    probes: tuple[ProbeStatus, ...] = ()
    runtime_errors: tuple[tuple[str, str, int], ...] = ()  # call, error, count
    xids: Mapping[int, int] = {}
    last_xid: int | None = None  # 0 before any
    driver_events: Mapping[str, int] = {}
    pods: tuple[Pod, ...] = ()
    jobs: tuple[SlurmJob, ...] = ()
    withdrawal: GpuWithdrawal | None = None  # None while withdrawal is off

    def without_reading(self) -> "GpuStatus":
        """A fault outlives the reading; good health does not."""
        verdict = "unknown" if self.verdict == "ok" else self.verdict
        return replace(self, reading=None, fresh_until_monotonic=math.inf, verdict=verdict, pods=(), jobs=())


class Snapshot(Struct, frozen=True):
    gpus: tuple[GpuStatus, ...] = ()
    verdict: Verdict = "unknown"  # the node's
    findings: tuple[Finding, ...] = ()  # those that no one GPU can carry
    probe_when: str = "idle"  # the setting
    ready: bool = False  # every sampler has had its first turn
    alive_until_monotonic: float = math.inf  # later than this, the loop has stalled
    expected: int | None = None
    on_bus: int | None = None
    detected: int | None = None
    backends_up: Mapping[str, bool] = {}  # by vendor
    attribution_up: Mapping[str, bool] = {}  # by source
    kernel_log_up: bool | None = None
    kernel_log_records_lost: int = 0
    clock_synchronised: bool | None = None  # None unless probes keep to the clock
    sxids: Mapping[tuple[str, int], int] = {}  # by switch and code
    state_read: bool = True  # false while stored faults may be yet to come
    state_saved: bool = True
    state_set_aside: int = 0
    reload_successful: bool = True  # false too while the web config file is not valid
    web_config_valid: bool = True
    started_unix: float | None = None
    withdrawal: NodeWithdrawal | None = None  # None while it is off

    @property
    def fresh_until_monotonic(self) -> float:
        return min((gpu.fresh_until_monotonic for gpu in self.gpus), default=math.inf)

    def at(self, now_monotonic: float) -> "Snapshot":
        """Drop the readings that have expired by now, which holds even if the loop has stalled."""
        if now_monotonic <= self.fresh_until_monotonic:
            return self
        gpus = (
            gpu if now_monotonic <= gpu.fresh_until_monotonic else gpu.without_reading() for gpu in self.gpus
        )
        return replace(self, gpus=tuple(gpus), verdict="unknown" if self.verdict == "ok" else self.verdict)
