"""Faults follow the card, and no GPU is counted twice."""

import itertools

import pytest
from msgspec.structs import replace

from hip_exporter.config.settings import GpuSettings, Settings
from hip_exporter.health.record import is_same_card
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading
from rigs.engine import HOUR, A, B, Bench, C, D, reliability


def latched(count=3):
    """card-0 has a wrong answer and an ended hang."""
    bench = Bench(count, disabled_rules=("recurring",))
    return bench.probe("timeout", "timeout", "pass", "exact:sm1", "exact:sm1")


def while_running(bench, cards):
    bench.cards = cards


def with_a_gap(bench, cards):
    bench.cards = {}
    bench.cycle().cards = cards


def while_paused(bench, cards):
    bench.node.pause([], HOUR)
    bench.cards = cards
    bench.cycle(3).node.resume([])


def while_stopped(bench, cards):
    bench.cards = cards
    bench.restart()


def while_powered_off(bench, cards):
    bench.cards = cards
    bench.restart(reboot=True)


each_way = pytest.mark.parametrize(
    "change", [while_running, with_a_gap, while_paused, while_stopped, while_powered_off]
)


@pytest.mark.endurance
@each_way
def test_whichever_way_the_cards_are_moved_each_keeps_its_own_record(change):
    for slots, order in itertools.product(itertools.permutations((A, B, C, D), 3), (1, -1)):
        bench = latched()
        began = bench.finding().started_unix
        change(bench, {slot: f"card-{number}" for number, slot in enumerate(slots)})
        bench.cycle(order=lambda slots, order=order: sorted(slots)[::order])
        for slot in slots:
            bench.probe("pass", slot=slot)
        assert [bench.rules(slot) for slot in slots] == [["wrong_answer"], [], []], slots
        assert (bench.finding(slots[0]).started_unix, bench.history(slots[0])[0]) == (began, "hang")
        assert f"--gpu {slots[0]} " in bench.node.gpus[slots[0]].evidence[0]["replay_command"]
        assert (set(bench.node.gpus), bench.node.expected, bench.node.findings) == (set(slots), 3, ())
        assert not bench.node.record(None).removed


@each_way
@pytest.mark.parametrize("slot", [A, D])
def test_a_new_card_starts_clean_and_the_old_one_brings_its_record_back(change, slot):
    bench = latched(2)
    bench.readings["new"] = reliability(uncorrected={"gfx": 9})
    change(bench, {slot: "new", B: "card-1"})
    assert (bench.cycle().history(slot), bench.node.gpus[slot].evidence) == ([], [])
    assert bench.rules(slot) == ["awaiting_proof"] * (slot == A), "the slot had failed"
    assert bench.probe("pass", slot=slot).verdict(slot) == "ok"
    assert set(bench.node.gpus) == {slot, B}

    bench.readings["card-0"] = reliability(uncorrected={"umc": 1})
    change(bench, {slot: "new", B: "card-0"})
    assert bench.cycle().probe("pass", slot=B).rules(B) == ["uncorrectable_error", "wrong_answer"]


@pytest.mark.parametrize("change", [with_a_gap, while_powered_off])
@pytest.mark.parametrize("reading", [None, Reading(suspended=True)], ids=["silent", "asleep"])
@pytest.mark.parametrize(("card", "verdict"), [("new", "ok"), ("card-0", "failed")])
def test_a_card_that_has_not_said_who_it_is_is_neither_failed_nor_ok(change, reading, card, verdict):
    bench = latched(1)
    change(bench, {A: card})
    bench.readings[card], bench.identities[card] = reading, {"uuid": None, "model": None}
    assert bench.cycle(3).verdict() == "unknown"
    bench.restart()
    assert bench.cycle().verdict() == "unknown"
    del bench.readings[card], bench.identities[card]
    assert bench.cycle().probe("pass").verdict() == verdict


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize(("ids", "verdict"), [({"card-0"}, "failed"), ({"new"}, "unknown")])
def test_during_a_pause_ids_read_from_outside_say_whether_the_fault_is_this_cards(reboot, ids, verdict):
    bench = latched(1)
    bench.node.pause([], HOUR)
    bench.restart(reboot=reboot, card_ids={A: ids})
    assert bench.cycle().verdict() == verdict


