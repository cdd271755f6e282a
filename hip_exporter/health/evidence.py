"""Makes the record of a failed probe that goes back to the vendor with the card."""

import shlex
from collections.abc import Mapping

import msgspec

from hip_exporter import __version__
from hip_exporter.health.record import Card
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Document, Evidence
from hip_exporter.probing.repeats import Case


def gather_evidence(identity: Identity, temperatures_celsius: Mapping[str, float], case: Case) -> Document:
    """It is plain JSON from here on, so that no later change to our types can make it unreadable."""
    replay = _replay_command(identity, case)
    evidence = Evidence(__version__, identity, temperatures_celsius, case.first, case.repeat, replay)
    return msgspec.json.decode(msgspec.json.encode(evidence), type=dict[str, object])


def _replay_command(identity: Identity, case: Case) -> str:
    words = ["hip-exporter", "check", "--probe-only", "--gpu", identity.address]
    words += ["--level", str(case.first.level), "--seed", str(case.first.seed)]
    words += ["--hunt", case.first.hunt] if case.first.hunt else []
    if injection := case.first.injection:
        words += ["--inject", injection.kind, "--inject-check", injection.check]
        words += ["--inject-unit", injection.unit] if injection.unit else []
    return shlex.join(words)


def evidence_of(card: Card) -> list[Document]:
    """That of the open findings, and then of the last few that ended."""
    records = [*(episode.evidence for episode in card.episodes if episode.evidence), *card.past_evidence]
    return [at_address(record, card.identity.address) for record in records]


def at_address(evidence: Document, address: str) -> Document:
    """Point the replay at the slot that the card is in now, or it would test another card."""
    words = str(evidence.get("replay_command")).split(" ")
    if "--gpu" not in words[:-1]:
        return evidence
    words[words.index("--gpu") + 1] = address
    return {**evidence, "replay_command": " ".join(words)}
