"""What the commands ask the daemon, and what it answers: one line of JSON each way."""

from collections.abc import Mapping

from msgspec import Struct

from hip_exporter.config.settings import Severity
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.holders import Pod, ProcessOwner, SlurmJob
from hip_exporter.model.probe import FaultKind, ProbeResult, Skip
from hip_exporter.model.sample import Reading
from hip_exporter.model.snapshot import ProbeStatus
from hip_exporter.model.withdrawal import GpuWithdrawal, NodeWithdrawal


class Status(Struct, frozen=True, tag=True):
    names_users: bool = True  # a user directory can be slow


class Pauses(Struct, frozen=True, tag=True):
    """Which GPUs must not be probed now?"""


class Pause(Struct, frozen=True, tag=True):
    gpus: tuple[str, ...]  # none means all
    seconds: float


class Resume(Struct, frozen=True, tag=True):
    gpus: tuple[str, ...]


class Clear(Struct, frozen=True, tag=True):
    gpu: str
    rules: tuple[str, ...] = ()  # none means all
    forget: bool = False


class Retest(Struct, frozen=True, tag=True):
    """A person has repaired this GPU. Which probes must it pass?"""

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
    """What a command has just seen of one GPU: a probe's result, or that its last probe is stuck."""

    identity: Identity
    results: tuple[ProbeResult, ...]
    timeout_seconds: float  # how long the command waited
    temperatures_celsius: Mapping[str, float] = {}
    is_stuck: bool = False
    bears_on_a_fault: bool = True  # all but a pass that repeats no failure, which a full spool may refuse


Request = Status | Pauses | Pause | Resume | Clear | Retest | Drill | StopDrill | Report | Probed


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
    last_proved_unix: float | None = None
    notes: tuple[str, ...] = ()


class NodeReport(Struct, frozen=True):
    verdict: Verdict
    findings: tuple[Finding, ...]
    gpus: tuple[GpuReport, ...]
    disabled_rules: tuple[str, ...] = ()  # the daemon's, which `check` follows too
    severity: Mapping[str, Severity] = {}
    withdrawal: NodeWithdrawal | None = None
    probe_timeout_seconds: float = 0.0
    host: str = ""
    probe_when: str = "idle"
    kernel_log_records_lost: int = 0
    is_reading_state: bool = False  # so there may be faults that it does not know yet


class RetestPlan(Struct, frozen=True):
    gpu: str
    findings: tuple[Finding, ...]  # as they were before
    attempts: tuple[Document, ...]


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
    job_faults: tuple[Document, ...] = ()
    notes: tuple[str, ...] = ()


class Reply(Struct, frozen=True):
    error: str | None = None
    message: str = ""
    report: NodeReport | None = None
    card: CardReport | None = None
    retest: RetestPlan | None = None
    pauses: Mapping[str, Skip] = {}
