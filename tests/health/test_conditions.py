"""Rules on readings: each begins on evidence, and ends on nothing else."""

import pytest
from msgspec.structs import replace

from hip_exporter.model.sample import Fabric, PartitionReading, Pcie, Process, Reading
from rigs.engine import GIB, HOUR, WELL, A, B, Bench, links, reads, reliability

LONG = 45  # cycles, which outlast every wait


def at(celsius):
    return reads(temperatures_celsius={"core": 50, "memory": celsius})


def clocked(ratio, *causes, **fields):
    return reads(clocks_hertz={"core": ratio * 2e9}, throttled=dict.fromkeys(causes, True), **fields)


def under_mig(*busy_ratios):
    partitions = tuple(PartitionReading(index, busy_ratio=ratio) for index, ratio in enumerate(busy_ratios))
    return {"busy_ratio": None, "exclusive": "mig", "processes": (Process(7),), "partitions": partitions}


SICK = [
    (reliability(recovery_action="reset"), "reset_required", "failed"),
    (reliability(repair_failed=True), "reset_required", "failed"),
    (reliability(repair_pending=True), "repair_pending", "degraded"),
    (at(95), "overheated", "degraded"),
    (reads(pcie=Pcie(8, 16, 32e9, 32e9)), "narrow_link", "degraded"),
    (reads(pcie=Pcie(8, 16, 8e9, 32e9)), "narrow_link", "degraded"),
    (reads(pcie=Pcie(16, 16, 2.5e9, 32e9)), "narrow_link", "degraded"),
    (reads(links=links("up", "down")), "link_down", "degraded"),
    (reads(links=links("up", "inactive")), "link_down", "degraded"),
    (reads(links=links("up", "up", bit_error_ratio=1e-9)), "link_errors", "degraded"),
    (reliability(ecc_enabled=False), "ecc_disabled", "degraded"),
    (clocked(0.25, "external"), "slowed", "degraded"),
    (clocked(0.45, "hardware"), "slowed", "degraded"),
    (clocked(0.3, "power", power_watts=150), "slowed", "degraded"),
    (reliability(bad_pages={"retired": 63}), "worn_memory", "degraded"),
    (clocked(0.4, "thermal_memory"), "slowed", "degraded"),
    (reads(pcie=Pcie(8, None, 32e9, 32e9)), "narrow_link", "degraded"),
    (clocked(0.25, "thermal_memory", clocks_pinned=True), "slowed", "degraded"),
    (clocked(0.2, "thermal", **under_mig(0.0, 1.0)), "slowed", "degraded"),
    (reads(pcie=Pcie(1, 16, 2.5e9, 32e9), **under_mig(None, 1.0)), "narrow_link", "degraded"),
    (clocked(0.25, "external", busy_ratio=None, processes=(Process(7),)), "slowed", "degraded"),
    (reads(memory_unowned_bytes=46 * GIB), "stranded_vram", "degraded"),
]
each_sickness = pytest.mark.parametrize(("reading", "rule", "verdict"), SICK, ids=[row[1] for row in SICK])


@each_sickness
def test_each_rule_has_a_sentence_advice_a_start_and_an_end(reading, rule, verdict):
    bench = Bench()
    began = bench.read(reading).clock.unix()
    finding = bench.cycle(LONG).finding()
    assert (finding.rule, finding.started_unix, finding.kept, bench.verdict()) == (
        rule,
        began,
        False,
        verdict,
    )
    assert finding.message
    assert finding.advice
    well = reads(links=links("up", "up", bit_error_ratio=1e-15))
    assert (bench.read(well).rules(), bench.history()) == (["awaiting_proof"] * (verdict == "failed"), [rule])


def pause(bench):
    bench.node.pause([], HOUR)


def pause_and_restart(bench):
    pause(bench)
    bench.restart()


def restart_blind(bench):
    bench.read(None).restart()


