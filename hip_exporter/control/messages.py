"""What the commands ask the daemon, and what it answers: one line of JSON each way."""

from collections.abc import Mapping

from msgspec import Struct

from hip_exporter.config.settings import Severity
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.holders import Pod, ProcessOwner, SlurmJob
from hip_exporter.model.probe import FaultKind, ProbeResult
from hip_exporter.model.sample import Reading
from hip_exporter.model.snapshot import ProbeStatus
from hip_exporter.model.withdrawal import GpuWithdrawal, NodeWithdrawal


class Status(Struct, frozen=True, tag=True):
    pass


class Pause(Struct, frozen=True, tag=True):
    gpus: tuple[str, ...]  # none means all
    seconds: float


class Resume(Struct, frozen=True, tag=True):
    gpus: tuple[str, ...]


class Clear(Struct, frozen=True, tag=True):
    gpu: str


class Drill(Struct, frozen=True, tag=True):
    gpu: str
    kind: FaultKind
    seconds: float


class StopDrill(Struct, frozen=True, tag=True):
    gpu: str


class Report(Struct, frozen=True, tag=True):
    gpu: str


class Probed(Struct, frozen=True, tag=True):
    """The probes that `check` has run on one partition, in their order."""

    identity: Identity
    results: tuple[ProbeResult, ...]
    timeout_seconds: float  # probe.timeout, as `check` had it
    temperatures_celsius: Mapping[str, float] = {}
    is_stuck: bool = False  # the last one could not be killed


Request = Status | Pause | Resume | Clear | Drill | StopDrill | Report | Probed


class GpuReport(Struct, frozen=True):
    gpu: str
    verdict: Verdict
    identity: Identity
    findings: tuple[Finding, ...]
    ended_findings: tuple[Finding, ...]
    paused_until_unix: float | None
    reading: Reading | None
    probes: tuple[ProbeStatus, ...]
    pods: tuple[Pod, ...]
    jobs: tuple[SlurmJob, ...]
    processes: tuple[ProcessOwner, ...]
    evidence: tuple[Document, ...]  # each was an Evidence in the release that made it
    replay_command: str | None = None
    withdrawal: GpuWithdrawal | None = None


class NodeReport(Struct, frozen=True):
    verdict: Verdict
    findings: tuple[Finding, ...]
    gpus: tuple[GpuReport, ...]
    disabled_rules: tuple[str, ...] = ()  # the daemon's, which `check` follows too
    severity: Mapping[str, Severity] = {}
    withdrawal: NodeWithdrawal | None = None


class FindingReport(Struct, frozen=True):
    finding: Finding
    reading: Document | None  # the last before it began


class CardReport(Struct, frozen=True):
    """One card, for its vendor's return desk."""

    host: str
    made_unix: float
    exporter_version: str
    kernel_release: str
    runtime_version: str | None
    physical_slot: str | None
    identity: Identity
    verdict: Verdict | None  # None for a card that is no longer in the node
    findings: tuple[FindingReport, ...]
    history: tuple[FindingReport, ...]
    reading: Document | None  # the last, however old
    reading_unix: float | None
    uncorrected: Mapping[str, int]  # by block
    events: Mapping[str, int]  # Xids and amdgpu's, since the daemon started
    evidence: tuple[Document, ...]
    kernel_log: tuple[Document, ...]
    holders: tuple[Document, ...]


class Reply(Struct, frozen=True):
    error: str | None = None
    message: str = ""
    report: NodeReport | None = None
    card: CardReport | None = None
