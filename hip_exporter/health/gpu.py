"""The one owner of all that is known of the GPU in one slot."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.health import baselines, dossier, driver_findings, life, probe_findings, software
from hip_exporter.health.conditions import Conditions
from hip_exporter.health.counters import Counters, XidSource
from hip_exporter.health.cures import Signs
from hip_exporter.health.drill import Drill
from hip_exporter.health.evidence import at_address, evidence_of, gather_evidence
from hip_exporter.health.journal import Journal, tell_changes
from hip_exporter.health.ports import excused, with_ports
from hip_exporter.health.record import Card, DriverRun, Moment, Slot, merged
from hip_exporter.health.refusals import Refusals
from hip_exporter.health.rules import RULES
from hip_exporter.health.rules.jobs import about_one_program
from hip_exporter.health.rules.links import shows_a_shared_fabric
from hip_exporter.health.rules.rule import Observation, Presence, Sibling
from hip_exporter.health.samples import Samples
from hip_exporter.health.timeline import Timeline
from hip_exporter.health.trends import Source, Trends
from hip_exporter.health.verdict import shown_findings, verdict_of, with_failures_marked
from hip_exporter.host.driver_faults import meaning
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.holders import Attribution, Pod, SlurmJob
from hip_exporter.model.probe import ProbeResult
from hip_exporter.model.sample import DriverEventKind, KernelEvent, Reading, Sample, Sampled
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.probing.repeats import Attempt, Case
from hip_exporter.probing.target import Target

_NO_READING = Reading()
_MANY_CORRECTED_XID = 92
_MOST_RESULT_IDS = 64
_RETRY_SECONDS = 10.0  # after a probe could not start, since one in a thousand cannot
_CHECKS_OF_ADDRESSING = ("integer", "registers", "cache", "memory")  # a fault in these can kill a sound job


class Surroundings(Struct, frozen=True):
    """What the node knows that bears on one GPU's verdict."""

    settings: Settings
    presence: Presence | None = None  # with none, the bus and the driver are not consulted
    siblings: Sequence[Sibling] = ()
    cards: Sequence[Card] = ()  # all that the node has a record of
    unread_state: Mapping[str, str] | None = {}


