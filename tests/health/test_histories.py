"""Random histories of a node, held against a model that only knows which cards have been proved bad."""

import random

import pytest

from rigs.engine import DAY, SLOTS, WELL, Bench

CARDS = [f"card-{number}" for number in range(6)]


class Story:
    def __init__(self, seed):
        self.random, self.bench = random.Random(seed), Bench(3, disabled_rules=("recurring",))
        self.latched = {}  # by card, when its wrong answer began
        self.most_present = 3

    def readable(self):
        """The slots whose card has been read since it last moved, as a probe would have made sure."""
        self.sample()
        return [slot for slot in self.bench.cards if self.bench.node.gpus[slot].reading]

    def sample(self):
        self.most_present = max(self.most_present, len(self.bench.cards))
        self.bench.cycle(order=lambda slots: self.random.sample(sorted(slots), len(slots)))
        self.check_what_is_shown()

    def faults(self, slot):
        return [one for one in self.bench.status(slot).findings if one.rule != "awaiting_proof"]

    def wrong_answer(self):
        for slot in self.random.sample(slots := self.readable(), min(len(slots), 1)):
            self.bench.probe("exact:sm1", "exact:sm1", slot=slot)
            (began,) = {one.started_unix for one in self.faults(slot)}
            self.latched.setdefault(self.bench.cards[slot], began)

    def harmless_probes(self):
        for slot in self.readable():
            self.bench.probe(
                self.random.choice(["pass", "crash", "timeout", "interrupted"]), "pass", slot=slot
            )

    def clear(self):
        for slot in self.random.sample(slots := self.readable(), min(len(slots), 1)):
            self.bench.node.gpus[slot].clear()
            self.latched.pop(self.bench.cards[slot], None)

    def clear_node(self):
        self.sample()
        self.bench.node.expect_only_those_present()
        self.most_present = len(self.bench.cards)

    def move_cards(self):
        """Any of swapping, renumbering, removing and replacing. A reseated card gives readings again."""
        count = self.random.choice([2, 3, 3, 3, 4])
        chosen = self.random.sample(CARDS[: self.random.choice([count, 6])], count)
        self.bench.cards = dict(zip(self.random.sample(SLOTS, count), chosen, strict=True))
        self.bench.readings.clear()
        self.most_present = max(self.most_present, count)
        self.random.choice([self.sample, self.reboot, self.restart_and_sample])()

    def flaky_read(self):
        for slot in self.readable():
            self.bench.readings[self.bench.cards[slot]] = self.random.choice([None, WELL])
        self.sample()
        self.bench.readings.clear()

    def pause(self):
        self.bench.node.pause([], 30 * DAY)

    def resume(self):
        self.bench.node.resume([])

    def restart_and_sample(self):
        self.bench.restart()
        self.sample()

    def reboot(self):
        self.bench.restart(reboot=True)

    def check_what_is_shown(self):
        bench = self.bench
        for slot, card in bench.cards.items():
            if bench.status(slot).reading:
                expected = [("wrong_answer", self.latched[card])] if card in self.latched else []
                assert [(one.rule, one.started_unix) for one in self.faults(slot)] == expected
            elif not bench.status(slot).paused_until_unix:
                assert bench.verdict(slot) == ("failed" if card in self.latched else "unknown")
        assert bench.node.expected == self.most_present

    def check_what_is_stored(self):
        cards = self.bench.node.record(None).cards()
        stored = [card.identity.uuid for card in cards if card.episode("wrong_answer")]
        assert sorted(stored) == sorted(self.latched)


STEPS = [
    Story.sample,
    Story.wrong_answer,
    Story.harmless_probes,
    Story.clear,
    Story.clear_node,
    *[Story.move_cards] * 3,
    Story.flaky_read,
    Story.pause,
    *[Story.resume] * 3,
    Story.restart_and_sample,
    Story.reboot,
]


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(seed, marks=pytest.mark.endurance) for seed in range(30, 120, 30))]
)
def test_no_latch_is_lost_duplicated_or_moved_and_no_healthy_card_fails(first_seed):
    for seed in range(first_seed, first_seed + 30):
        story = Story(seed)
        for step in story.random.choices(STEPS, k=40):
            print(seed, step.__name__)
            step(story)
            story.check_what_is_stored()
