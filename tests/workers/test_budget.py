"""How a probe spends a tenant's time, and holds deep memory, on a device whose clock the test keeps."""

from types import SimpleNamespace

import pytest

from hip_exporter.checks import memory, suite
from hip_exporter.checks.harness import allowance
from hip_exporter.checks.harness.workspace import MIB, Workspace
from hip_exporter.model.probe import Asking, CheckResult, Turn
from rigs.checks import posing_as_gpu, probe, wrong_answer
from rigs.probe_worker import probe_request

FIRST_LAUNCH_SECONDS = 0.0001
CHECKS = ("integer", "fp32", "memory")


@pytest.fixture
def device(monkeypatch):
    """A launch takes 0.1 ms for each of the quick level's rounds. Nothing sleeps."""
    runtime, first_rounds, marks = posing_as_gpu(), {}, []
    runtime.launches, runtime.seconds, runtime.naps = [], 0.0, []
    launch = runtime.launch

    def timed_launch(kernel, blocks, threads, *arguments, **more):
        if kernel.startswith("unit_") and (rounds := arguments[6]):
            seconds = FIRST_LAUNCH_SECONDS * rounds / first_rounds.setdefault(kernel, rounds)
            runtime.launches.append(SimpleNamespace(kernel=kernel, seconds=seconds, seed=arguments[7]))
            runtime.seconds += seconds
        launch(kernel, blocks, threads, *arguments, **more)

    runtime.launch = timed_launch
    runtime.mark = lambda: marks.append(runtime.seconds) or len(marks) - 1
    runtime.elapsed_seconds = lambda start, end: marks[end] - marks[start]
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: 0, sleep=runtime.naps.append))
    monkeypatch.setattr(suite, "checks_at", lambda level: CHECKS)
    return runtime


def spend(device, seconds, **changes):
    return probe(device, turn=Turn(0.001, seconds), **changes)


def seconds_in(device, check):
    return sum(each.seconds for each in device.launches if check in each.kernel)


def test_the_budget_is_spent_evenly_on_new_operands_in_short_launches(device):
    plain = probe(device).results
    device.launches.clear()
    outcome = spend(device, 0.06)
    assert outcome.troubles == {}
    assert sum(isinstance(each, CheckResult) for each in outcome.messages) == len(CHECKS)
    cost = 0.022 + 0.0004 * len(device.naps) + seconds_in(device, "")
    assert 0.055 < cost <= 0.06
    assert max(each.seconds for each in device.launches) == pytest.approx(0.0015)
    assert len({each.seed for each in device.launches}) == len(device.launches)
    for check in ("integer", "fp32"):
        assert outcome.results[check].verified_operations > 20 * plain[check].verified_operations
    assert device.naps[-1] == pytest.approx(4 * (cost - 0.022), rel=0.1), "a quarter of the GPU's time"


def test_a_budget_that_the_context_uses_up_buys_the_quick_level_alone(device):
    assert spend(device, 0.02).results.keys() == set(CHECKS)
    assert {each.seconds for each in device.launches} == {FIRST_LAUNCH_SECONDS}


def test_a_check_under_suspicion_is_served_first_with_half(device, monkeypatch):
    monkeypatch.setattr(suite, "checks_at", lambda level: ("integer", "fp32", "fp64", "special"))
    spend(device, 0.06, hunt="fp64")
    longer = [each.kernel for each in device.launches if each.seconds > FIRST_LAUNCH_SECONDS]
    assert "fp64" in longer[0]
    assert seconds_in(device, "fp64") / seconds_in(device, "") == pytest.approx(0.5, abs=0.1)


def test_a_suspect_that_holds_no_vote_is_repeated(device):
    fills, launch = [], device.launch
    device.launch = lambda kernel, *rest, **more: (fills.append(kernel), launch(kernel, *rest, **more))
    assert spend(device, 0.028, hunt="memory").troubles == {}
    assert fills.count("memory_fill_bytes") > 2


def test_a_wrong_answer_is_reported_before_any_spending(device):
    outcome = spend(device, 0.04, injection=wrong_answer("fp32"))
    assert outcome.troubles == {"fp32": "wrong_answer"}
    assert next(iter(outcome.results)) == "fp32"


@pytest.mark.parametrize(("asks", "holds"), [(True, 5), (False, 1)])
def test_deep_memory_is_held_briefly_and_only_just_after_asking(monkeypatch, asks, holds):
    """Each pattern takes a quarter of a second."""
    runtime, events, now = posing_as_gpu(), [], [0.0]
    workspace, allocate, free = Workspace(runtime), runtime.allocate, runtime.free
    runtime.free_bytes = lambda: 274 * MIB
    runtime.allocate = lambda size: events.append("take") or allocate(size)
    runtime.free = lambda address: events.append("give") or free(address)
    monkeypatch.setattr(memory, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def report(message):
        if message == Asking():
            events.append("ask")
        else:
            now[0] += 0.25

    request = probe_request("unused", level="deep", asks_for_memory=asks)
    result = suite.run_check(workspace, request, "memory", report)
    assert (result.status, result.tested_bytes, now[0]) == ("pass", 18 * MIB, 2.5)
    assert events == (["ask"] * asks + ["take", "give"]) * holds