class Gpu:
    """Evidence comes in by the methods `take_*`, `note_*` and `record_probe`, and goes onto `card`.

    `judge` then runs the rules, takes each finding as far through its life as the evidence allows, and tells
    `targets` which probes are wanted. `status` gives the outcome. Others only read the attributes.

    A slot's card may have been changed while nobody watched. Until the card shows who it is, the faults on
    record are kept out of sight: for a moment after a restart, and after a reboot or a hot plug for as long
    as it takes.
    """

    def __init__(
        self, slot: Slot, time: Timeline, journal: Journal, settings: Settings, *, waits: bool = True
    ) -> None:
        self.address = slot.card.identity.address
        self.card, self.former = slot.card, slot.former
        self.drill = Drill(self.address, time)
        self.paused_until_unix: float | None = None
        self.findings: tuple[Finding, ...] = ()  # as of the last `judge`
        self.targets: dict[int | None, Target] = {}
        self.refusals = Refusals()
        self._time, self._journal = time, journal
        self._conditions = Conditions(waits=waits)
        self._counters, self._trends = Counters(), Trends()
        self._around = Surroundings(settings)  # as of the last `judge`
        self._run = DriverRun(time.boot)
        self._is_withheld = bool(slot.card.episodes)
        self._is_gone = any("bus" in episode.causes for episode in slot.card.episodes)
        self._is_unbound = bool(slot.card.episode("driver_not_bound"))
        self._samples = Samples(time)
        self._probe_is_stuck: bool | None = None
        self._blocked_since = math.inf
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
    def read_at(self) -> float:
        """When it last gave a reading."""
        return self._samples.read_at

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
        has_hidden_faults = self.unproven_card or self._around.unread_state is None
        return verdict_of(self.findings, is_known=self.reading is not None and not has_hidden_faults)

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
            self.card = self.card.with_identity(identity, self._time.now())
            self._match_targets()

    def adopt(self, card: Card) -> None:
        """Take over the earlier record of the card that is here."""
        now = self._time.now()
        card = driver_findings.in_driver_run(card, self._run, now)
        if card.identity.address != self.address:  # it cannot have moved without being reset
            card = driver_findings.after_undated_reset(card, now)
        self.card, self._is_withheld = merged(card, self.card, now), False
        self._match_targets()

    def replace_failed(self, replaced: Card) -> None:
        """A new card is the cure for its slot's faults, and proves itself as a repaired one would."""
        now = self._time.now()
        for episode in replaced.episodes:
            if episode.has_failed or episode.finding.rule == life.AWAITING_PROOF:
                owed, unix = replace(episode, proofs=()), self._time.unix()
                self.card = life.owing_proof(self.card, owed, now, now, unix, told=life.REPLACED)

    def doubt_card(self) -> None:
        """Set the record aside, since the power has been off and another card may be here now."""
        self.card = driver_findings.after_undated_reset(self.card, self._time.now())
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
        self._counters, self._samples, self.targets = Counters(), Samples(self._time), {}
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

    def note_driver(self, load_id: int | None, *, is_bound: bool | None) -> None:
        """A driver that is loaded or bound anew has reset the GPU."""
        now, self._run = self._time.now(), DriverRun(self._time.boot, load_id)
        self.card = driver_findings.in_driver_run(self.card, self._run, now)
        if is_bound and self._is_unbound:
            self.card = driver_findings.after_undated_reset(self.card, now)
            self.ask_for_probe()
        self._is_unbound = self._is_unbound if is_bound is None else not is_bound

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
        self.refusals.take_reading(sample.reading, self.sampled_at, is_whole=None in self.targets)
        self.card = baselines.after_reading(self.card, sample.identity, sample.reading)
        self.card = replace(
            self.card, ports=with_ports(self.card.ports, self.address, sample.reading.network)
        )
        if not sample.reading.suspended or not self.identity.model:
            self.identify(sample.identity)
        now, reliability = self._time.now(), sample.reading.reliability
        self.card = driver_findings.after_error_counts(self.card, reliability, now, self._time.unix())
        counts = self._trends.take(sample.reading, Moment(now.boot, self.sampled_at), self.card.error_counts)
        self.card = replace(self.card, error_counts=counts)
        self._samples.count_wired_links_as_down(self.card)
        for code, count in (sample.reading.new_xids or {}).items():
            if count or code not in self._counters.xids.counts:  # a 0 only seeds the series
                self._count_xid(code, count, "nvml")
            if count:
                self._take_event(KernelEvent(self.address, "xid", code, 0.0, ""), now)

    def take_kernel_event(self, event: KernelEvent, at: Moment, *, is_counted: bool = True) -> None:
        """Events come in the log's order. One from before the first start is judged, and not counted."""
        self.card = dossier.with_log_line(self.card, event, self._time.unix_of(at))
        if is_counted and event.kind == "xid":
            self._count_xid(event.code or 0, 1, "log")
        elif is_counted:
            self._counters.driver_events[event.kind] += 1
        if is_counted and (kind := meaning(event.kind, event.code, event.text).counts_as):
            self._trends.add(Source(kind), 1, self._time.monotonic())
        # Even an Xid that NVML has told of: only the log's line says whether some codes are fatal.
        self._take_event(event, at)

    def explain_silence(self, event: KernelEvent) -> None:
        """Take in a fault that was logged before a command looked, if the GPU has given no reading since."""
        if self._samples.last_reading_unix is None and not self.card.episode("driver_fault"):
            self.card = driver_findings.explaining_silence(
                self.card, event, self._time.now(), self._time.unix()
            )

    def ask_for_probe(self, after_seconds: float = 0.0) -> None:
        for target in self.targets.values():
            target.ask(self._time.monotonic() + after_seconds)

    def expect_links(self, indices: Iterable[int]) -> None:
        self.card = replace(self.card, links={**dict.fromkeys(indices), **self.card.links})
        self._samples.count_wired_links_as_down(self.card)

    def expect_no_link_to(self, addresses: Collection[str]) -> None:
        links = {index: end for index, end in self.card.links.items() if end not in addresses}
        self.card = replace(self.card, links=links)

    def take_holders(self, pods: Iterable[Pod], jobs: Iterable[SlurmJob]) -> None:
        self.card = dossier.with_holders(self.card, pods, jobs, self._time.unix())

    def record_probe(self, result: ProbeResult, temperatures_celsius: Mapping[str, float]) -> Document | None:
        """Take in a probe, the daemon's or `check`'s. Give the evidence if it was a repeat."""
        result = replace(
            result,
            properties=result.properties and result.properties.corrected_by(self.identity),
            finished_unix=self._time.of_probe(result),
        )
        now = self._time.monotonic()
        # A fault of a partition is the card's, though the card has been divided anew since.
        target = self.targets.get(result.partition) or Target(Partition(result.partition), now)
        target.waiting = self._waiting_on(result.partition)
        case = target.record(result, now)
        self._counters.runtime_errors.update((failure.call, failure.name) for failure in result.call_failures)
        run = self._run_of(case, temperatures_celsius)
        self.refusals.take_result(result, self.reading)
        if self.refusals.last is result and self.refusals.count == 1:
            target.ask(now + _RETRY_SECONDS)
        if result.outcome == "pass" and self.card.episodes:
            self.card = self._conditions.apply(self._observation(), self._around.settings, self.sampled_at)
            signs = replace(self._signs(self._conditions.gone), gone_at=_just_before(run.began))
            self._follow_life(signs)
        card = probe_findings.after_probe(self.card, case, run)
        card = probe_findings.after_timeouts_beside_tenant(card, target.timeouts_beside_tenant, run)
        others = [one for one in card.waiting if one.first.partition != result.partition]
        self.card = replace(card, waiting=(*others, *filter(None, [target.waiting])))
        self._follow_life(self._signs())
        return run.evidence if case.repeat else None

    def record_handed(
        self, result: ProbeResult, temperatures_celsius: Mapping[str, float]
    ) -> Document | None:
        """Take in another process's probe, and remember its id, since it may be delivered again."""
        ids = (*self.card.result_ids, *filter(None, [result.id]))
        self.card = replace(self.card, result_ids=ids[-_MOST_RESULT_IDS:])
        return self.record_probe(result, temperatures_celsius)

    def note_stuck_probe(self, *, is_stuck: bool) -> None:
        self._probe_is_stuck = is_stuck
        for case in self.card.waiting if is_stuck else ():
            self.card = probe_findings.after_stuck_probe(self.card, self._run_of(case, {}))

    def note_reached(self, at: Moment) -> None:
        """Another process has probed it, so it was there and had a driver, though we may not be looking."""
        self._samples.is_lost, now = False, self._time.now()
        absent = [one for one in self.card.episodes if one.finding.rule in ("missing", "driver_not_bound")]
        over = [one for one in absent if all(at.is_after(cause.at, now) for cause in one.causes.values())]
        self.card = life.without_cause(self.card, over, _just_before(at), self._time.unix())

    # What an operator asks

    def set_pause(self, until_unix: float | None) -> None:
        self.paused_until_unix = until_unix
        if until_unix:
            self.note_no_sample_is_due()

    def clear(self, rules: Collection[str] = (), *, forget: bool = False) -> list[str]:
        """Cure every finding, or those of these rules, unless its cause is there to see. Give their rules.

        What is known of the card stays. `forget` drops the links, ports and sensors that it used to have.
        """
        before = self._open_rules()
        chosen = [rule for rule in before if rule in (rules or before) and rule != life.AWAITING_PROOF]
        if life.AWAITING_PROOF in rules:
            self.card = life.with_easiest_proof(self.card, self._time.now())
        if forget:
            self.card = replace(self.card, sensors=frozenset(), links={}, ports=excused(self.card.ports))
        self._count_afresh(chosen)
        self.judge(self._around)

        def is_in_sight(name: str) -> bool:
            rule = RULES.get(name)
            return bool(
                rule and rule.test and name not in self._conditions.kept and not (forget and rule.from_memory)
            )

        if self.former:
            self.former = life.after_signs(self.former, self._signs(cleared=chosen))
        self._follow_life(self._signs(cleared=[rule for rule in chosen if not is_in_sight(rule)]))
        self.judge(self._around)
        return [rule for rule in chosen if rule not in self._open_rules()]

    def proofs_owed(self) -> list[Attempt]:
        """The probes that its findings wait for."""
        return life.proofs_owed(self.card, self.targets, [finding.rule for finding in self.findings])

    # The verdict

    def judge(self, around: Surroundings) -> None:
        """Bring the findings up to date."""
        self._around, health = around, around.settings.health
        is_blocked = around.presence and around.presence.is_blocked
        self._blocked_since = min(self._blocked_since, self._time.monotonic()) if is_blocked else math.inf
        seen = self._observation()
        self.card = self._conditions.apply(seen, around.settings, self.sampled_at)
        if seen.reading.reliability.recovery_action == "none":
            read_since = Moment(seen.now.boot, self._samples.read_since)
            self.card = driver_findings.after_request_taken_back(self.card, read_since, seen.now)
        if shows_a_shared_fabric(seen):
            self.card = replace(self.card, has_shared_fabric=True)
        self.card = dossier.with_readings(self.card, self.last_reading)
        self._follow_life(self._signs(self._conditions.gone))
        if self.card.episode("missing") or self.card.episode("driver_not_bound"):
            self._note_absence()
        found = shown_findings(self.card, health, self._conditions.kept, is_starting=seen.is_starting)
        findings = (*(() if self._is_withheld else found), *self.drill.findings())
        if findings != self.findings:
            tell_changes(self._journal, self.address, self.findings, findings, self.former)
            self.findings = findings
        self._brief_targets()

    def status(self, attribution: Attribution, *, counts_driver_events: bool) -> GpuStatus:
        reading, counters, unproven = self.reading, self._counters, self.unproven_card
        kinds = get_args(DriverEventKind) if counts_driver_events and self.identity.vendor == "amd" else ()
        kinds += ("unknown",) * (counts_driver_events and self.identity.vendor != "cpu")
        history = () if self._is_withheld else self.card.history
        return GpuStatus(
            identity=self.identity,
            verdict=self.verdict,
            findings=self.findings,
            ended_findings=(*(episode.finding for episode in history), *self.drill.ended),
            unproven_findings=tuple(one.finding for one in unproven.episodes) if unproven else (),
            last_failed_unix=probe_findings.last_failed_unix(self.card),
            last_proved_unix=None if self._is_withheld else self.card.last_proved_unix,
            notes=self._notes(),
            replay_command=self.replay_command,
            reading=reading,
            fresh_until_monotonic=self._samples.fresh_until if reading else math.inf,
            sampled_unix=self._samples.last_reading_unix,
            sample_errors=dict(counters.sample_errors),
            paused_until_unix=self.paused_until_unix,
            probes=tuple(target.status for target in self.targets.values()),
            runtime_errors=tuple((*key, count) for key, count in counters.runtime_errors.items()),
            xids=counters.xids.counts.shown(
                self._around.settings.sample.interval_seconds, self._time.monotonic()
            ),
            last_xid=counters.xids.last_code if self.identity.vendor == "nvidia" else None,
            driver_events={kind: counters.driver_events[kind] for kind in kinds},
            pods=attribution.pods.get(self.address, ()),
            jobs=attribution.jobs.get(self.address, ()),
        )

    def _observation(self) -> Observation:
        around, reading, unready_since = self._around, self.reading, self._trends.fabric_unready_since
        return Observation(
            card=self.card,
            settings=around.settings.health,
            now=self._time.now(),
            now_unix=self._time.unix(),
            presence=around.presence,
            reading=reading or _NO_READING,
            has_reading=reading is not None,
            is_lost=self._samples.is_lost if around.presence or reading else None,
            probe_is_stuck=self._probe_is_stuck,
            refusal=self.refusals.last,
            refusals=self.refusals.count,
            siblings=around.siblings,
            unread_state=around.unread_state,
            has_failed_fields=self._samples.has_failed_fields,
            trends=self._trends,
            waits=self._conditions.waits,
            lone_failures=[target.lone_failures for target in self.targets.values()],
            fabric_unready_seconds=0.0 if unready_since is None else self.sampled_at - unready_since,
            blocked_seconds=max(self._time.monotonic() - self._blocked_since, 0),
            work_since=lambda rule: self._conditions.work_since(rule, self._trends.work_seconds),
        )

    def _signs(self, gone: Collection[tuple[str, str]] = (), cleared: Collection[str] = ()) -> Signs:
        now, is_read = self._time.now(), self.reading is not None and not self.reading.suspended
        return Signs(
            now,
            self._time.unix(),
            self._around.settings.health,
            read_at=Moment(now.boot, self.sampled_at) if is_read else None,
            awaits_reset=bool(self.reading and self.reading.reliability.repair_pending),
            gone=gone,
            cleared=cleared,
        )

    def _follow_life(self, signs: Signs) -> None:
        """Take each finding as far towards its end as the evidence allows."""
        if not self.card.episodes:
            return
        around = self._around
        cards = [self.card, *(one for one in around.cards if one.identity != self.identity)]
        card = probe_findings.after_trials(self.card, cards, signs.now, self._suspects_since_unix())
        card = software.after_passes_on(card, cards)
        is_starting = around.presence is not None and around.presence.is_starting
        card = life.after_signs(with_failures_marked(card, signs.settings, is_starting=is_starting), signs)
        if signs.read_at and (
            why := self.refusals.why_never_probed(card, cards, self.reading, around.settings, self.sampled_at)
        ):
            card = life.with_readings_for_proof(card, why)
        self.card = card

    def _brief_targets(self) -> None:
        shown = {finding.rule for finding in self.findings if not finding.drill}
        awaiting = self.card.episode(life.AWAITING_PROOF)
        for partition, target in self.targets.items():
            target.waiting = self._waiting_on(partition)
            owed = life.proofs_owed(self.card, [partition], shown)
            cured = awaiting and tuple(cause.at for cause in awaiting.causes.values())
            target.expect(owed, news=cured and (cured, len(owed)))
            suspect = probe_findings.suspect_check(self.card, partition) if "mismatch" in shown else None
            if suspect is None and "crashing_jobs" in shown:
                suspect = _CHECKS_OF_ADDRESSING[target.hunts % len(_CHECKS_OF_ADDRESSING)]
            target.set_suspect(suspect)

    def _take_event(self, event: KernelEvent, at: Moment) -> None:
        unix = self._time.unix_of(at)
        if event.kind == "reset" and not event.is_asked_for and not self.paused_until_unix:
            self.card = driver_findings.after_reset_began(self.card, unix)
        self.card = driver_findings.after_event(self.card, event, at, unix, self._time.now())
        if meaning(event.kind, event.code, event.text).fault_class in driver_findings.ASKS_FOR_A_PROBE:
            self.ask_for_probe()
        self._follow_life(self._signs())  # so that a fault after a cure is a new one, however late we read

    def _count_xid(self, code: int, count: int, source: XidSource) -> None:
        now = self._time.monotonic()
        if new := self._counters.xids.add(code, count, source, now):
            self._journal.warning("xid", gpu=self.address, code=code, count=new)
            if code == _MANY_CORRECTED_XID:
                self._trends.add(Source("xid_92"), new, now)

    def _run_of(self, case: Case, temperatures_celsius: Mapping[str, float]) -> probe_findings.Run:
        result, now = case.repeat or case.first, self._time.now()
        evidence = gather_evidence(self.identity, temperatures_celsius, case)
        return probe_findings.Run(result, evidence, began(result, now), now, self._suspects_since_unix())

    def _suspects_since_unix(self) -> float:
        return self._time.unix() - self._around.settings.health.mismatch_hold_seconds

    def _waiting_on(self, partition: int | None) -> Case | None:
        return next((case for case in self.card.waiting if case.first.partition == partition), None)

    def _open_rules(self) -> list[str]:
        episodes = (*self.card.episodes, *(self.former.episodes if self.former else ()))
        return list(dict.fromkeys(episode.finding.rule for episode in episodes))

    def _count_afresh(self, rules: Collection[str]) -> None:
        """What has been counted towards these findings must not raise them again."""
        known = [RULES[rule] for rule in rules if rule in RULES]
        cleared_unix = {**self.card.cleared_unix, **dict.fromkeys(rules, self._time.unix())}
        self.card = replace(self.card, cleared_unix=cleared_unix)
        if "state_unreadable" in rules:
            self.card = replace(self.card, cleared_files=frozenset(self._around.unread_state or ()))
        if any(rule.of_probe for rule in known):
            self.card = replace(self.card, waiting=())
        if any(rule.test for rule in known):
            self._trends.forget()
            self.card = replace(self.card, error_counts=None)
            self.refusals = Refusals()
        for target in self.targets.values() if rules else ():
            target.start_afresh()
            if "recurring" in rules:
                target.lone_failures.clear()

    def _notes(self) -> tuple[str, ...]:
        why = self.card.unproved_because
        stood_in = why and f"It returned to service on fresh readings, with no probe, since {why}."
        return tuple(filter(None, (stood_in, about_one_program(self.card, self._time.unix()))))

    def _note_absence(self) -> None:
        """A neighbour may have its index now. It is tested as soon as it returns."""
        self.card = replace(self.card, identity=replace(self.identity, index=None), waiting=())
        for target in self.targets.values():
            target.forget_results()

    def _match_targets(self) -> None:
        partitions = self.identity.partitions
        if [partition.index for partition in partitions] != list(self.targets):
            self.targets = {one.index: Target(one, self._time.monotonic()) for one in partitions}
        for partition in partitions:
            self.targets[partition.index].partition = partition


def began(result: ProbeResult, now: Moment) -> Moment:
    seconds = now.seconds if result.started_monotonic is None else result.started_monotonic
    return Moment(result.boot_id or now.boot, seconds)


def _just_before(probe_began: Moment) -> Moment:
    """The date for a cure that a probe shows, so that the same probe may be its proof."""
    return replace(probe_began, seconds=math.nextafter(probe_began.seconds, 0))
