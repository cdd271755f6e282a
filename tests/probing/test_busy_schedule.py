"""The schedule of a GPU with a queue of jobs: gaps, turns and the deep level."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings
from hip_exporter.host.stopwatch import Lap
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.probe import CheckResult, Finished, Skip, Turn
from hip_exporter.model.sample import PartitionReading, Process, Reading
from hip_exporter.probing.deadline import Deadline
from hip_exporter.probing.outcome import conclude
from hip_exporter.probing.schedule import (
    Occupancy,
    Situation,
    Timetable,
    observe,
    permit,
    seconds_to_launch,
    turn_of,
)
from hip_exporter.probing.target import Target
from hip_exporter.supervisor import Ending
from rigs.probe_worker import probe_request

GIB = 1 << 30
DEFAULTS = ProbeSettings()


def card(used_gib, *pids, partition_gib=None):
    parts = () if partition_gib is None else (PartitionReading(None, 20 * GIB, partition_gib * GIB),)
    memory = {"memory_used_bytes": used_gib * GIB, "memory_free_bytes": (80 - used_gib) * GIB}
    return Reading(**memory, processes=tuple(map(Process, pids)), partitions=parts)


FREE, HELD = card(0), card(10, 7)


def decide(looks, *, has_scheduler=True, awaits_proof=False, **settings):
    occupancy = Occupancy()
    for now, reading, allocated in looks:
        occupancy = observe(occupancy, reading, allocated, now)
    situation = Situation(
        Identity("0000:05:00.0", "nvidia"),
        reading,
        occupancy,
        has_scheduler=has_scheduler,
        awaits_proof=awaits_proof,
    )
    decision = permit(ProbeSettings(**settings), situation, now)
    return decision.reason if isinstance(decision, Skip) else decision


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ([(0, HELD, True), (1, FREE, False)], "standard"),
        ([(0, HELD, True), (1, HELD, False)], "busy"),
        ([(0, HELD, True), (1, HELD, False), (2, FREE, False)], "standard"),
        ([(0, FREE, True), (1, HELD, False), (2, FREE, False)], "standard"),
        ([(0, HELD, True), (1, FREE, True)], "busy"),
        ([(0, HELD, True), (1, FREE, None)], "busy"),
        ([(0, HELD, True), (1, FREE, None), (2, FREE, False)], "standard"),
        ([(0, HELD, True), (1, None, False), (2, FREE, False)], "standard"),
        ([(0, HELD, True), (1, HELD, False), (2, Reading(), False), (3, FREE, False)], "standard"),
        ([(0, HELD, True), (1, FREE, False), (40, Reading(), False), (41, FREE, False)], "busy"),
        ([(0, HELD, False), (1, FREE, False)], "busy"),
        ([(0, HELD, True), (1, FREE, False), (2, card(1, 8), False), (3, FREE, False)], "busy"),
        ([(0, HELD, True), (1, FREE, False), (31, FREE, False)], "deep"),
    ],
)
def test_only_a_schedulers_release_spares_the_wait(looks, expected):
    assert decide(looks) == expected


@pytest.mark.parametrize(
    ("reading", "allocated", "otherwise", "expected"),
    [
        (FREE, False, "busy", "standard"),
        (Reading(suspended=True), False, "suspended", "standard"),
        (Reading(suspended=True), True, "suspended", "suspended"),
        (HELD, False, "busy", "busy"),
    ],
)
def test_a_proof_waits_only_for_tenants(reading, allocated, otherwise, expected):
    looks = [(0, HELD, False), (1, reading, allocated)]
    assert (decide(looks), decide(looks, awaits_proof=True)) == (otherwise, expected)


def test_a_job_that_only_its_processes_show_has_no_gaps():
    assert decide([(0, HELD, True), (1, FREE, False)], has_scheduler=False) == "busy"


@pytest.mark.parametrize(
    ("has_scheduler", "interval", "expected"),
    [(True, None, "deep"), (False, None, "standard"), (False, 60.0, "deep"), (True, 0.0, "standard")],
)
def test_deep_needs_a_scheduler_or_the_setting(has_scheduler, interval, expected):
    assert decide([(0, FREE, False)], has_scheduler=has_scheduler, deep_interval_seconds=interval) == expected


@given(st.floats(0, 1), st.floats(0, 1))
def test_deep_is_due_once_a_day_and_quick_probes_do_not_move_it(phase, chance):
    fresh = Timetable(0, phase=phase)
    assert fresh.after("quick", 300, chance).deep_due(DEFAULTS) == 86400 * phase
    assert 77_759 <= fresh.after("deep", 0, chance).after("standard", 9, chance).deep_due(DEFAULTS) <= 95_041


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ([card(77, 7)], HELD, "quick"),
        ([card(79, 7)], HELD, "low_memory"),
        ([card(79, 7), None], HELD, "low_memory"),
        ([card(79, 7)], card(10, 7, 8), "low_memory"),
        ([card(79, 6)], HELD, "quick"),
        ([card(19, 7, partition_gib=19)], card(30, 7, partition_gib=1), "low_memory"),
    ],
)
def test_steady_leaves_room_for_the_most_that_the_tenant_has_held(earlier, later, expected):
    looks = [*((0, reading, True) for reading in earlier), (15, later, True), (315, later, True)]
    assert decide(looks, when="steady") == expected


@pytest.mark.parametrize(
    ("interval", "budget", "period", "seconds"),
    [
        (300, None, 300, 0.15),
        (10, None, 10, 0.005),
        (300, 0.001, 300, 0.3),
        (300, 0.00001, 4200, 0.042),
        (30, 0.0005, 90, 0.045),
        (300, 1.0, 300, 37.5),
    ],
)
def test_a_turn_keeps_within_the_budget(interval, budget, period, seconds):
    turn = turn_of(ProbeSettings(interval_seconds=interval, budget_ratio=budget))
    assert (turn.period_seconds, turn.budget_seconds) == pytest.approx((period, seconds))


@pytest.mark.parametrize(
    ("period", "now", "served", "seconds"),
    [
        (300, 10, 0, 280),
        (300, 292, 0, 0),
        (300, 292, 300, 298),
        (300, 297, 0, 293),
        (2, 3.5, 2, 0),
        (2, 3.5, 4, 0.5),
    ],
)
def test_a_probe_starts_once_for_each_instant_and_in_good_time(period, now, served, seconds):
    assert seconds_to_launch(Turn(period, 0), now, served) == seconds


def test_waiting_for_the_instant_is_no_part_of_the_timeout_but_has_an_end():
    deadline, asleep = Deadline(2), Lap(0.5, 0, 0.5)
    deadline.note_progress("wait")
    expiries = [deadline.note_lap(asleep) for _ in range(41)]
    assert expiries == [None] * 40 + ["hung"]


def result(status, attempt, turn):
    request = probe_request(
        "unused", level=attempt.level, seed=attempt.seed or 1, hunt=attempt.hunt, turn=turn
    )
    return conclude(request, [CheckResult("fp32", status), Finished("complete")], Ending(0, None, ""), 0)


def test_a_turn_serves_a_suspect_but_does_not_pass_for_its_hunt():
    target, turn = Target(Partition(), 0), Turn(300, 0.15)
    target.record(result("wrong_answer", target.attempt_in_turn(), turn), 1)
    target.set_suspect("fp32")
    repeat = target.attempt_in_turn()
    assert (target.has_just_been_wrong, repeat.seed, repeat.hunt) == (True, 1, "fp32")
    case = target.record(result("pass", repeat, turn), 2)
    assert (case.first.hunt, case.repeat.hunt, target.has_just_been_wrong) == ("fp32", None, False)
    assert target.attempt_in_turn() == replace(repeat, seed=None)
    assert target.next_attempt(DEFAULTS, "standard", 3).hunt == "fp32"


def test_in_a_gap_the_quick_level_goes_first():
    target = Target(Partition(), -math.inf)
    levels = [target.next_attempt(DEFAULTS, "standard", 0, is_in_gap=gap).level for gap in (True, False)]
    assert levels == ["quick", "standard"]
