"""Faults that show only over time, or beside what the card and its peers had."""

import pytest
from msgspec.structs import replace

from hip_exporter.health.record import NodeRecord
from hip_exporter.model.probe import CheckResult
from hip_exporter.model.sample import Links, Pcie, Problem, Reading
from rigs.engine import DAY, SLOTS, WELL, A, B, Bench, links, reads, reliability


def link_counts(kind):
    return lambda count: reads(links=links("up", far_end=B, errors={kind: count}))


COUNTERS = [
    (link_counts("crc"), 60_000, "link_errors", f"NVLink 0 to {B} had 60,000 CRC errors"),
    (link_counts("symbol"), 1, "link_errors", "symbol errors"),
    (link_counts("recovery"), 3, "link_errors", "3 recoveries"),
    (lambda count: reads(pcie=Pcie(errors={"fatal": count})), 1, "link_errors", "The PCIe link had 1 fatal"),
    (lambda count: reads(pcie=Pcie(replays=count)), 310, "link_errors", "310 replays"),
    (lambda count: reliability(corrected={"gfx": count}), 1000, "corrected_errors", "1,000 corrected"),
]
each_counter = pytest.mark.parametrize(("reading", "limit", "rule", "told"), COUNTERS)
OLD = 5_000_000


@each_counter
def test_a_counter_must_reach_its_limit_within_ten_minutes(reading, limit, rule, told):
    def after(*rises, cycles=1):
        bench = Bench()
        bench.restart(reboot=True)
        bench.read(reading(OLD))
        for rise in rises:
            bench.read(reading(OLD + rise), cycles)
        return bench

    assert (after(limit - 1, limit).finding().rule, after(limit - 1).rules()) == (rule, [])
    assert told in after(limit).finding().message
    assert not after(limit - 1, 2 * limit - 2, cycles=41).rules(), "as many, but slowly"
    assert not after(-OLD).rules(), "a counter that was reset"


@each_counter
@pytest.mark.parametrize("unwatched", ["unread", "stopped", "stopped, and reads its state slowly"])
@pytest.mark.parametrize(("seconds", "windows"), [(60, 1), (DAY - 100, 144)])
def test_a_storm_that_must_have_come_while_nobody_watched_is_found(
    reading, limit, rule, told, unwatched, seconds, windows
):
    def after(rise):
        bench = Bench()
        bench.restart(reboot=True)
        record = bench.read(reading(OLD)).node.record(None)
        bench.clock.now += seconds
        if unwatched == "stopped":
            bench.restart()
        elif unwatched != "unread":
            bench.start(NodeRecord())
            bench.read(reading(OLD + rise)).node.absorb(record)
        return bench.read(reading(OLD + rise))

    most_that_is_no_storm = (limit - 1) * windows
    assert not after(most_that_is_no_storm).rules()
    found = after(most_that_is_no_storm + 1)
    assert told in found.finding().message
    assert found.node.gpus[A].clear() == [rule]
    found.restart()
    assert not found.cycle(2).rules()


@each_counter
def test_only_an_hour_of_work_ends_a_storm(reading, limit, rule, told):
    bench = Bench().read(reading(0)).read(reading(limit))
    bench.readings["card-0"] = replace(reading(limit), busy_ratio=0)
    bench.cycle(70, seconds=60).restart()
    bench.readings["card-0"] = reading(limit)
    assert bench.cycle(55, seconds=60).rules() == [rule]
    assert not bench.cycle(10, seconds=60).rules()


def test_xid_92_is_the_drivers_word_for_a_storm():
    assert Bench().kernel_says("xid", 92).rules() == ["corrected_errors"]


@pytest.mark.parametrize(("drops", "rules"), [(2, []), (3, ["link_errors"])])
def test_a_link_that_flaps_is_named_though_it_is_never_down_for_long(drops, rules):
    bench = Bench()
    for _ in range(drops):
        bench.read(reads(links=links("up", "inactive"))).read(WELL)
    assert bench.rules() == rules


def test_a_dead_link_is_named_with_the_far_end_that_it_had_until_clear_accepts_its_loss():
    bench = Bench().read(reads(links=links("up", "up", far_end="switch")))
    bench.read(reads(links=links("up", "inactive"))).restart()
    assert bench.cycle(5).finding().message == "NVLink 1 to a switch last read as down."
    assert bench.status().reading.links.states == {"up": 1, "down": 1}
    assert (bench.node.gpus[A].clear(), bench.cycle(10).rules()) == ([], ["link_down"])
    assert bench.node.gpus[A].clear(forget=True) == ["link_down"]
    assert not bench.cycle(10).rules()


NONE, ALL = ("inactive",) * 4, ("up",) * 4
UNLISTED = Links(none_listed=True)


@pytest.mark.parametrize(("now", "is_down"), [(UNLISTED, True), pytest.param(Links(), False, id="unseen")])
def test_links_that_the_driver_no_longer_lists_are_down(now, is_down):
    bench = Bench().read(reads(links=now), 6)
    assert bench.rules() == ["link_down"] * is_down
    assert bench.status().reading.links.states == ({"up": 0, "down": 2} if is_down else {})
    assert not bench.read(WELL).rules()


def test_a_link_to_a_gpu_under_mig_is_off_and_not_down():
    bench = Bench(2).read(reads(links=links("up", far_end=B)))
    bench.read(reads(links=Links(), exclusive="mig"), slot=B).read(reads(links=links("inactive")), 6)
    assert not bench.rules()


