"""Which card sits in which slot. It keeps each card's record with the card, wherever the card goes."""

import itertools
from collections.abc import Callable, Collection
from typing import TypeVar

from hip_exporter.config.settings import Settings
from hip_exporter.health import life
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.journal import Journal
from hip_exporter.health.record import Card, Episode, Slot, has_own_id, is_same_card, merged
from hip_exporter.health.rules import RULES
from hip_exporter.health.timeline import Timeline
from hip_exporter.model.device import Identity, Vendor

_MOST_HEALTHY_REMOVED = 64  # cards with an open fault are all kept

Change = TypeVar("Change")


class Seating:
    """The GPUs by address, and the records of cards that have left."""

    def __init__(self, removed: Collection[Card], time: Timeline, journal: Journal, *, waits: bool) -> None:
        self.gpus: dict[str, Gpu] = {}
        self.removed = list(removed)
        self.settings = Settings()  # for a GPU that has yet to be judged
        self._time, self._journal, self._waits = time, journal, waits
        # Two PCI functions can share an id. The order of sightings tells them from one card that has moved.
        self._sightings = itertools.count(1)
        self._first_sighting: dict[str, int] = {}
        self._last_sighting: dict[str, int] = {}

    def seat(self, slot: Slot) -> Gpu:
        gpu = self.gpus[slot.card.identity.address] = Gpu(
            slot, self._time, self._journal, self.settings, waits=self._waits
        )
        return gpu

    def at(self, address: str, vendor: Vendor) -> Gpu:
        """Give the GPU at an address, which is an unknown card if there was none."""
        return self.gpus.get(address) or self.seat(Slot(Card(Identity(address, vendor))))

    def unseat(self, gpu: Gpu) -> None:
        """Forget a slot. Its card's record waits for the card to come back."""
        gpu.trust_card()
        del self.gpus[gpu.address]
        self._first_sighting.pop(gpu.address, None)
        self._retire(gpu.card, self._last_sighting.pop(gpu.address, 0))

    def has_moved(self, gpu: Gpu) -> bool:
        """Whether its card has turned up elsewhere since it was last seen here."""
        return self._newer_seat(gpu.card, self._last_sighting.get(gpu.address, 0)) is not None

    def recognise(self, identity: Identity, *, is_asleep: bool = False) -> Gpu:
        """Give the GPU of a card that has said who it is, with that card's record and no other's."""
        gpu = self.at(identity.address, identity.vendor)
        if gpu.former or identity != gpu.identity:
            gpu = self._reseat(gpu, identity, is_asleep=is_asleep)
        if has_own_id(identity):
            self._last_sighting[gpu.address] = next(self._sightings)
        return gpu

    def absorb_slot(self, slot: Slot, *, is_new_boot: bool) -> None:
        """Take in a stored slot late, so that it ends as if it had been seated at our start."""
        card, gpu = slot.former or slot.card, self.gpus.get(slot.card.identity.address)
        seated = (one.former or one.card for one in self.gpus.values() if not _is_blank(one))
        if any(_is_surely_same(one.identity, card.identity) for one in (*seated, *self.removed)):
            self.absorb(card)
        elif gpu is None or _is_blank(gpu):
            gpu = self.at(card.identity.address, card.identity.vendor)
            gpu.former = card
            if not (is_new_boot or slot.former):
                gpu.trust_card()
        elif is_same_card(card.identity, (gpu.former or gpu.card).identity):
            gpu.adopt(card)
        else:
            self.absorb(self._off_slot(card))
            if gpu.card.last_proved_unix is None:
                gpu.replace_failed(card)
        if slot.former and gpu:
            gpu.adopt(slot.card)  # what happened in the slot before its card said who it is

    def absorb(self, card: Card) -> None:
        """Take in a record that was stored by another run, and was not known at our start."""
        if not (holder := self._holder_of(card.identity)):
            known = self._take_removed(card.identity)
            self.removed.append(merged(card, known, self._time.now()) if known else card)
        elif holder.former:
            holder.former = merged(card, holder.former, self._time.now())
        else:
            holder.adopt(card)

    def amend(self, identity: Identity, change: Callable[[Gpu], Change]) -> Change:
        """Apply `change` to the GPU of a card, wherever its record is. One that has left gets a stand-in."""
        holder = self._holder_of(identity)
        if holder and not holder.former:
            return change(holder)
        card = (holder.former if holder else self._take_removed(identity)) or Card(identity)
        stand_in = Gpu(Slot(card), self._time, self._journal, self.settings)
        outcome = change(stand_in)
        if holder:
            holder.former = stand_in.card
        else:
            self.removed.append(stand_in.card)
        return outcome

    def _holder_of(self, identity: Identity) -> Gpu | None:
        gpus = sorted(self.gpus.values(), key=lambda gpu: gpu.address != identity.address)
        return next(
            (gpu for gpu in gpus if _is_surely_same((gpu.former or gpu.card).identity, identity)), None
        )

    def _reseat(self, gpu: Gpu, identity: Identity, *, is_asleep: bool) -> Gpu:
        address, before = gpu.address, gpu.former or gpu.card
        expected = before.identity
        is_replaced = not is_same_card(expected, identity)
        if is_replaced:
            self._journal.info("card replaced", gpu=address, uuid=identity.uuid, serial=identity.serial)
            if gpu.former:
                self._retire(gpu.give_up_former(), self._last_sighting.pop(address, 0))
                gpu.restart_counters()
            else:
                self.unseat(gpu)
                gpu = self.at(address, identity.vendor)
        elif is_asleep and has_own_id(expected) and not has_own_id(identity):
            return gpu  # it cannot say who it is until it wakes
        else:
            gpu.trust_card()
        if not has_own_id(gpu.identity):
            self._first_sighting[address] = next(self._sightings)
            if card := self._take_removed(identity) or self._take_seated(gpu, identity, is_replaced):
                gpu.identify(identity)
                gpu.adopt(card)
            elif is_replaced:
                gpu.identify(identity)
                gpu.replace_failed(before)
        return gpu

    def _take_removed(self, identity: Identity) -> Card | None:
        cards = [card for card in self.removed if _is_surely_same(card.identity, identity)]
        card = min(cards, key=lambda card: card.identity.address != identity.address, default=None)
        if card:
            self.removed.remove(card)
        return card

    def _take_seated(self, gpu: Gpu, identity: Identity, is_replaced: bool) -> Card | None:
        """Take the record from the slot where the card was, unless that slot seems to hold its twin."""
        for other in self.gpus.values():
            if other is gpu or not is_same_card((other.former or other.card).identity, identity):
                continue
            if other.former:
                return self._off_slot(other.give_up_former())
            if is_replaced or not (other.reading and other.sample and has_own_id(other.sample.identity)):
                del self.gpus[other.address]
                self._first_sighting.pop(other.address, None)
                return self._off_slot(other.card)
        return None

    def _newer_seat(self, card: Card, last_sighting: int) -> Gpu | None:
        newer = (
            gpu
            for address, gpu in self.gpus.items()
            if self._first_sighting.get(address, 0) > last_sighting and address != card.identity.address
        )
        return next((gpu for gpu in newer if is_same_card(gpu.identity, card.identity)), None)

    def _retire(self, card: Card, last_sighting: int) -> None:
        card = self._off_slot(card)
        if seat := self._newer_seat(card, last_sighting):
            seat.adopt(card)
        elif has_own_id(card.identity) or card.episodes:
            self.removed.append(card)
            healthy = [
                one
                for one in self.removed
                if all(episode.finding.rule == life.AWAITING_PROOF for episode in one.episodes)
            ]
            if len(healthy) > _MOST_HEALTHY_REMOVED:
                self.removed.remove(healthy[0])

    def _off_slot(self, card: Card) -> Card:
        now = self._time.now()
        return life.without_cause(card, filter(_is_of_slot, card.episodes), now, self._time.unix())


def _is_blank(gpu: Gpu) -> bool:
    """Whether nothing is known of the card in a slot."""
    return not (gpu.former or gpu.last_reading or gpu.identity.model or has_own_id(gpu.identity))


def _is_of_slot(episode: Episode) -> bool:
    return episode.finding.rule in RULES and RULES[episode.finding.rule].of_slot


def _is_surely_same(one: Identity, other: Identity) -> bool:
    """A card with no id is never taken for one that has, though both have sat in one slot."""
    return has_own_id(one) == has_own_id(other) and is_same_card(one, other)
