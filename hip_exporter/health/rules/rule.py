"""What a rule is, what it is shown, and how it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from hip_exporter.config.settings import HealthSettings, Settings
from hip_exporter.health.record import Card
from hip_exporter.health.trends import Trends
from hip_exporter.host.pci import BusGpu
from hip_exporter.model.health import Finding, Verdict
from hip_exporter.model.sample import Reading

# A rule answers for each subject that it can judge now, such as a sensor or a link: with a sentence if it
# holds, and with None if it does not. Of a subject that it leaves out, it cannot tell.
Answers = Mapping[str, str | None]
CANNOT_TELL: Answers = {}


class Presence(Struct, frozen=True):
    """What the bus and the driver say of a slot."""

    on_bus: BusGpu | None = None
    is_gone: bool | None = False  # None when nobody can see
    silence: str | None = None  # why it gives no readings, once there has been time for one
    is_in_grace: bool = False  # its driver may still be loading
    is_starting: bool = False  # the host or the driver has only just started


class Observation(Struct, frozen=True):
    """All that is known of one GPU at the moment when the rules run."""

    card: Card
    settings: HealthSettings
    now_unix: float
    presence: Presence | None  # None during a pause, and until every GPU has had its first turn
    reading: Reading  # empty when there is no fresh one
    has_reading: bool
    is_lost: bool | None  # by its driver's word
    probe_is_stuck: bool | None
    cuda_lacks_fabric: bool | None  # by the last probe
    has_failed_fields: bool  # in the last sample
    trends: Trends
    waits: bool  # False in a command, where what is seen at two looks counts
    lone_failures: Sequence[Sequence[bool]]  # of each partition's last probes: failed, but passed its repeat
    fabric_unready_seconds: float
    work_since: Callable[[str], float]  # the seconds of work since a rule last held

    @property
    def is_starting(self) -> bool:
        return self.presence is not None and self.presence.is_starting


@dataclass(frozen=True)
class Alert:
    """The Prometheus alert for a rule's findings, which several rules may share.

    Its grade follows the finding: one that fails its GPU drains or pages, and any other is a ticket.
    """

    name: str
    summary: str  # one sentence, in which {gpu} becomes "GPU ADDRESS on NODE"
    runbook: str  # in Markdown: what has happened, and what to do
    wait_minutes: int = 5
    pages: bool = False
    expr: str = "FINDINGS"  # PromQL, in which FINDINGS selects the findings of its rules


@dataclass(frozen=True)
class RuleEntry:
    """One rule. Those with no `test` are raised by events, in latches.py, and outlast their cause."""

    name: str
    severity: Verdict
    title: str  # a few words, for the dashboards
    starts: str  # when it is raised, for the manual
    ends: str
    advice: str
    alert: Alert | None = None
    only_in_check: bool = False  # the daemon never raises it, and no setting names it
    test: Callable[[Observation], Answers] | None = None
    wait_seconds: Callable[[Settings], float] | None = None  # how long its cause must last first
    hold_seconds: Callable[[HealthSettings], float] | None = None  # it ends this long after it was last seen
    of_probe: bool = False  # a probe shows it, so `check --probe-only` counts it
    ends_with_a_pass: bool = False
    from_memory: bool = False  # it rests on what the card had or did before, which `clear` forgets
    is_normal_at_start: bool = False  # while the host or the driver starts, it only makes the GPU `unknown`
    of_slot: bool = False  # it is about the card's place in the machine, and does not travel with the card

    def finding(self, name: str, message: str, started_unix: float, partition: int | None = None) -> Finding:
        return Finding(name, self.severity, message, self.ends, started_unix, partition=partition)


def holds_if(condition: object, sentence: str) -> str | None:
    return sentence if condition else None