@pytest.mark.endurance
@each_sickness
@pytest.mark.parametrize(
    "blind",
    [
        pause,
        pause_and_restart,
        restart_blind,
        pytest.param(lambda bench: bench.read(None), id="a failed sample"),
        pytest.param(
            lambda bench: bench.read(Reading(sensors_skipped=True)), id="fields that cannot be read"
        ),
        pytest.param(lambda bench: bench.read(Reading(suspended=True)), id="asleep"),
    ],
)
def test_not_seeing_is_no_recovery_and_moves_no_start(reading, rule, verdict, blind):
    bench = Bench().read(reading, LONG)
    began = bench.finding().started_unix
    blind(bench)
    (kept,) = [one for one in bench.cycle(LONG).status().findings if one.rule == rule]
    assert (kept.started_unix, kept.kept, bench.verdict()) == (began, True, verdict)
    assert "last read" in kept.message
    assert " reads " not in kept.message

    bench.node.resume([])
    assert bench.read(reading).finding().started_unix == began
    assert rule not in bench.history()


@each_sickness
def test_a_reboot_moves_no_start_either(reading, rule, verdict):
    bench = Bench().read(reading, LONG)
    began = bench.finding().started_unix
    bench.restart(reboot=True)
    assert bench.cycle().finding().started_unix == began


@pytest.mark.parametrize(
    ("sick", "blind"),
    [
        pytest.param(clocked(0.25, "external"), reads(busy_ratio=0), id="an idle GPU"),
        pytest.param(at(95), reads(temperatures_celsius={"core": 50}), id="the hot sensor alone is lost"),
        pytest.param(
            reliability(recovery_action="reset"), reliability(recovery_action=None), id="one field of two"
        ),
        pytest.param(
            reads(pcie=Pcie(8, 16, 32e9, 32e9)),
            reads(pcie=Pcie(1, 16, 2.5e9, 32e9), busy_ratio=0),
            id="an idle link",
        ),
        pytest.param(
            reads(memory_unowned_bytes=46 * GIB),
            reads(memory_unowned_bytes=46 * GIB, processes=(Process(7),)),
            id="a tenant beside the stranded memory",
        ),
    ],
)
def test_only_what_caused_a_finding_can_end_it_or_else_clear(sick, blind):
    bench = Bench().read(sick, LONG)
    assert not bench.node.gpus[A].clear(), "its cause is there to see"
    rule = bench.read(blind, LONG).finding().rule
    assert bench.node.gpus[A].clear() == [rule]
    assert bench.cycle().probe("pass").verdict() == "ok"


@pytest.mark.parametrize(
    "reading",
    [
        pytest.param(
            reads(memory_size_bytes=GIB, memory_used_bytes=GIB, memory_free_bytes=0), id="full VRAM"
        ),
        pytest.param(reads(new_xids={13: 1, 31: 1, 43: 1, 45: 1}), id="an application's Xids"),
        pytest.param(reads(pcie=Pcie(16, 16, 2.5e9, 32e9), busy_ratio=0), id="an idle link's speed"),
        pytest.param(reads(pcie=Pcie(1, 16, 2.5e9, 32e9), busy_ratio=0), id="an idle link's width"),
        pytest.param(
            clocked(0.02, power_watts=9, pcie=Pcie(1, 16, 2.5e9, 16e9)), id="idle, but stuck at 100%"
        ),
        pytest.param(reads(throttled={"power": True}, power_watts=700), id="a power cap"),
        pytest.param(reliability(bad_pages={"retired": 62}), id="mended"),
        pytest.param(reads(memory_unowned_bytes=GIB), id="a little unowned VRAM"),
        pytest.param(reads(memory_unowned_bytes=46 * GIB, processes=(Process(7),)), id="managed memory"),
        pytest.param(at(94), id="warm"),
        pytest.param(clocked(0.3, "power", power_watts=690), id="a power cap that costs much of the clock"),
        pytest.param(clocked(0.7, "thermal"), id="a little thermal throttling"),
        pytest.param(clocked(0.1, "external", busy_ratio=0), id="a brake on an idle GPU"),
        pytest.param(clocked(0.1, power_watts=100, clocks_pinned=True), id="a clock that was set"),
        pytest.param(clocked(0.1, busy_ratio=None, processes=(Process(7),)), id="an idle tenant under MIG"),
        pytest.param(
            clocked(0.1, "power", power_watts=100, clocks_pinned=True), id="set, and at a power limit"
        ),
        pytest.param(
            clocked(0.1, "thermal", pcie=Pcie(1, 16, 2.5e9, 32e9), **under_mig(0.0, None)),
            id="idle instances",
        ),
        pytest.param(reliability(ecc_enabled=False, ecc_expected=False), id="a desktop card with no ECC"),
        pytest.param(reads(pcie=Pcie(16, 16, 2.5e9, 2.5e9)), id="a link that can do no more"),
        pytest.param(reads(fabric=Fabric("ready", "healthy")), id="a healthy fabric"),
        pytest.param(reads(links=links("up", "up", "inactive")), id="a link that never had a peer"),
        pytest.param(reads(temperatures_celsius={"core": 50}), id="a sensor that goes quiet with no error"),
        pytest.param(Reading(sensors_skipped=True), id="left unread so that it may sleep"),
        pytest.param(Reading(suspended=True), id="asleep"),
    ],
)
def test_never_a_finding(reading):
    bench = Bench().read(reading, LONG)
    assert (bench.verdict(), bench.history()) == ("ok", [])