@pytest.mark.parametrize(
    ("model", "own", "peers", "is_down"),
    [
        ("H100", NONE, [links(*ALL, far_end="switch")] * 3, True),
        ("H100", ("up", "up", "up", "inactive"), [links(*ALL)] * 3, True),
        ("H100", NONE, [links(*ALL, far_end="switch")], True),
        pytest.param("H100", None, [links(*ALL, far_end="switch")] * 3, True, id="none is listed"),
        pytest.param("H100", None, [UNLISTED] * 3, False, id="none is listed on any"),
        pytest.param("H100", NONE, [], False, id="alone"),
        pytest.param("H100", NONE, [links(*NONE)] * 3, False, id="none has links"),
        pytest.param("H100", NONE, [links(*ALL, far_end=B)] * 2, False, id="beside a bridged pair"),
        pytest.param("A100 80GB PCIe", NONE, [links(*ALL)] * 3, False, id="a card that may lack a bridge"),
        pytest.param("V100", NONE, [links("up", "up", "inactive", "up")] * 3, False, id="part of a mesh"),
    ],
)
def test_links_that_were_never_up_are_held_against_like_gpus(model, own, peers, is_down):
    bench = Bench(0)
    for slot, each in zip(SLOTS, [links(*own) if own else UNLISTED, *peers], strict=False):
        bench.cards[slot], bench.readings[slot], bench.identities[slot] = (
            slot,
            reads(links=each),
            {"model": model},
        )
    assert bench.cycle(6).rules() == ["link_down"] * is_down


@pytest.mark.parametrize(
    ("left", "problems"),
    [(Reading(), ()), (reads(power_watts=None), (Problem("field", "power: EIO"),))],
    ids=["all of them", "one, with an error"],
)
def test_sensors_that_stop_for_ten_intervals_are_lost_even_across_a_restart(left, problems):
    bench = Bench()
    bench.problems["card-0"] = problems
    assert not bench.read(left, 9).read(WELL).read(left, 9).rules()
    bench.restart()
    assert "power" in bench.cycle(12).finding().message
    assert not bench.read(WELL).rules()


def test_a_sensor_that_another_driver_does_not_offer_is_not_lost():
    bench = Bench()
    bench.identities["card-0"], bench.problems["card-0"] = {"driver_version": "2"}, (Problem("field", "fan"),)
    assert not bench.read(reads(power_watts=None), 20).rules()


def test_timeouts_beside_a_tenant_count_only_in_a_row():
    bench = Bench().probe("held_up", "held_up", "pass", "held_up", "inconclusive", "held_up")
    assert not bench.rules()
    assert (bench.probe("held_up").rules(), bench.verdict()) == (["unresponsive"], "degraded")
    assert not bench.probe("pass").rules()


def test_a_slow_unit_stands_until_a_probe_as_deep_finds_none():
    slow = {"checks": (CheckResult("sustained", "pass", slow_units={"sm3": 50.0}),), "level": "deep"}
    bench = Bench().probe("pass", **slow)
    first = bench.finding()
    assert (first.rule, first.units) == ("slow_unit", ("sm3",))
    assert bench.probe("pass", **slow).probe("pass", level="standard").finding() == first
    assert not bench.probe("pass", level="deep").rules()


def reset(bench):
    bench.kernel_says("reset")


def hang(bench):
    bench.probe("timeout", "timeout").kernel_says("xid", 119).probe("pass").restart(reboot=True)


def drop_off(bench):
    card = bench.cards.pop(A)
    bench.cycle().cards[A] = card


@pytest.mark.parametrize("episode", [reset, hang, drop_off])
@pytest.mark.parametrize(("count", "days_apart", "recurs"), [(3, 1, True), (2, 1, False), (4, 4, False)])
def test_three_episodes_in_a_week_are_a_finding_though_each_ended(episode, count, days_apart, recurs):
    bench = Bench()
    for _ in range(count):
        bench.cycle(seconds=days_apart * DAY)
        episode(bench)
        bench.cycle().probe("pass").restart()
    assert bench.cycle().rules() == ["recurring"] * recurs
    assert not bench.cycle(seconds=7 * DAY).rules()


def test_clear_gives_a_clean_slate_and_resets_during_a_pause_are_the_operators():
    bench = Bench().kernel_says("reset").kernel_says("reset").cycle().kernel_says("reset")
    assert bench.node.gpus[A].clear() == ["recurring"]
    bench.cycle().node.pause([], 60)
    assert not bench.kernel_says("reset").kernel_says("reset").kernel_says("reset").cycle(5).rules()


@pytest.mark.parametrize(("passes_between", "rules"), [(5, ["recurring"]), (10, [])])
def test_probes_that_often_fail_once_are_a_finding_until_twenty_have_passed(passes_between, rules):
    bench = Bench().probe(*["crash", "pass", *["pass"] * passes_between] * 3)
    assert bench.rules() == rules
    assert not bench.probe(*["pass"] * 20).rules()


def test_recurring_is_the_cards_own_and_outlasts_lesser_findings():
    switch, bench = Bench(), Bench()
    for _ in range(3):
        switch.kernel_says("sxid", 22003).restart(reboot=True)
        switch.cycle().prove()
        hang(bench)
        bench.cycle(2).prove()
    for _ in range(25):
        bench.read(reliability(repair_pending=True)).read(WELL)
    assert (switch.rules(), bench.rules()) == ([], ["recurring"])
