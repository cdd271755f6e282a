"""What the engine remembers of each card and of the node. All of it outlives the daemon.

A card is hardware, known by its UUID or serial number. A slot is a PCI address.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.device import Identity, Vendor
from hip_exporter.model.health import Document, Finding
from hip_exporter.model.network import KnownPort
from hip_exporter.probing.repeats import Attempt, Case

RECURRENCE_SECONDS = 7 * 86400
MOST_SUSPECTS = 512  # enough for two sightings of most of the largest card's units
_MOST_HISTORY = 20
_SAME_EVENT_SECONDS = 60.0  # two daemons that overlap read one kernel message at different times
_MOST_PAST_EVIDENCE = 3
_MOST_EARLIER_SOFTWARE = 4


# What ends a cause. cures.py judges each, and puts it in words.
# A `reset` may leave no trace, so time can stand in for it. A `recovery` must be seen.
Cure = Literal["gone", "reading", "reset", "recovery", "reboot", "time", "pass", "person"]
_INCLUDES: dict[Cure, set[Cure]] = {
    "recovery": {"reset"},
    "reboot": {"reading", "reset", "recovery"},
    "person": {"reading", "reset", "recovery", "reboot"},
}


def lesser_cures(cures: Iterable[Cure]) -> set[Cure]:
    """Those that come with any of these."""
    return {lesser for cure in cures for lesser in _INCLUDES.get(cure, ())}


class Moment(Struct, frozen=True):
    """A time by the kernel's clock, which nobody sets, and which starts again at each boot."""

    boot: str | None = None
    seconds: float = 0.0

    def is_after(self, other: "Moment", now: "Moment") -> bool:
        """Of two boots, only the present one is known to be the later."""
        if other.is_of_another_boot(self):
            return not self.is_of_another_boot(now)
        is_of_unnamed_boot = None in (other.boot, now.boot) and other.seconds > now.seconds
        return self.seconds > other.seconds or is_of_unnamed_boot

    def is_of_another_boot(self, now: "Moment") -> bool:
        return None not in (self.boot, now.boot) and self.boot != now.boot


class Cause(Struct, frozen=True):
    """One sensor, link, code or probe at fault."""

    told: str  # what was read of it
    cure: Cure
    at: Moment  # when it last happened


class Proof(Struct, frozen=True):
    """A probe that must pass: one at least as hard as `attempt`, and begun after `since`."""

    attempt: Attempt
    since: Moment
    partition: int | None = None
    check: str | None = None  # the one that failed, which must not be left out


class Software(Struct, frozen=True):
    """What a probe ran under."""

    driver: str | None
    runtime: str | None
    exporter: str

    def is_like(self, other: "Software") -> bool:
        """A probe that fails early does not learn the runtime's version."""
        pairs = ((self.driver, other.driver), (self.runtime, other.runtime), (self.exporter, other.exporter))
        return all(ours == theirs or None in (ours, theirs) for ours, theirs in pairs)


class Suspect(Struct, frozen=True):
    """Where one wrong answer came from."""

    check: str
    unit: str | None  # None for a check that blames no unit, such as that of memory
    seen_unix: float


class Episode(Struct, frozen=True):
    """A finding, with what is needed to tell when it has ended."""

    finding: Finding
    last_seen_unix: float
    causes: Mapping[str, Cause]  # by subject; it ends when none is left
    proofs: tuple[Proof, ...] = ()  # as hard as the probes that failed
    has_failed: bool = False  # it fails the GPU at this site, so its cure needs proof
    suspects: tuple[Suspect, ...] = ()
    software: Software | None = None  # under which a probe last showed it
    untried: frozenset[str] = frozenset()  # checks that must pass on a like card before `suspects` count
    evidence: Document | None = None  # of the probe that showed it
    reading: Document | None = None  # the last before it began
    unknown_fields: Document = {}  # that a later release stored

    @property
    def key(self) -> tuple[str, int | None]:
        return self.finding.rule, self.finding.partition


class DriverRun(Struct, frozen=True):
    """One loading of a driver in one boot. Either may be unknown."""

    boot: str | None = None
    load: int | None = None

    def is_later_than(self, last: "DriverRun") -> bool:
        pairs = ((self.boot, last.boot), (self.load, last.load))
        return any(ours != theirs and None not in (ours, theirs) for ours, theirs in pairs)


class ErrorCounts(Struct, frozen=True):
    """A card's running counts at one moment, so that a later run of the daemon sees what rose meanwhile."""

    at: Moment
    own: Mapping[str, int] = {}
    of_ports: Mapping[str, Mapping[str, int]] = {}  # by `Port.key`


