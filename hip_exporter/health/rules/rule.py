"""What a rule is, what it is shown, and how it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from hip_exporter.config.settings import HealthSettings, Settings
from hip_exporter.health.cures import in_words
from hip_exporter.health.record import Card, Cure, Moment
from hip_exporter.health.trends import Trends
from hip_exporter.host.pci import BusGpu
from hip_exporter.model.health import Finding, Verdict
from hip_exporter.model.probe import ProbeResult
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
    is_mismatched: bool = False  # the host's libraries and its kernel module are of different releases
    is_blocked: bool = False  # calls to its driver do not return
    is_in_grace: bool = False  # its driver may still be loading
    is_starting: bool = False  # the host or the driver has only just started
    declined: str | None = None  # the driver's words, if it has turned this card down in this boot


class Sibling(Struct, frozen=True):
    """Another GPU of the same vendor in this node."""

    card: Card
    reading: Reading | None  # while it is fresh
    refusal: ProbeResult | None


class Observation(Struct, frozen=True):
    """All that is known of one GPU at the moment when the rules run."""

    card: Card
    settings: HealthSettings
    now: Moment
    now_unix: float
    presence: Presence | None  # None during a pause, and until every GPU has had its first turn
    reading: Reading  # empty when there is no fresh one
    has_reading: bool
    is_lost: bool | None  # by its driver's word
    probe_is_stuck: bool | None
    refusal: ProbeResult | None  # the last probe, if it could not test and no new job has started since
    refusals: int | None  # in a row: 0 once a probe or a job has started, and None until either has tried
    siblings: Sequence[Sibling]
    unread_state: Mapping[str, str] | None  # why each stored file cannot be read; None while that is tried
    has_failed_fields: bool  # in the last sample
    trends: Trends
    waits: bool  # False in a command, where what is seen at two looks counts
    lone_failures: Sequence[Sequence[bool]]  # of each partition's last probes: failed, but passed its repeat
    fabric_unready_seconds: float
    blocked_seconds: float  # for which calls to its driver have not returned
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
    """One rule. One with a `test` lasts as long as its cause. The others are raised by events."""

    name: str
    severity: Verdict
    title: str  # a few words, for the dashboards
    starts: str  # when it is raised, for the manual
    advice: str
    cure: Cure = "gone"  # a driver's message may name another
    until: str = ""  # for the cure `gone`: what shows it, to follow "It ends when"
    alert: Alert | None = None
    only_in_check: bool = False  # the daemon never raises it, and no setting names it
    test: Callable[[Observation], Answers] | None = None
    wait_seconds: Callable[[Settings], float] | None = None  # how long its cause must last first
    of_probe: bool = False  # a probe shows it, so `check --probe-only` counts it
    from_memory: bool = False  # it rests on the links or sensors that the card had, which `--forget` drops
    is_normal_at_start: bool = False  # while the host or the driver starts, it only makes the GPU `unknown`
    of_slot: bool = False  # it is about the card's place in the machine, and does not travel with the card

    @property
    def ends(self) -> str:
        """What ends it under the default settings, to follow "It ends"."""
        return in_words([self.cure], self.until, HealthSettings())

    def finding(self, name: str, message: str, started_unix: float, partition: int | None = None) -> Finding:
        return Finding(name, self.severity, message, self.ends, started_unix, partition=partition)


def holds_if(condition: object, sentence: str) -> str | None:
    return sentence if condition else None
