"""Turns the engine's record into the bytes of the state file, and back."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from hip_exporter.health.record import (
    Card,
    Cause,
    Cure,
    DriverLoad,
    DriverRun,
    Episode,
    ErrorCounts,
    Holder,
    JobFault,
    LogLine,
    Moment,
    NodeRecord,
    Proof,
    Slot,
    Software,
    Suspect,
)
from hip_exporter.model.device import Identity, Vendor
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.network import KnownPort
from hip_exporter.model.probe import Level, ProbeResult
from hip_exporter.probing.repeats import Attempt, Case
from hip_exporter.state.format import (
    FORMAT_VERSION,
    Json,
    StoredCard,
    StoredCure,
    StoredDriverLoad,
    StoredErrorCounts,
    StoredFinding,
    StoredHolder,
    StoredJobFault,
    StoredLink,
    StoredLogLine,
    StoredMoment,
    StoredPause,
    StoredPort,
    StoredProof,
    StoredSoftware,
    StoredState,
    StoredSuspect,
)
from hip_exporter.state.migrations import migrate

Stored = TypeVar("Stored", bound=Struct)


class UnusableStateError(Exception):
    def __init__(self, why: str, label: str) -> None:
        super().__init__(why)
        self.label = label


class _Versioned(Struct):
    version: int


def decode_state(data: bytes) -> tuple[NodeRecord, int]:
    """Give the record, and the format that it was stored in. Raises UnusableStateError."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise UnusableStateError(f"it has format {version}, from a newer release", "newer")
        return _read_node(migrate(msgspec.json.decode(data))), version
    except (msgspec.DecodeError, ValueError, RecursionError, KeyError, TypeError, AttributeError) as error:
        raise UnusableStateError(f"it is damaged: {error!r}", "damaged") from None


def encode_state(record: NodeRecord) -> bytes:
    stored = StoredState(
        version=FORMAT_VERSION,
        boot_id=record.boot_id,
        most_seen=record.most_seen,
        short_since_unix=record.short_since_unix,
        seated=[_write_card(slot.card, slot.former) for slot in record.slots],
        removed=[*map(_write_card, record.removed), *map(dict, record.unknown_cards)],
        pauses=[StoredPause(gpu, until) for gpu, until in record.paused_until_unix.items()],
        driver_gone_since_unix=dict(record.driver_gone_since_unix.items()),
        driver_loads=[
            StoredDriverLoad(one, load.id, load.came_unix) for one, load in record.driver_loads.items()
        ],
        kernel_log_cursor=record.kernel_log_cursor,
        clock_offset=record.clock_offset,
        clock_offset_boot=record.boot_id,
    )
    return msgspec.json.encode(_with_unknown(stored, record.unknown_fields)) + b"\n"


def _split(raw: Json, kind: type[Stored]) -> tuple[Stored, Json]:
    """Give what this release knows of an object, and the rest."""
    unknown = {key: value for key, value in raw.items() if key not in kind.__struct_fields__}
    return msgspec.convert(raw, kind), unknown


def _with_unknown(stored: Struct, unknown: Document) -> Json:
    return {**unknown, **msgspec.to_builtins(stored)}


def _as(kind: type[Stored], value: Struct) -> Stored:
    """Between a stored type and the engine's, where they have the same fields."""
    return msgspec.convert(value, kind, from_attributes=True)


def _one_of(kind: Any, text: str | None, otherwise: str | None) -> Any:
    return text if text in get_args(kind) else otherwise


