"""The checks on a real, idle GPU of either vendor. benchmarks/probe.py measures their speed."""

import textwrap

import pytest
from msgspec.structs import replace

from hip_exporter.model.probe import QUICK_CHECKS, CheckResult, Coverage, Finished, Injection, Opened
from rigs.probe_worker import run_script, run_worker
from rigs.voters import VOTED_CHECKS

pytestmark = pytest.mark.gpu

# Many probes in one process. `troubles` gives the results of one that did not pass.
OPEN_ONCE = """
from hip_exporter.checks.suite import run_level
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.kernels.source import device_source
from hip_exporter.model.probe import CheckResult, Injection
runtime = open_runtime(request)
runtime.load(runtime.compile(device_source()))
workspace = Workspace(runtime)
def troubles(**changes):
    messages = []
    run_level(workspace, msgspec.structs.replace(request, **changes), messages.append)
    return [each for each in messages if isinstance(each, CheckResult) and each.status != "pass"]
"""


def in_one_process(script, gpu):
    return run_script(OPEN_ONCE + textwrap.dedent(script), gpu)


def results_of(transcript):
    assert transcript.last == Finished("complete")
    return {result.name: result for result in transcript.all(CheckResult)}


def troubles_in(transcript):
    return {name: result.status for name, result in results_of(transcript).items() if result.status != "pass"}


@pytest.fixture(scope="module")
def quick(gpu):
    return run_worker(gpu)


def test_quick_passes_on_every_unit(quick):
    assert troubles_in(quick) == {}
    assert set(results_of(quick)) | {"matrix", "async_copy"} == set(QUICK_CHECKS)
    (coverage,) = quick.all(Coverage)
    assert len(coverage.seen) == coverage.expected == quick.all(Opened)[0].properties.multiprocessors


def test_a_bit_flipped_on_each_unit_in_turn_is_named(gpu, quick):
    units = quick.all(Coverage)[0].seen
    script = f"""
        injections = [Injection("wrong-answer", "integer", unit) for unit in {units!r}]
        answer([[each.bad_units for each in troubles(injection=injection)] for injection in injections])
    """
    assert in_one_process(script, gpu) == [[[unit]] for unit in units]


@pytest.mark.parametrize("check", QUICK_CHECKS)
def test_a_bit_flipped_in_a_check_fails_it_alone(gpu, quick, check):
    if check not in results_of(quick):
        pytest.skip(f"this GPU has no {check} check")
    transcript = run_worker(replace(gpu, injection=Injection("wrong-answer", check)))
    assert troubles_in(transcript) == {check: "wrong_answer"}


def test_fresh_seeds_raise_no_false_alarm(gpu):
    assert in_one_process("answer([each for seed in range(100) for each in troubles(seed=seed)])", gpu) == []


def test_standard_rates_are_below_what_the_hardware_could_do(gpu, quick):
    transcript, properties = run_worker(replace(gpu, level="standard")), quick.all(Opened)[0].properties
    assert troubles_in(transcript) == {}
    results = results_of(transcript)
    assert set(results["copy"].bytes_per_second) == {"host_to_device", "device_to_host"}
    # No unit has more than 256 FMA lanes, and clocks boost by less than half.
    peak = 2 * 256 * properties.multiprocessors * 1.5 * properties.core_clock_hertz
    assert 0 < results["fp32"].operations_per_second["fp32"] < peak
    if properties.platform == "cuda" and not properties.integrated:
        assert 0 < results["memory"].bytes_per_second["vram"] < properties.nominal_bandwidth_bytes_per_second


def test_deep_tests_nearly_all_free_memory(gpu, quick):
    free_bytes = in_one_process("answer(runtime.free_bytes())", gpu)
    transcript = run_worker(replace(gpu, level="deep"))
    assert troubles_in(transcript) == {}
    results = results_of(transcript)
    assert "sustained" in results
    assert len(results["memory"].variants) >= 8
    if not quick.all(Opened)[0].properties.integrated:
        assert results["memory"].tested_bytes >= min(0.97 * free_bytes, free_bytes - (300 << 20))


def test_a_defect_inside_one_lanes_operations_is_outvoted(gpu, quick):
    """On the first of the device's SMs or CUs, lane 5 spoils one voted result in 251."""
    absorbing = "void take_word(u32 word) {"
    script = f"""
        from hip_exporter.checks.harness.units import layout_of
        mask = layout_of(runtime.properties).mask
        defect = f"word ^= (unit_id() & {{mask}}ull) == 0 && threadIdx.x % 32 == 5 && word % 251 == 77;"
        runtime.load(runtime.compile(device_source().replace({absorbing!r}, {absorbing!r} + defect)))
        answer([layout_of(runtime.properties).name(0), [(each.name, each.bad_units) for each in troubles()]])
    """
    unit, blamed = in_one_process(script, gpu)
    if unit not in quick.all(Coverage)[0].seen:
        pytest.skip(f"this GPU has no {unit}")
    assert {name: dict(blamed).get(name) for name in VOTED_CHECKS} == {name: [unit] for name in VOTED_CHECKS}


def test_a_hunt_verifies_far_more_than_the_level_and_finds_nothing(gpu, quick):
    transcript = run_worker(replace(gpu, hunt="fp32", timeout_seconds=10))
    assert troubles_in(transcript) == {}
    hunted, plain = (results_of(each)["fp32"].verified_operations for each in (transcript, quick))
    assert hunted > 100 * plain > 0
