"""The one owner of all that is known of the GPU in one slot."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import get_args

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.config.settings import Settings
from hip_exporter.health import baselines, dossier, driver_findings, latches, probe_findings
from hip_exporter.health.conditions import Conditions
from hip_exporter.health.counters import Counters, XidSource
from hip_exporter.health.drill import Drill
from hip_exporter.health.evidence import at_address, evidence_of, gather_evidence
from hip_exporter.health.journal import Journal, tell_changes
from hip_exporter.health.record import Card, Episode, Slot, merged, with_known_ids
from hip_exporter.health.rules import RULES
from hip_exporter.health.rules.rule import Observation, Presence
from hip_exporter.health.samples import Samples
from hip_exporter.health.trends import Source, Trends
from hip_exporter.health.verdict import as_configured, as_it_stands, verdict_of, while_starting
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.holders import Attribution, Pod, SlurmJob
from hip_exporter.model.probe import ProbeResult
from hip_exporter.model.sample import DriverEventKind, KernelEvent, Reading, Sample, Sampled
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.probing.schedule import tenants
from hip_exporter.probing.target import Target

_NO_READING = Reading()
_MANY_CORRECTED_XID = 92


class Gpu:
    """Others read its attributes, and change them only through its methods.

    A slot's card may have been changed while nobody watched. Until the card shows who it is, the faults on
    record are kept out of sight: for a moment after a restart, and after a reboot or a hot plug for as long
    as it takes.
    """

    def __init__(self, slot: Slot, clock: Clock, journal: Journal, *, waits: bool = True) -> None:
        self.address = slot.card.identity.address
        self.card, self.former = slot.card, slot.former
        self.drill = Drill(self.address, clock)
        self.paused_until_unix: float | None = None
        self.findings: tuple[Finding, ...] = ()  # as of the last `judge`
        self.targets: dict[int | None, Target] = {}
        self._clock, self._journal = clock, journal
        self._conditions = Conditions(waits=waits)
        self._counters, self._trends = Counters(), Trends()
        self._settings = Settings()  # as of the last `judge`
        self._is_withheld = bool(slot.card.episodes)
        self._is_gone = any("bus" in episode.causes for episode in slot.card.episodes)
        self._samples = Samples(clock)
        self._probe_is_stuck: bool | None = None
        self._cuda_lacks_fabric: bool | None = None
        self._tenants_then: frozenset[int] = frozenset()  # when CUDA last refused to start
        self._match_targets()

    @property
    def identity(self) -> Identity:
        return self.card.identity

    @property
    def sample(self) -> Sample | None:
        return self._samples.last

    @property
    def sampled_at(self) -> float:
        return self._samples.taken_at

    @property
    def reading(self) -> Reading | None:
        """The last one, while it is fresh."""
        return self._samples.reading

    @property
    def last_reading(self) -> Reading | None:
        return self._samples.last_reading

    @property
    def unproven_card(self) -> Card | None:
        """The card whose faults are out of sight until it is known to be here."""
        card = self.former or (self.card if self._is_withheld else None)
        return card if card and card.episodes else None

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings, is_known=self.reading is not None and not self.unproven_card)

    @property
    def has_pending_finding(self) -> bool:
        return self._conditions.has_pending

    @property
    def evidence(self) -> list[Document]:
        return [] if self._is_withheld else evidence_of(self.card)

    @property
    def replay_command(self) -> str | None:
        """That of the first finding on show that a probe made."""
        episodes = (self.card.episode(one.rule, one.partition) for one in self.findings if not one.drill)
        records = (episode.evidence for episode in episodes if episode and episode.evidence)
        return next((at_address(record, self.address).get("replay_command") for record in records), None)

    # Which card it is

    def identify(self, identity: Identity) -> None:
        """Take in what the card says of itself. The caller has made sure that it is this card."""
        self._is_withheld = False
        if identity != self.identity:
            self.card = replace(self.card, identity=with_known_ids(identity, self.identity))
            self._match_targets()

    def adopt(self, card: Card) -> None:
        """Take over the earlier record of the card that is here."""
        if card.identity.address != self.address:  # it cannot have moved without being reset
            card = driver_findings.after_recovery(card, self._clock.unix())
        self.card, self._is_withheld = merged(card, self.card), False
        self._match_targets()

    def doubt_card(self) -> None:
        """Set the record aside, since the power has been off and another card may be here now."""
        self.card = driver_findings.after_recovery(self.card, self._clock.unix())
        if self.former is None:
            self.former, self.card = self.card, Card(Identity(self.address, self.identity.vendor))
        self._is_withheld, self._trends = False, Trends()
        self._samples.is_lost = self._samples.last_reading = None

    def give_up_former(self) -> Card:
        assert self.former
        former, self.former = self.former, None
        return former

    def restart_counters(self) -> None:
        """What was counted belongs to the card that was here before."""
        self._counters, self._samples, self.targets = Counters(), Samples(self._clock), {}
        self._match_targets()

    def trust_card(self) -> None:
        """Take the card on record to be the one that is here, or the one that has left."""
        self._is_withheld = False
        if self.former:
            self.adopt(self.give_up_former())

    def note_presence(self, *, is_gone: bool) -> None:
        if is_gone:
            self.trust_card()
        elif self._is_gone:
            self.doubt_card()
        self._is_gone = is_gone

    def note_no_sample_is_due(self) -> None:
        """Within one boot, a card that cannot be asked is taken to be the one on record."""
        self._samples.last, self._is_withheld = None, False

    # Evidence

    def take_sample(self, sampled: Sampled, interval_seconds: float) -> None:
        sample, is_first, self._is_withheld = sampled.sample, self._samples.last_reading_unix is None, False
        self._samples.take(sampled, interval_seconds)
        self._counters.sample_errors.update({problem.source for problem in sample.problems if problem.source})
        if sample.reading is None:
            return
        if is_first:
            found = sample.identity
            self._journal.info(
                "found", gpu=self.address, vendor=found.vendor, model=found.model, uuid=found.uuid
            )
        if sample.reading.exclusive == "mig" and None in self.targets:
            self._cuda_lacks_fabric = False  # the whole GPU met that, and has left the fabric since
        self.card = baselines.after_reading(self.card, sample.identity, sample.reading)
        if not sample.reading.suspended or not self.identity.model:
            self.identify(sample.identity)
        if not sample.reading.suspended:
            self.card = driver_findings.after_start_up(self.card, self._clock.unix())
        self.card = latches.after_error_counts(self.card, sample.reading.reliability, self._clock.unix())
        if (tenants(sample.reading) or frozenset()) - self._tenants_then:
            self._cuda_lacks_fabric = False  # it has started for a job, which may keep probes away for days
        self._trends.take(sample.reading, self.sampled_at)
        self._samples.count_wired_links_as_down(self.card)
        for code, count in (sample.reading.new_xids or {}).items():
            if count or code not in self._counters.xids.counts:  # a 0 only seeds the series
                self._take_xid(KernelEvent(self.address, "xid", code, 0.0, ""), count, "nvml")

    def take_kernel_event(self, event: KernelEvent) -> None:
        self.card = dossier.with_log_line(self.card, event, self._clock.unix())
        if event.kind == "xid":
            self._take_xid(event, 1, "log")
            return
        self._counters.driver_events[event.kind] += 1
        if driver_findings.is_unasked_reset(event) and not self.paused_until_unix:
            self.card = driver_findings.after_reset_began(self.card, self._clock.unix())
        if not driver_findings.is_failed_start_up(event) or self.reading is None:  # or it has started since
            self.card = driver_findings.after_event(self.card, event, self._clock.unix())

    def explain_silence(self, event: KernelEvent) -> None:
        """Take in a fault that the kernel logged before we looked, if the GPU has given no reading since."""
        if (
            self._samples.last_reading_unix is None
            and not self.paused_until_unix
            and not self.card.episode("driver_fault")
        ):
            self.card = dossier.with_log_line(self.card, event, self._clock.unix())
            self.card = driver_findings.after_event(self.card, event, self._clock.unix(), is_old=True)

    def expect_links(self, indices: Iterable[int]) -> None:
        self.card = replace(self.card, links={**dict.fromkeys(indices), **self.card.links})
        self._samples.count_wired_links_as_down(self.card)

    def expect_no_link_to(self, addresses: Collection[str]) -> None:
        links = {index: end for index, end in self.card.links.items() if end not in addresses}
        self.card = replace(self.card, links=links)

    def take_holders(self, pods: Iterable[Pod], jobs: Iterable[SlurmJob]) -> None:
        self.card = dossier.with_holders(self.card, pods, jobs, self._clock.unix())

    def record_probe(self, result: ProbeResult, temperatures_celsius: Mapping[str, float]) -> Document | None:
        """Take in a probe, the daemon's or `check`'s. Give the evidence if it was a repeat."""
        target = self.targets.get(result.partition)
        if target is None:
            return None  # the card has been divided anew since
        result = replace(
            result, properties=result.properties and result.properties.corrected_by(self.identity)
        )
        case = target.record(result, self._clock.monotonic())
        self._counters.runtime_errors.update((failure.call, failure.name) for failure in result.call_failures)
        evidence = gather_evidence(self.identity, temperatures_celsius, case)
        card = probe_findings.after_probe(self.card, case, evidence)
        card = probe_findings.after_timeouts_beside_tenant(
            card, target.timeouts_beside_tenant, result, evidence
        )
        if result.outcome == "pass":
            hold_seconds = self._settings.health.uncorrectable_hold_seconds
            card = driver_findings.after_pass(card, hold_seconds, self._clock.unix())
        if (lacks_fabric := probe_findings.lacks_fabric(result)) is not None:
            self._cuda_lacks_fabric, self._tenants_then = lacks_fabric, tenants(self.reading) or frozenset()
        self.card = card
        return evidence if case.repeat else None

    def note_stuck_probe(self, *, is_stuck: bool) -> None:
        self._probe_is_stuck = is_stuck
        for target in self.targets.values():
            if is_stuck and target.waiting:
                evidence = gather_evidence(self.identity, {}, target.waiting)
                self.card = probe_findings.after_stuck_probe(self.card, target.waiting.first, evidence)

    def note_reached(self) -> None:
        """Another process has probed it, so it is there and has a driver, though we may not be looking."""
        self._samples.is_lost = False
        self._end(lambda episode: episode.finding.rule in ("missing", "driver_not_bound"))

    # What an operator asks

    def set_pause(self, until_unix: float | None) -> None:
        self.paused_until_unix = until_unix
        if until_unix:
            self.note_no_sample_is_due()

    def clear(self) -> list[str]:
        """End the latched findings, and those whose cause can no longer be read. Give their rules."""
        before = [*self.card.episodes, *(self.former.episodes if self.former else ())]
        if self.former:
            self.former = self.former.ending(lambda _: True, self._clock.unix())
        self._end(self._can_be_cleared)
        rules = list(dict.fromkeys(one.finding.rule for one in before if one not in self.card.episodes))
        if rules:
            self._samples.is_lost = self._cuda_lacks_fabric = None
            self.card = replace(self.card, sensors=frozenset(), links={})
            if "recurring" in rules:
                self.card = replace(self.card, cleared_unix=self._clock.unix())
            self._trends.forget()
            for target in self.targets.values():
                target.start_afresh()
                target.lone_failures.clear()
        return rules

    def follow_clock_jump(self, moved: Callable[[float], float]) -> None:
        self.card = latches.after_clock_jump(self.card, moved)

    # The verdict

    def judge(self, presence: Presence | None, settings: Settings) -> None:
        """Bring the findings up to date. With no `presence`, the bus and the driver are not consulted."""
        now_unix, reading = self._clock.unix(), self.reading
        self._settings, unready_since = settings, self._trends.fabric_unready_since
        seen = Observation(
            card=latches.after_time(self.card, settings.health, now_unix),
            settings=settings.health,
            now_unix=now_unix,
            presence=presence,
            reading=reading or _NO_READING,
            has_reading=reading is not None,
            is_lost=self._samples.is_lost if presence or reading else None,
            probe_is_stuck=self._probe_is_stuck,
            cuda_lacks_fabric=self._cuda_lacks_fabric,
            has_failed_fields=self._samples.has_failed_fields,
            trends=self._trends,
            waits=self._conditions.waits,
            lone_failures=[target.lone_failures for target in self.targets.values()],
            fabric_unready_seconds=0.0 if unready_since is None else self.sampled_at - unready_since,
            work_since=lambda rule: self._conditions.work_since(rule, self._trends.work_seconds),
        )
        self.card = self._conditions.apply(seen, settings, self.sampled_at)
        asked = seen.card.episode("reset_required")
        if asked and "action" in asked.causes and not self.card.episode("reset_required"):
            self.card = driver_findings.after_recovery(self.card, now_unix)
        if self.card.episode("missing") or self.card.episode("driver_not_bound"):
            self._note_absence()
        self.card = dossier.with_readings(self.card, self.last_reading)
        kept, episodes = self._conditions.kept, () if self._is_withheld else self.card.episodes
        found = [as_it_stands(one, settings.health, is_kept=one.finding.rule in kept) for one in episodes]
        found = as_configured(found, settings.health)
        findings = (*(map(while_starting, found) if seen.is_starting else found), *self.drill.findings())
        if findings != self.findings:
            tell_changes(self._journal, self.address, self.findings, findings, self.former)
            self.findings = findings
        is_shown = any(finding.rule == "mismatch" for finding in findings)
        for partition, target in self.targets.items():
            target.suspect = probe_findings.suspect_check(self.card, partition) if is_shown else None

    def status(self, attribution: Attribution, *, counts_driver_events: bool) -> GpuStatus:
        reading, counters, unproven = self.reading, self._counters, self.unproven_card
        kinds = get_args(DriverEventKind) if counts_driver_events and self.identity.vendor == "amd" else ()
        history = () if self._is_withheld else self.card.history
        return GpuStatus(
            identity=self.identity,
            verdict=self.verdict,
            findings=self.findings,
            ended_findings=(*(episode.finding for episode in history), *self.drill.ended),
            unproven_findings=tuple(one.finding for one in unproven.episodes) if unproven else (),
            last_failed_unix=probe_findings.last_failed_unix(self.card),
            replay_command=self.replay_command,
            reading=reading,
            fresh_until_monotonic=self._samples.fresh_until if reading else math.inf,
            sampled_unix=self._samples.last_reading_unix,
            sample_errors=dict(counters.sample_errors),
            paused_until_unix=self.paused_until_unix,
            probes=tuple(target.status for target in self.targets.values()),
            runtime_errors=tuple((*key, count) for key, count in counters.runtime_errors.items()),
            xids=counters.xids.counts.shown(self._settings.sample.interval_seconds, self._clock.monotonic()),
            last_xid=counters.xids.last_code if self.identity.vendor == "nvidia" else None,
            driver_events={kind: counters.driver_events[kind] for kind in kinds},
            pods=attribution.pods.get(self.address, ()),
            jobs=attribution.jobs.get(self.address, ()),
        )

    def _take_xid(self, event: KernelEvent, count: int, source: XidSource) -> None:
        code, now = event.code or 0, self._clock.monotonic()
        if new := self._counters.xids.add(code, count, source, now):
            self._journal.warning("xid", gpu=self.address, code=code, count=new)
            if code == _MANY_CORRECTED_XID:
                self._trends.add(Source("xid_92"), new, now)
        if count:  # even if it was counted already: only the log's line says whether some codes are fatal
            self.card = driver_findings.after_event(self.card, event, self._clock.unix())

    def _can_be_cleared(self, episode: Episode) -> bool:
        rule = RULES.get(episode.finding.rule)
        return not rule or not rule.test or rule.from_memory or episode.finding.rule in self._conditions.kept

    def _end(self, has_ended: Callable[[Episode], bool]) -> None:
        self.card = self.card.ending(has_ended, self._clock.unix())

    def _note_absence(self) -> None:
        """A neighbour may have its index now. It is tested as soon as it returns."""
        self.card = replace(self.card, identity=replace(self.identity, index=None))
        for target in self.targets.values():
            target.forget_results()

    def _match_targets(self) -> None:
        partitions = self.identity.partitions
        if [partition.index for partition in partitions] != list(self.targets):
            self.targets = {one.index: Target(one, self._clock.monotonic()) for one in partitions}
        for partition in partitions:
            self.targets[partition.index].partition = partition