class JobFault(Struct, frozen=True):
    """A fault that the driver put down to a tenant."""

    unix: float
    job: str | None  # the pod or Slurm job that held the card
    program: str | None


class LogLine(Struct, frozen=True, order=True):
    """What the card's driver wrote to the kernel log."""

    unix: float
    text: str
    is_fault: bool


class Holder(Struct, frozen=True):
    """A pod or a job that has held the card."""

    kind: str
    name: str
    came_unix: float
    left_unix: float | None = None


class Card(Struct, frozen=True):
    """What is known of one physical card, in whichever slot it sits."""

    identity: Identity
    episodes: tuple[Episode, ...] = ()  # those that have not ended
    history: tuple[Episode, ...] = ()  # oldest first
    past_evidence: tuple[Document, ...] = ()  # of the last few episodes that ended
    uncorrected: Mapping[str, int] = {}  # errors already seen, by block
    ras_events: Mapping[str, int] = {}  # events already seen, by kind
    error_counts: ErrorCounts | None = None  # of lesser errors, from the last few minutes
    sensors: frozenset[str] = frozenset()  # that have answered under this driver
    links: Mapping[int, str | None] = {}  # those that should be up, each with its far end if that is known
    ports: Mapping[str, KnownPort] = {}  # the RDMA ports that should serve it, by `Port.key`
    has_shared_fabric: bool = False  # in this run of the driver it has idled outside a fabric that works
    resets_unix: tuple[float, ...] = ()  # the last few that the driver logged
    job_faults: tuple[JobFault, ...] = ()
    cleared_unix: Mapping[str, float] = {}  # by rule, when a person last cleared it
    cleared_files: frozenset[str] = frozenset()  # unreadable state that a person has said to go on without
    driver_run: DriverRun = DriverRun()  # in which those errors were counted
    reset_at: Moment | None = None  # the last reset that is known to have worked
    waiting: tuple[Case, ...] = ()  # failures that have not had their repeat
    result_ids: tuple[str, ...] = ()  # of the last few probes that other processes handed over
    last_proved_unix: float | None = None
    software: Software | None = None  # under which it last passed
    earlier_software: tuple[Software, ...] = ()  # under which it passed before that, for a rollback
    passed_checks: tuple[str, ...] = ()  # under that software, with their variants
    unproved_because: str | None = None  # why it returned to service with no probe, until one passes
    kernel_log: tuple[LogLine, ...] = ()
    holders: tuple[Holder, ...] = ()
    unknown_fields: Document = {}

    def episode(self, rule: str, partition: int | None = None) -> Episode | None:
        return next((episode for episode in self.episodes if episode.key == (rule, partition)), None)

    def with_episode(self, episode: Episode) -> "Card":
        """Add an episode, or put it in the place of the one of its rule and partition."""
        episodes = {one.key: one for one in self.episodes} | {episode.key: episode}
        return replace(self, episodes=tuple(episodes.values()))

    def with_identity(self, identity: Identity, now: Moment) -> "Card":
        """Once it is divided anew, what failed may lie in any partition, so each owes every proof."""
        known = with_known_ids(identity, self.identity)
        card = replace(self, identity=known)
        if [one.index for one in known.partitions] == [one.index for one in self.identity.partitions]:
            return card
        episodes = (replace(one, proofs=owed_by_all(one.proofs, card, now)) for one in self.episodes)
        return replace(card, episodes=tuple(episodes))

    def without(self, episode: Episode) -> "Card":
        """Drop an episode that another has taken over. It has not ended, so it is no history."""
        return replace(self, episodes=tuple(one for one in self.episodes if one.key != episode.key))

    def ending(self, has_ended: Callable[[Episode], bool], now_unix: float) -> "Card":
        """Move episodes into the history. Only life.py may end a fault so, since it asks for the proof."""
        ended = [episode for episode in self.episodes if has_ended(episode)]
        if not ended:
            return self
        history = [
            replace(one, finding=replace(one.finding, ended_unix=now_unix), evidence=None, proofs=())
            for one in ended
        ]
        evidence = (*self.past_evidence, *(episode.evidence for episode in ended if episode.evidence))
        return replace(
            self,
            episodes=tuple(episode for episode in self.episodes if episode not in ended),
            history=_bounded([*self.history, *history]),
            past_evidence=evidence[-_MOST_PAST_EVIDENCE:],
        )


class Slot(Struct, frozen=True):
    """An address at which a GPU has been seen."""

    card: Card
    # The card that sat here before a reboot or a hot plug, until it is known which card sits here now.
    former: Card | None = None


class DriverLoad(Struct, frozen=True):
    """One loading of a driver's module."""

    id: int | None = None
    came_unix: float | None = None  # when it was first seen, or None if it is taken to have come at boot