def _read_node(raw: Json) -> NodeRecord:
    stored, unknown = _split(raw, StoredState)
    # A card of a vendor that only a later release knows must not cost the others their records.
    is_known = [card["identity"]["vendor"] in get_args(Vendor) for card in stored.seated + stored.removed]
    cards = list(zip(stored.seated + stored.removed, is_known, strict=True))
    seated, removed = cards[: len(stored.seated)], cards[len(stored.seated) :]
    return NodeRecord(
        boot_id=stored.boot_id,
        most_seen=stored.most_seen,
        short_since_unix=stored.short_since_unix,
        slots=tuple(_read_slot(card) for card, known in seated if known),
        removed=tuple(_read_slot(card).card for card, known in removed if known),
        paused_until_unix={pause.gpu: pause.until_unix for pause in stored.pauses},
        driver_gone_since_unix={
            vendor: stored.driver_gone_since_unix[vendor]
            for vendor in get_args(Vendor)
            if vendor in stored.driver_gone_since_unix
        },
        driver_loads={
            vendor: DriverLoad(load.id, load.came_unix)
            for load in stored.driver_loads
            for vendor in get_args(Vendor)
            if vendor == load.vendor
        },
        kernel_log_cursor=stored.kernel_log_cursor,
        # A release that does not know the offset carries it into the next boot.
        clock_offset=stored.clock_offset if stored.clock_offset_boot == stored.boot_id else None,
        unknown_fields=unknown,
        unknown_cards=tuple(card for card, known in cards if not known),
    )


def _read_slot(raw: Json) -> Slot:
    stored, unknown = _split(raw, StoredCard)
    identity, unknown_of_identity = _split(stored.identity, Identity)
    card = Card(
        identity=identity,
        episodes=tuple(map(_read_episode, stored.findings)),
        history=tuple(map(_read_episode, stored.history)),
        past_evidence=tuple(stored.past_evidence),
        uncorrected=stored.uncorrected,
        ras_events=stored.ras_events,
        error_counts=_as(ErrorCounts, stored.error_counts) if stored.error_counts else None,
        sensors=frozenset(stored.sensors),
        links={link.index: link.far_end for link in stored.links},
        ports={key: _as(KnownPort, one) for key, one in stored.ports.items()},
        resets_unix=tuple(stored.resets_unix),
        job_faults=tuple(_as(JobFault, fault) for fault in stored.job_faults),
        cleared_unix=stored.rules_cleared_unix
        | ({"recurring": stored.cleared_unix} if stored.cleared_unix else {}),
        has_shared_fabric=stored.has_shared_fabric,
        cleared_files=frozenset(stored.cleared_files),
        driver_run=DriverRun(stored.driver_boot, stored.driver_load),
        reset_at=_as(Moment, stored.reset_at) if stored.reset_at else None,
        waiting=tuple(_read_waiting(stored.waiting)),
        result_ids=tuple(stored.result_ids),
        last_proved_unix=stored.last_proved_unix,
        software=_as(Software, stored.software) if stored.software else None,
        earlier_software=tuple(_as(Software, one) for one in stored.earlier_software),
        passed_checks=tuple(stored.passed_checks),
        unproved_because=stored.unproved_because,
        kernel_log=tuple(LogLine(one.unix, one.text, one.is_fault) for one in stored.kernel_log),
        holders=tuple(Holder(one.kind, one.name, one.came_unix, one.left_unix) for one in stored.holders),
        unknown_fields=unknown | ({"identity": unknown_of_identity} if unknown_of_identity else {}),
    )
    return Slot(card, _read_slot(stored.former).card if stored.former else None)


def _write_card(card: Card, former: Card | None = None) -> Json:
    stored = StoredCard(
        identity=_with_unknown(card.identity, card.unknown_fields.get("identity", {})),
        findings=list(map(_write_episode, card.episodes)),
        history=list(map(_write_episode, card.history)),
        past_evidence=list(map(dict, card.past_evidence)),
        uncorrected=dict(card.uncorrected),
        ras_events=dict(card.ras_events),
        error_counts=_as(StoredErrorCounts, card.error_counts) if card.error_counts else None,
        sensors=sorted(card.sensors),
        links=[StoredLink(index, far_end) for index, far_end in card.links.items()],
        ports={key: _as(StoredPort, one) for key, one in card.ports.items()},
        resets_unix=list(card.resets_unix),
        cleared_unix=card.cleared_unix.get("recurring"),
        rules_cleared_unix=dict(card.cleared_unix),
        has_shared_fabric=card.has_shared_fabric,
        cleared_files=sorted(card.cleared_files),
        job_faults=[_as(StoredJobFault, fault) for fault in card.job_faults],
        driver_boot=card.driver_run.boot,
        driver_load=card.driver_run.load,
        reset_at=_as(StoredMoment, card.reset_at) if card.reset_at else None,
        waiting=[msgspec.to_builtins(case.first) for case in card.waiting],
        result_ids=list(card.result_ids),
        last_proved_unix=card.last_proved_unix,
        software=_as(StoredSoftware, card.software) if card.software else None,
        earlier_software=[_as(StoredSoftware, one) for one in card.earlier_software],
        passed_checks=list(card.passed_checks),
        unproved_because=card.unproved_because,
        kernel_log=[StoredLogLine(one.unix, one.text, one.is_fault) for one in card.kernel_log],
        holders=[StoredHolder(one.kind, one.name, one.came_unix, one.left_unix) for one in card.holders],
        former=_write_card(former) if former else None,
    )
    return _with_unknown(stored, card.unknown_fields)


