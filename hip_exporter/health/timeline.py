"""The engine's time, which no step of the wall clock disturbs."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.health.record import Card, DriverLoad, Episode, Moment, NodeRecord
from hip_exporter.model.probe import ProbeResult

_STEP_SECONDS = 2.0  # less than this is drift

Moved = Callable[[float], float]


class Timeline(Clock):
    """Hides a step of the wall clock until `take_step`, when all the times on record are moved with it."""

    def __init__(self, clock: Clock, boot: str | None) -> None:
        self.boot, self._clock = boot, clock
        self.offset = clock.unix() - clock.monotonic()  # changes only with a step

    def monotonic(self) -> float:
        return self._clock.monotonic()

    def unix(self) -> float:
        return self.before_step(self._clock.unix())

    def now(self) -> Moment:
        return Moment(self.boot, self.monotonic())

    def unix_of(self, at: Moment) -> float:
        return self.unix() - max(self.monotonic() - at.seconds, 0.0)

    def before_step(self, unix: float) -> float:
        """Give a time that the wall clock has just told, as the times on record count."""
        return unix - self.step_since(self.offset)

    def of_probe(self, result: ProbeResult) -> float:
        """Give when it finished. The wall clock may have been stepped while it waited to be delivered."""
        unix = self.before_step(result.finished_unix)
        if result.started_monotonic is None or result.boot_id != self.boot:
            return unix
        began = self.unix_of(Moment(self.boot, result.started_monotonic))
        return unix if began - _STEP_SECONDS <= unix <= self.unix() + _STEP_SECONDS else began

    def step_since(self, offset: float) -> float:
        seconds = self._clock.unix() - self._clock.monotonic() - offset
        return seconds if abs(seconds) > _STEP_SECONDS else 0.0

    def take_step(self) -> float:
        seconds = self.step_since(self.offset)
        self.offset += seconds
        return seconds


def moved_card(card: Card, moved: Moved) -> Card:
    """Move the times from which holds are measured."""

    def moved_episode(episode: Episode) -> Episode:
        suspects = tuple(replace(one, seen_unix=moved(one.seen_unix)) for one in episode.suspects)
        return replace(episode, last_seen_unix=moved(episode.last_seen_unix), suspects=suspects)

    return replace(
        card,
        episodes=tuple(map(moved_episode, card.episodes)),
        history=tuple(map(moved_episode, card.history)),
        resets_unix=tuple(map(moved, card.resets_unix)),
        job_faults=tuple(replace(one, unix=moved(one.unix)) for one in card.job_faults),
        cleared_unix={rule: moved(unix) for rule, unix in card.cleared_unix.items()},
        last_proved_unix=card.last_proved_unix and moved(card.last_proved_unix),
    )


def moved_record(record: NodeRecord, moved: Moved) -> NodeRecord:
    slots = (
        replace(
            slot, card=moved_card(slot.card, moved), former=slot.former and moved_card(slot.former, moved)
        )
        for slot in record.slots
    )
    return replace(
        record,
        slots=tuple(slots),
        removed=tuple(moved_card(card, moved) for card in record.removed),
        paused_until_unix={name: moved(end) for name, end in record.paused_until_unix.items()},
        driver_gone_since_unix={
            one: since and moved(since) for one, since in record.driver_gone_since_unix.items()
        },
        driver_loads={
            one: DriverLoad(load.id, load.came_unix and moved(load.came_unix))
            for one, load in record.driver_loads.items()
        },
    )


def times_in(record: NodeRecord) -> set[float]:
    times: set[float] = set()

    def noted(unix: float) -> float:
        times.add(unix)
        return unix

    moved_record(record, noted)
    return times


def moments_in(record: NodeRecord) -> Iterator[Moment]:
    for card in record.cards():
        yield from filter(None, [card.reset_at])
        for episode in card.episodes:
            yield from (cause.at for cause in episode.causes.values())