class NodeRecord(Struct, frozen=True):
    """All that is stored."""

    boot_id: str | None = None
    most_seen: int = 0  # GPUs present at once
    short_since_unix: float | None = None  # since when the node has had fewer than expected
    slots: tuple[Slot, ...] = ()
    removed: tuple[Card, ...] = ()  # cards that have left, in case they come back
    paused_until_unix: Mapping[str | None, float] = {}  # by address; None is every GPU
    # For each driver that has been bound in this boot: since when it has not been, or None while it is.
    driver_gone_since_unix: Mapping[Vendor, float | None] = {}
    driver_loads: Mapping[Vendor, DriverLoad] = {}
    kernel_log_cursor: str | None = None
    clock_offset: float | None = None  # the wall clock less the kernel's, by which a step of it shows
    unknown_fields: Document = {}
    unknown_cards: tuple[Document, ...] = ()  # that a later release stored, and this one cannot read

    def cards(self) -> list[Card]:
        seated = [card for slot in self.slots for card in (slot.former, slot.card) if card]
        return [*seated, *self.removed]


def merged(older: Card, newer: Card, now: Moment) -> Card:
    """Join two records of one card. A fault that both hold keeps the older's start and evidence."""
    older = older.with_identity(newer.identity, now)
    episodes = {one.key: one for one in newer.episodes if not _has_ended_in(older, one, now)}
    for old in older.episodes:
        # The older may have dated a logged fault by when NVML told of it. The newer would have a second one.
        if not _has_ended_in(newer, old, now, _SAME_EVENT_SECONDS):
            episodes[old.key] = joined(old, episodes.get(old.key, old), now)
    resets = (one for one in older.resets_unix if not _is_near(one, newer.resets_unix))
    faults = (one for one in older.job_faults if not _is_near(one.unix, (f.unix for f in newer.job_faults)))
    lines = (
        line
        for line in older.kernel_log
        if not _is_near(line.unix, (one.unix for one in newer.kernel_log if one.text == line.text))
    )
    history = [*older.history, *(one for one in newer.history if one not in older.history)]
    evidence = (*older.past_evidence, *(one for one in newer.past_evidence if one not in older.past_evidence))
    # The older counts let the next reading show what has risen since, unless the newer record has seen that.
    has_seen = any(one.finding.rule == "uncorrectable_error" for one in newer.history + newer.episodes)
    first, second = (older, newer) if has_seen else (newer, older)
    proved = max(older, newer, key=lambda card: card.last_proved_unix or 0)
    return Card(
        identity=older.identity,
        episodes=tuple(episodes.values()),
        history=_bounded(history),
        past_evidence=evidence[-_MOST_PAST_EVIDENCE:],
        uncorrected={**first.uncorrected, **second.uncorrected},
        ras_events={**first.ras_events, **second.ras_events},
        error_counts=older.error_counts or newer.error_counts,
        sensors=older.sensors | newer.sensors,
        links={**older.links, **newer.links},
        ports={**older.ports, **newer.ports},
        resets_unix=tuple(sorted([*resets, *newer.resets_unix])),
        job_faults=(*faults, *newer.job_faults),
        cleared_unix={**older.cleared_unix, **newer.cleared_unix},
        has_shared_fabric=older.has_shared_fabric or newer.has_shared_fabric,
        cleared_files=older.cleared_files | newer.cleared_files,
        driver_run=older.driver_run,
        reset_at=later(older.reset_at, newer.reset_at, now),
        waiting=newer.waiting or older.waiting,
        result_ids=tuple(dict.fromkeys(older.result_ids + newer.result_ids)),
        last_proved_unix=proved.last_proved_unix,
        software=proved.software,
        earlier_software=software_before(proved.software, older, newer),
        passed_checks=proved.passed_checks,
        unproved_because=newer.unproved_because or proved.unproved_because,
        kernel_log=tuple(sorted([*lines, *newer.kernel_log])),
        holders=tuple({(one.name, one.came_unix): one for one in older.holders + newer.holders}.values()),
        unknown_fields={**older.unknown_fields, **newer.unknown_fields},
    )


def later(one: Moment | None, other: Moment | None, now: Moment) -> Moment | None:
    return one if other is None or (one and one.is_after(other, now)) else other


def software_before(latest: Software | None, *cards: Card) -> tuple[Software, ...]:
    """The last few others under which these records have passed."""
    every = dict.fromkeys(one for card in cards for one in (*card.earlier_software, card.software))
    return tuple(one for one in every if one and one != latest)[-_MOST_EARLIER_SOFTWARE:]


