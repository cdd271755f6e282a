"""Keeps what a vendor's return desk asks for: readings at a fault, the kernel's words, and recent jobs.

Each function gives the card as it is afterwards.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from hip_exporter.health.record import Card, Holder, LogLine
from hip_exporter.host.driver_faults import meaning
from hip_exporter.model.holders import Pod, SlurmJob
from hip_exporter.model.sample import KernelEvent, Reading

_MOST_LINES = 40
_MOST_HOLDERS = 20


def with_readings(card: Card, last: Reading | None) -> Card:
    """Give each new fault the last reading. For a card that has gone, no later one will come."""
    for episode in card.episodes:
        if last and episode.reading is None and episode.finding.verdict != "unknown":
            document = msgspec.json.decode(msgspec.json.encode(replace(last, processes=None)))
            card = card.with_episode(replace(episode, reading=document))
    return card


def with_log_line(card: Card, event: KernelEvent, unix: float) -> Card:
    """A tenant can fault again and again, so its lines are dropped before those of the GPU's own faults."""
    is_fault = meaning(event.kind, event.code, event.text).is_fault
    lines = [*card.kernel_log, LogLine(unix, event.text, is_fault)]
    while len(lines) > _MOST_LINES:
        lines.remove(next((line for line in lines[:-1] if not line.is_fault), lines[0]))
    return replace(card, kernel_log=tuple(lines))


def with_holders(card: Card, pods: Iterable[Pod], jobs: Iterable[SlurmJob], now_unix: float) -> Card:
    """Note when each pod or job comes and goes. The card is unchanged while they stay."""
    here = {("pod", f"{pod.namespace}/{pod.name}") for pod in pods} | {("slurm_job", job.id) for job in jobs}
    before = {(holder.kind, holder.name) for holder in card.holders if holder.left_unix is None}
    if here == before:
        return card
    holders = [
        replace(holder, left_unix=holder.left_unix or now_unix)
        if (holder.kind, holder.name) not in here
        else holder
        for holder in card.holders
    ]
    holders += [Holder(kind, name, now_unix) for kind, name in sorted(here - before)]
    gone = [holder for holder in holders if holder.left_unix][:-_MOST_HOLDERS]
    return replace(card, holders=tuple(holder for holder in holders if holder not in gone))
