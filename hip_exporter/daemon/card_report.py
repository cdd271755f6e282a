"""Gathers all that an engine knows of one card, for `hip-exporter report`."""

import contextlib
import os
import time

import msgspec

from hip_exporter import __version__
from hip_exporter.config.settings import Settings
from hip_exporter.control.messages import CardReport, FindingReport
from hip_exporter.errors import UserError
from hip_exporter.health.evidence import evidence_of
from hip_exporter.health.node import Node
from hip_exporter.health.record import Card, merged
from hip_exporter.health.verdict import as_configured
from hip_exporter.host.gpu_ids import find_gpu
from hip_exporter.host.name import host_name as host_name
from hip_exporter.host.placement import read_placement
from hip_exporter.model.holders import Attribution


def report_on(node: Node, name: str, settings: Settings) -> CardReport:
    card = _find_card(node, name)
    gpu = next((gpu for gpu in node.gpus.values() if card is gpu.card or card is gpu.former), None)
    if gpu and card is gpu.former:  # a card whose driver does not start never says who it is
        card = merged(card, gpu.card, node.now)
    status = gpu.status(Attribution(), counts_driver_events=True) if gpu else None
    # The reading that was stored with the newest finding may be all that is left of a card.
    stored = max(
        (episode for episode in (*card.history, *card.episodes) if episode.reading),
        key=lambda episode: episode.finding.started_unix,
        default=None,
    )
    reading, reading_unix = (stored.reading, stored.finding.started_unix) if stored else (None, None)
    if gpu and gpu.last_reading and status:
        live = msgspec.structs.replace(gpu.last_reading, processes=None)
        reading, reading_unix = msgspec.to_builtins(live, str_keys=True), status.sampled_unix
    events = (
        {f"Xid {code}": count for code, count in status.xids.items()} | {**status.driver_events}
        if status
        else {}
    )
    runtimes = (one.properties.runtime_version for one in (status.probes if status else ()) if one.properties)
    return CardReport(
        host=host_name(),
        made_unix=time.time(),
        exporter_version=__version__,
        kernel_release=os.uname().release,
        runtime_version=next(runtimes, None),
        physical_slot=read_placement(settings.path.sysfs, card.identity.address).slot,
        identity=card.identity,
        verdict=status.verdict if status else None,
        findings=tuple(
            FindingReport(finding, episode.reading)
            for episode in card.episodes
            for finding in as_configured([episode.finding], settings.health)
        ),
        history=tuple(FindingReport(episode.finding, episode.reading) for episode in card.history),
        reading=reading,
        reading_unix=reading_unix,
        uncorrected={block: count for block, count in card.uncorrected.items() if count},
        events={event: count for event, count in events.items() if count},
        evidence=tuple(evidence_of(card)),
        kernel_log=msgspec.to_builtins(card.kernel_log),
        holders=msgspec.to_builtins(card.holders),
        job_faults=msgspec.to_builtins(card.job_faults),
        notes=status.notes if status else (),
    )


def _find_card(node: Node, name: str) -> Card:
    """A card that has left is found too. Its old address means the card that is there now, if one is."""
    seated = [gpu.former or gpu.card for gpu in node.gpus.values()]
    removed = node.record(None).removed[::-1]
    for cards in (seated, removed):
        board = [card for card in cards if name.strip() == card.identity.serial]
        if len(board) > 1:
            names = ", ".join(card.identity.uuid or card.identity.address for card in board)
            raise UserError(
                f"{name!r} is the serial number of a board with several GPUs: give one of {names}"
            )
        if board:
            return board[0]
    try:
        identity = find_gpu([card.identity for card in seated], name)
    except UserError as unknown:
        for card in removed:
            with contextlib.suppress(UserError):
                find_gpu([card.identity], name)
                return card
        raise unknown from None
    return next(card for card in seated if card.identity is identity)