def test_an_id_that_cannot_be_read_does_not_lose_the_latch():
    bench = latched(1)
    bench.identities["card-0"] = {"uuid": None}
    bench.restart(reboot=True)
    assert (bench.cycle().rules(), bench.status().identity.uuid) == (["wrong_answer"], "card-0")


@pytest.mark.parametrize("reboot", [False, True])
def test_two_functions_that_share_an_id_keep_their_own_latches(reboot):
    bench = Bench(0)
    bench.cards = {A: "twin", B: "twin"}
    bench.cycle(2).probe("exact:sm1", "exact:sm1", slot=B).restart(reboot=reboot)
    assert [bench.cycle().verdict(slot) for slot in (A, B)] == ["ok", "failed"]
    del bench.cards[B]
    assert (bench.cycle().rules(A), bench.rules(B)) == ([], ["missing", "wrong_answer"])


def test_a_dead_card_is_missed_even_if_its_neighbour_takes_its_address():
    bench = Bench(2)
    while_powered_off(bench, {A: "card-1"})
    (short,) = bench.cycle().node.findings
    assert (short.rule, bench.verdict()) == ("missing", "ok")
    bench.node.pause([], HOUR)
    bench.restart()
    assert bench.cycle().node.findings == (short,)
    bench.node.expect_only_those_present()
    assert (bench.cycle().node.findings, bench.node.expected) == ((), 1)


def test_clear_node_forgets_a_missing_gpu_and_keeps_its_latch_for_its_return():
    bench = latched(2)
    del bench.cards[A]
    bench.cycle().node.expect_only_those_present()
    assert (list(bench.cycle().node.gpus), bench.node.expected, bench.node.findings) == ([B], 1, ())
    bench.cards[C] = "card-0"
    assert bench.cycle().prove(C).rules(C) == ["wrong_answer"]


def test_a_gpu_that_is_lost_is_missing_though_the_settings_expect_fewer():
    bench = Bench(2, settings=Settings(gpus=GpuSettings(expected=1)))
    del bench.cards[A]
    assert bench.cycle().rules() == ["missing"]


def test_the_records_of_healthy_cards_that_left_are_bounded_and_a_latch_is_never_dropped():
    bench = latched(1)
    for number in range(100):
        bench.cards[A] = f"spare-{number}"
        bench.cycle()
    assert len(bench.node.record(None).removed) == 65
    bench.cards[A] = "card-0"
    assert bench.cycle().rules() == ["wrong_answer"]


def test_a_record_that_is_read_late_joins_what_was_found_meanwhile():
    stored, bench = latched(2).node.record(None), Bench(2).cycle(2)
    bench.probe("crash", "crash").node.absorb(stored)
    assert (bench.cycle().rules(A), bench.rules(B)) == (["crash", "wrong_answer"], [])
    bench.node.gpus[A].clear()
    bench.node.absorb(stored)
    assert not bench.cycle().prove().rules()


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"address": B}, True),
        ({"uuid": "b"}, False),
        ({"uuid": None, "serial": "t"}, False),
        ({"uuid": None, "serial": None}, True),
        ({"uuid": None, "serial": None, "vendor": "nvidia"}, False),
        ({"uuid": None, "serial": None, "address": B}, False),
    ],
)
def test_which_card_is_which(changes, same):
    identity = Identity(A, "amd", uuid="a", serial="s")
    assert is_same_card(identity, replace(identity, **changes)) == same


@pytest.mark.parametrize(("reboot", "shown"), [(False, ["wrong_answer"]), (True, [])])
def test_a_card_with_no_id_shows_its_fault_before_any_sample_only_within_one_boot(reboot, shown):
    bench = Bench(0)
    bench.cards[A], bench.identities["plain"] = "plain", {"uuid": None}
    bench.cycle().probe("exact:u1", "exact:u1")
    bench.restart(reboot=reboot, card_ids={A: set()})
    assert bench.rules() == shown
