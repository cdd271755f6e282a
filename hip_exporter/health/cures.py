"""What ends the cause of a finding: how each cure is seen, and how it is told."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import HealthSettings
from hip_exporter.health.record import Card, Cure, Episode, Moment, lesser_cures

_WORDS: dict[Cure, str] = {
    "gone": "when {until}",
    "reading": "when the GPU answers again",
    "reset": "when the GPU is reset or the node reboots "
    "(if a reset goes unseen, `hip-exporter clear` stands for it)",
    "recovery": "when the driver says that it has reset the GPU, or the node reboots",
    "reboot": "when the node reboots",
    "time": "after {hold} with no more of it",
    "pass": "when a probe passes that is as hard as the one that failed",
    "person": "when a person has seen to the card and runs `hip-exporter clear`, or replaces it",
}


class Signs(Struct, frozen=True):
    """What shows just now that causes may have been cured. Signs that last are on the card."""

    now: Moment
    now_unix: float
    settings: HealthSettings
    read_at: Moment | None = None  # of the reading, while it is fresh and the GPU is awake
    awaits_reset: bool = False  # the reading shows a repair that a reset would have made
    gone: Collection[tuple[str, str]] = ()  # rules and subjects whose test no longer holds
    gone_at: Moment | None = None  # if a probe has shown that, when it began
    cleared: Collection[str] = ()  # rules, by a person


def cured_at(card: Card, episode: Episode, subject: str, signs: Signs) -> Moment | None:
    """Give when a cause had its cure, or None if it still waits for it."""
    cause, now = episode.causes[subject], signs.now
    quiet_seconds = signs.now_unix - episode.last_seen_unix
    if episode.finding.rule in signs.cleared:
        return now
    match cause.cure:
        case "gone":
            return (signs.gone_at or now) if (episode.finding.rule, subject) in signs.gone else None
        case "time":
            return now if quiet_seconds > signs.settings.mismatch_hold_seconds else None
        case "pass":
            return None if episode.proofs else now
        case "person":
            return None
        case _ if cause.at.is_of_another_boot(now):
            return Moment(now.boot)
        case "reading":
            return signs.read_at if signs.read_at and signs.read_at.is_after(cause.at, now) else None
        case "reset" | "recovery" if card.reset_at and card.reset_at.is_after(cause.at, now):
            return card.reset_at
        case "reset" if signs.read_at and not signs.awaits_reset:
            # It may have been reset unseen. After the hold, the proof that follows is left to decide.
            return now if quiet_seconds >= signs.settings.uncorrectable_hold_seconds else None
    return None


def in_words(cures: Iterable[Cure], until: str, settings: HealthSettings) -> str:
    """Say what ends a finding whose causes have these cures, to follow "It ends"."""
    needed = dict.fromkeys(cures)
    included = lesser_cures(needed)
    hold = format_duration(settings.mismatch_hold_seconds)
    return ", and ".join(
        _WORDS[cure].format(until=until, hold=hold) for cure in needed if cure not in included
    )
