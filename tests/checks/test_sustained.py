"""The sustained load: the length of its launches, the faults that it finds, and the units that lag."""

import itertools
from types import SimpleNamespace

import pytest

from hip_exporter.checks.harness import rates
from hip_exporter.checks.harness.pace import Pace
from hip_exporter.checks.harness.sweep import Job
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from rigs.checks import POSED_UNITS, posing_as_gpu
from rigs.probe_worker import probe_request

# A unit does wrong in the launches whose free argument is one of these.
WRONG, SLOW = 0xBAD, 0x510
MISBEHAVIOUR = (
    "record->results[threadIdx.x] = result;",
    f"if (UNIT == 2 && argument == {WRONG} && threadIdx.x == 9) result ^= 1; "
    f"if (UNIT == 2 && argument == {SLOW} && threadIdx.x == 0) "
    "for (u64 end = wall_ticks() + 30000000; wall_ticks() < end;) {} "
    "record->results[threadIdx.x] = result;",
)


def sustained_result(kernel="", misbehaviour=0):
    runtime = posing_as_gpu(MISBEHAVIOUR)
    runtime.free_bytes = lambda: 0
    launch = runtime.launch

    def launch_badly(name, *arguments, **options):
        if name == kernel:
            arguments = (*arguments[:-1], misbehaviour) if misbehaviour else None
        if arguments:
            launch(name, *arguments, **options)

    runtime.launch = launch_badly
    request = probe_request("unused", level="deep", timeout_seconds=0.04)
    return run_check(Workspace(runtime), request, "sustained", lambda message: None)


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("kernel", "detail"),
    [
        ("unit_sustained_fp32", "fp32 load"),
        ("unit_sustained_fp64", "fp64 load"),
        ("unit_matrix_load_bf16", "matrix_bf16 load"),
        ("unit_matrix_load_int8", "matrix_int8 load"),
        ("unit_matrix_fp8", "fp8"),  # one of the checks that are repeated while the card is hot
    ],
)
def test_a_wrong_answer_in_any_part_names_its_unit(kernel, detail):
    result = sustained_result(kernel, WRONG)
    assert (result.status, result.bad_units) == ("wrong_answer", (POSED_UNITS[2],))
    assert result.mismatches[0].detail.endswith(f"{detail}, thread 9")


@pytest.mark.endurance
def test_memory_that_is_not_written_fails():
    result = sustained_result("memory_fill")
    assert result.status == "wrong_answer"
    assert result.mismatches[0].offset_bytes is not None


@pytest.mark.endurance
def test_a_unit_that_is_slow_at_one_load_is_named_and_still_passes():
    result = sustained_result("unit_sustained_fp64", SLOW)
    assert (result.status, list(result.slow_units)) == ("pass", [POSED_UNITS[2]])
    assert result.slow_units[POSED_UNITS[2]] > 2
    assert result.verified_operations > 0


def launch_of(units=16, **unusual):
    return {f"sm{number}": [100] for number in range(units)} | unusual


@pytest.mark.parametrize(
    ("launches", "slow"),
    [
        pytest.param([launch_of(sm3=[ticks]) for ticks in (5000, 310, 400)], {"sm3": 3.1}, id="always slow"),
        pytest.param([launch_of(sm3=[190])] * 3, {}, id="a little slow"),
        pytest.param([launch_of(sm3=[ticks]) for ticks in (900, 900, 100, 900)], {}, id="preempted"),
        pytest.param([launch_of(sm3=[900])] * 2, {}, id="seen too seldom"),
        pytest.param([launch_of(sm3=[400] * 4)] * 3, {}, id="given more blocks"),
        pytest.param([launch_of(sm3=[1200] * 4)] * 3, {"sm3": 3.0}, id="given more blocks and slow"),
        pytest.param([launch_of(sm1=[900], sm2=[900], sm3=[900])] * 3, {}, id="another kind of core"),
        pytest.param([launch_of(3, sm1=[900])] * 3, {}, id="too few to compare"),
        pytest.param([{f"sm{number}": [0] for number in range(8)}] * 3, {}, id="no clock"),
    ],
)
def test_which_units_are_slow(launches, slow):
    pace = Pace()
    for ticks in launches:
        pace.add(ticks)
    assert pace.slow_units(2) == slow


@pytest.mark.parametrize(
    ("misreadings", "repeats"),
    [({}, 400), ({1: 0.05}, 400), ({2: 0.05}, 400), ({0: 0.0}, 400), (dict.fromkeys(range(99), 0.0), 64)],
)
def test_one_bad_timing_does_not_shorten_a_load_nor_a_stopped_timer_stretch_it(
    monkeypatch, misreadings, repeats
):
    launches = itertools.count()

    def run(trial, job, variant):
        return SimpleNamespace(kernel_seconds=misreadings.get(next(launches), job.repeats * 1e-5))

    monkeypatch.setattr(rates, "vote_once", run)
    load = rates.Load("fp32", lambda repeats: Job("kernel", b"", [0], repeats), 1)
    assert rates.sized_job(SimpleNamespace(clean=True), load, 0.004).repeats == repeats