def _read_waiting(probes: list[Json]) -> Iterator[Case]:
    """One that only another release can read is no finding yet, and the next probe takes its place."""
    for probe in probes:
        with contextlib.suppress(msgspec.ValidationError):
            yield Case(msgspec.convert(probe, ProbeResult))


def _read_proof(stored: StoredProof) -> Proof:
    attempt = Attempt(_one_of(Level, stored.level, "deep"), stored.seed, stored.hunt, stored.load_seconds)
    return Proof(attempt, _as(Moment, stored.since), stored.partition, stored.check)


def _write_proof(proof: Proof) -> StoredProof:
    asked, since = proof.attempt, _as(StoredMoment, proof.since)
    return StoredProof(
        asked.level, since, asked.seed, asked.hunt, asked.load_seconds, proof.partition, proof.check
    )


def _read_episode(raw: Json) -> Episode:
    stored, unknown = _split(raw, StoredFinding)
    finding = Finding(
        rule=stored.rule,
        verdict=_one_of(Verdict, stored.verdict, "unknown"),
        message=stored.message,
        ends=stored.ends,
        started_unix=stored.started_unix,
        ended_unix=stored.ended_unix,
        partition=stored.partition,
        units=tuple(stored.units),
        software_is_new=stored.software_is_new,
    )
    cures = {subject: stored.cures[subject] for subject in stored.causes}
    return Episode(
        finding=finding,
        last_seen_unix=stored.last_seen_unix,
        causes={
            subject: Cause(stored.causes[subject], _one_of(Cure, cure.kind, "person"), _as(Moment, cure.at))
            for subject, cure in cures.items()
        },
        proofs=tuple(map(_read_proof, stored.proofs)),
        has_failed=stored.has_failed,
        software=_as(Software, stored.software) if stored.software else None,
        untried=frozenset(stored.untried),
        suspects=tuple(Suspect(one.check, one.unit, one.seen_unix) for one in stored.suspects),
        evidence=stored.evidence,
        reading=stored.reading,
        unknown_fields=unknown,
    )


def _write_episode(episode: Episode) -> Json:
    finding = episode.finding
    stored = StoredFinding(
        rule=finding.rule,
        verdict=finding.verdict,
        message=finding.message,
        ends=finding.ends,
        started_unix=finding.started_unix,
        last_seen_unix=episode.last_seen_unix,
        ended_unix=finding.ended_unix,
        partition=finding.partition,
        units=list(finding.units),
        causes={subject: cause.told for subject, cause in episode.causes.items()},
        cures={
            subject: StoredCure(cause.cure, _as(StoredMoment, cause.at))
            for subject, cause in episode.causes.items()
        },
        level=max((proof.attempt.level for proof in episode.proofs), key=get_args(Level).index, default=None),
        proofs=list(map(_write_proof, episode.proofs)),
        has_failed=episode.has_failed,
        software=_as(StoredSoftware, episode.software) if episode.software else None,
        software_is_new=finding.software_is_new,
        untried=sorted(episode.untried),
        suspects=[StoredSuspect(one.check, one.unit, one.seen_unix) for one in episode.suspects],
        evidence=dict(episode.evidence) if episode.evidence else None,
        reading=None if episode.reading is None else dict(episode.reading),
    )
    return _with_unknown(stored, episode.unknown_fields)