def _has_ended_in(card: Card, episode: Episode, now: Moment, slack_seconds: float = 0.0) -> bool:
    """Whether this record saw that very fault end, or saw a later one end by a cure that is enough."""

    def includes(ended: Cause, cause: Cause) -> bool:
        is_enough = cause.cure in {ended.cure, *lesser_cures([ended.cure])}
        is_same = ended.at.boot == cause.at.boot and abs(ended.at.seconds - cause.at.seconds) <= slack_seconds
        return is_enough and (is_same or ended.at.is_after(cause.at, now))

    ended = [one for one in card.history if one.key == episode.key]
    if episode in card.episodes or not ended:
        return False
    if episode.proofs:  # a later probe may have been easier
        same = (one.finding for one in ended if one.finding.started_unix == episode.finding.started_unix)
        return any((one.ended_unix or 0) >= episode.last_seen_unix for one in same)
    cured = [cause for one in ended for cause in one.causes.values()]
    return all(any(includes(one, cause) for one in cured) for cause in episode.causes.values())


def _is_near(unix: float, others: Iterable[float]) -> bool:
    return any(abs(unix - other) <= _SAME_EVENT_SECONDS for other in others)


def joined(older: Episode, newer: Episode, now: Moment) -> Episode:
    """Join two sightings of one fault. A cause that both have dates from the later."""
    again = {
        subject: cause
        for subject, cause in newer.causes.items()
        if subject not in older.causes or not older.causes[subject].at.is_after(cause.at, now)
    }
    finding = replace(
        older.finding,
        units=tuple(dict.fromkeys(older.finding.units + newer.finding.units)),
        software_is_new=older.finding.software_is_new and newer.finding.software_is_new,
    )
    return replace(
        older,
        finding=finding,
        last_seen_unix=max(older.last_seen_unix, newer.last_seen_unix),
        causes={**older.causes, **again},
        proofs=hardest([*older.proofs, *newer.proofs], now),
        has_failed=older.has_failed or newer.has_failed,
        suspects=tuple(dict.fromkeys(older.suspects + newer.suspects))[-MOST_SUSPECTS:],
        software=newer.software or older.software,
        untried=older.untried | newer.untried,
    )


def hardest(proofs: Iterable[Proof], now: Moment) -> tuple[Proof, ...]:
    """Drop each proof that another includes: one of its partition that is as hard, and no older."""

    def includes(one: Proof, other: Proof) -> bool:
        is_as_hard = one.partition == other.partition and one.attempt.is_as_hard_as(other.attempt)
        return is_as_hard and not other.since.is_after(one.since, now)

    kept: list[Proof] = []
    for proof in proofs:
        for other in list(kept):
            harder, easier = (other, proof) if includes(other, proof) else (proof, other)
            if includes(harder, easier):
                kept.remove(other)
                proof = replace(harder, check=harder.check or easier.check)
        kept.append(proof)
    return tuple(kept)


def owed_by_all(proofs: Iterable[Proof], card: Card, now: Moment) -> tuple[Proof, ...]:
    partitions = card.identity.partitions
    return hardest((replace(proof, partition=one.index) for proof in proofs for one in partitions), now)


def _bounded(history: Iterable[Episode]) -> tuple[Episode, ...]:
    """Lost readings go first and this week's failures last, so that lesser findings cannot push those out."""
    kept = list(history)
    lately = max((one.last_seen_unix for one in kept), default=0) - RECURRENCE_SECONDS

    def worth(episode: Episode) -> int:
        is_evidence = episode.finding.verdict == "failed" or bool(episode.suspects)
        return (episode.finding.verdict != "unknown") + (is_evidence and episode.last_seen_unix > lately)

    while len(kept) > _MOST_HISTORY:
        kept.remove(min(kept[:-1], key=worth))
    return tuple(kept)


def has_own_id(identity: Identity) -> bool:
    return bool(identity.uuid or identity.serial)


def is_same_card(one: Identity, other: Identity) -> bool:
    """The UUID goes first, since two GPUs on one board share a serial. With neither, the slot must do."""
    if one.uuid and other.uuid:
        return one.uuid == other.uuid
    if one.serial and other.serial:
        return one.serial == other.serial
    same_model = one.model == other.model or not one.model or not other.model
    return (one.address, one.vendor) == (other.address, other.vendor) and same_model


def with_known_ids(read: Identity, known: Identity) -> Identity:
    """What cannot be read just now must not cut a card off from its record."""
    if read.index is None and not read.model and not has_own_id(read):
        return replace(known, address=read.address)
    return replace(read, uuid=read.uuid or known.uuid, serial=read.serial or known.serial)