@pytest.mark.parametrize(
    ("vendor", "differences", "rules"),
    [
        ("amd", {}, ["slowed"]),
        ("nvidia", {}, ["slowed"]),
        ("nvidia", {"power_cap_watts": None, "throttled": WELL.throttled}, ["slowed"]),  # a GB10 has no cap
        ("nvidia", {"processes": None}, ["slowed"]),
        ("amd", {"processes": None}, []),
        ("amd", {"power_cap_watts": None}, []),
        ("nvidia", {"clocks_pinned": True}, []),
        ("nvidia", {"power_watts": 690}, []),
        ("nvidia", {"clocks_hertz": {"core": 0.9e9}}, []),
    ],
)
def test_a_busy_gpu_that_crawls_with_no_cause_is_slowed(vendor, differences, rules):
    crawling = replace(clocked(0.27, power_watts=130, processes=(Process(7),)), **differences)
    assert Bench(vendor=vendor).read(crawling, LONG).rules() == rules


def test_a_cause_must_last_without_a_break():
    assert not Bench().read(at(95), 4).rules()
    assert Bench().read(at(95), 5).rules()
    assert not Bench().read(at(95), 3).read(WELL).read(at(95), 3).rules()
    assert Bench().read(at(95), 2).read(Reading()).read(at(95), 2).rules()
    assert not Bench().read(at(95)).read(Reading(sensors_skipped=True), LONG).read(at(95)).rules()


def test_thresholds_can_be_set():
    assert Bench(overheated_margin_celsius=5, overheated_for_seconds=0).read(at(90)).rules()
    small = Bench(stranded_vram_bytes=GIB, stranded_vram_for_seconds=0)
    assert small.read(reads(memory_unowned_bytes=GIB)).rules()


@each_sickness
def test_a_site_can_turn_a_rule_off_or_change_its_severity(reading, rule, verdict):
    other = "degraded" if verdict == "failed" else "failed"
    assert Bench(disabled_rules=(rule,)).read(reading, LONG).verdict() == "ok"
    assert Bench(severity={rule: other}).read(reading, LONG).verdict() == other


def test_a_silent_gpu_is_unknown_until_it_answers():
    bench = Bench().read(None)
    assert (bench.rules(), bench.verdict()) == (["telemetry_lost"], "unknown")
    assert bench.read(WELL).verdict() == "ok"


@pytest.mark.parametrize("blind", [pause, pause_and_restart, Bench.restart])
@pytest.mark.parametrize(
    ("harm", "rule"),
    [(lambda bench: bench.cards.pop(A), "missing"), (lambda bench: bench.unbound.add(A), "driver_not_bound")],
)
def test_a_gpu_that_is_away_stays_failed_through_a_pause_or_a_restart(blind, harm, rule):
    bench = Bench(2)
    harm(bench)
    began = bench.cycle().finding().started_unix
    blind(bench)
    finding = bench.cycle(3).finding()
    assert (finding.rule, finding.started_unix, bench.verdict()) == (rule, began, "failed")
    assert not bench.rules(B)


def test_nothing_begins_during_a_pause():
    bench = Bench(2)
    pause(bench)
    bench.unbound.add(B)
    del bench.cards[A]
    assert (bench.cycle(LONG).rules(A), bench.rules(B), bench.verdict()) == ([], [], "unknown")


def test_a_flaky_sampler_does_not_push_a_fault_out_of_the_bounded_history():
    bench = Bench().read(at(95), LONG)
    for _ in range(50):
        bench.read(WELL).read(None)
    assert bench.history() == ["overheated", *["telemetry_lost"] * 19]
