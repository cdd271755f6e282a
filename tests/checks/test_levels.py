"""What each level runs and reports on a healthy device."""

import ctypes
import os
import threading

import pytest
from msgspec.structs import replace

from hip_exporter.checks.harness.workspace import MIB
from hip_exporter.checks.memory import GIB, size_to_test
from hip_exporter.model.device import Properties
from hip_exporter.model.probe import QUICK_CHECKS, CallFailure, CheckResult, Coverage, Stage
from hip_exporter.vendors.runtime import CannotTestError
from rigs.checks import NOT_ON_A_CPU, POSED_CHECKS, POSED_UNITS, cpu, posing_as_gpu, probe


def with_free_memory(runtime, free_bytes):
    runtime.free_bytes = lambda: free_bytes
    return runtime


def test_quick_passes_on_every_core_and_leaves_out_what_a_cpu_lacks():
    outcome = probe(cpu())
    assert list(outcome.results) == [name for name in QUICK_CHECKS if name not in NOT_ON_A_CPU]
    assert outcome.troubles == {}
    cores = sorted(os.sched_getaffinity(0))
    assert outcome.coverage == Coverage(tuple(f"cpu{core}" for core in cores), len(cores))
    assert outcome.results["memory"].tested_bytes == 16 * MIB
    assert outcome.results["launch"].launch_latency_seconds > 0
    for result in outcome.results.values():
        assert result.duration_seconds > 0
        assert not result.bytes_per_second
        assert not result.operations_per_second


def test_each_check_is_announced_before_its_result():
    messages = probe(posing_as_gpu()).messages
    assert [(type(each), each.name) for each in messages[:-1]] == [
        (kind, name) for name in POSED_CHECKS for kind in (Stage, CheckResult)
    ]


@pytest.mark.parametrize("seed", [0, -1, 2**64 + 5])
def test_matrix_passes_whatever_the_lane_layout(seed):
    outcome = probe(posing_as_gpu(), seed=seed)
    assert outcome.troubles == {}
    assert outcome.results["matrix"].variants == ("fp16", "bf16", "fp8", "e5m2", "int8")
    assert outcome.coverage == Coverage(POSED_UNITS, 4)


def test_units_out_of_reach_are_no_fault():
    outcome = probe(posing_as_gpu(multiprocessors=5))
    assert outcome.troubles == {}
    assert outcome.coverage == Coverage(POSED_UNITS, 5)


def test_an_unknown_target_passes_with_unknown_coverage():
    outcome = probe(posing_as_gpu(architecture="gfx1399"))
    assert outcome.troubles == {}
    assert "matrix" not in outcome.results
    assert outcome.coverage == Coverage((), None)


def test_a_seed_replays_the_same_work():
    def work(seed):
        runtime, sent = posing_as_gpu(), []
        copy, launch = runtime.copy, runtime.launch

        def record_copy(direction, destination, source, size_bytes):
            if direction == "host_to_device":
                sent.append(hash(ctypes.string_at(source, size_bytes)))
            copy(direction, destination, source, size_bytes)

        def record_launch(kernel, *arguments, **more):
            sent.append((kernel, arguments[3:8] if kernel.startswith("memory") else ()))
            launch(kernel, *arguments, **more)

        runtime.copy, runtime.launch = record_copy, record_launch
        probe(runtime, seed=seed)
        return sent

    assert work(1) == work(1) != work(2)


def test_standard_measures_rates():
    runtime = cpu()
    runtime.properties = replace(runtime.properties, l2_cache_bytes=MIB)
    outcome = probe(runtime, level="standard")
    assert outcome.troubles == {}
    given = {
        name: [
            rate
            for rate, value in {**result.bytes_per_second, **result.operations_per_second}.items()
            if value > 0
        ]
        for name, result in outcome.results.items()
    }
    assert (given["fp32"], given["copy"]) == (["fp32"], ["host_to_device", "device_to_host"])
    assert (given["memory"], outcome.results["memory"].tested_bytes) == (["vram"], 64 * MIB)


def test_deep_runs_ten_patterns_and_a_sustained_load_with_progress():
    outcome = probe(with_free_memory(posing_as_gpu(), 274 * MIB), level="deep", timeout_seconds=1)
    assert outcome.troubles == {}
    memory = outcome.results["memory"]
    assert (memory.tested_bytes, len(set(memory.variants))) == (18 * MIB, 10)
    assert not memory.bytes_per_second  # so small a buffer fits in a cache
    assert outcome.results["matrix"].operations_per_second["matrix_fp16"] > 0
    assert outcome.results["sustained"].variants[:3] == ("fp32", "fp64", "matrix_fp16")
    for name in ("memory", "sustained"):
        ratios = [
            each.done_ratio for each in outcome.messages if isinstance(each, Stage) and each.name == name
        ]
        assert ratios == sorted(ratios)
        assert (ratios[0], ratios[-1]) == (0, 1)


def test_a_full_card_is_no_fault():
    outcome = probe(with_free_memory(cpu(), 10 * MIB), level="standard")
    assert outcome.troubles == {"memory": "could_not_test"}
    assert outcome.results["memory"].skip.reason == "low_memory"


def test_a_refused_allocation_is_reported_and_ends_only_its_check():
    runtime, failure = cpu(), CallFailure("mmap", 12, "ENOMEM", "", "", "cpu")
    allocate = runtime.allocate

    def refuse_much(size_bytes):
        if size_bytes > 16 * MIB:
            raise CannotTestError("low_memory", "full", failure)
        return allocate(size_bytes)

    runtime.allocate = refuse_much
    outcome = probe(runtime, level="standard")
    assert outcome.troubles == {"memory": "could_not_test"}
    assert failure in outcome.messages


H100 = Properties("cuda", "H100", "sm_90", l2_cache_bytes=50 * MIB)
MI300X = Properties("hip", "MI300X", "gfx942", l2_cache_bytes=4 * MIB)
APU = Properties("hip", "Radeon 8060S", "gfx1151", integrated=True)
CPU = Properties("cpu", "Xeon", "x86_64")


@pytest.mark.parametrize(
    ("level", "properties", "free_mib", "tested_mib"),
    [
        ("standard", MI300X, 190_000, 1024),
        ("standard", replace(H100, l2_cache_bytes=GIB // 2), 80_000, 2048),
        ("standard", H100, 1000, 500),
        ("standard", CPU, 64_000, 64),
        ("deep", H100, 80_000, 78_400),
        ("deep", H100, 4000, 3744),
        ("deep", H100, 200, 0),
        ("deep", APU, 96_000, 8192),
        ("deep", APU, 2000, 500),
        ("deep", CPU, 64_000, 256),
        ("deep", CPU, 200, 50),
    ],
)
def test_how_much_memory_is_tested(level, properties, free_mib, tested_mib):
    assert size_to_test(level, properties, free_mib * MIB) == tested_mib * MIB


def test_work_that_a_refused_check_left_queued_does_not_spoil_the_next():
    runtime, refused, waiting = cpu(), [], threading.Event()
    copy, wait = runtime.copy, runtime.wait

    def refuse_with_a_read_in_flight(direction, destination, source, size_bytes):
        if direction == "device_to_host" and size_bytes > 1024 and not refused:
            refused.append(True)
            waiting.clear()
            runtime.call_back(waiting.wait)
            copy(direction, destination, source, size_bytes)
            raise CannotTestError("low_memory", "full")
        copy(direction, destination, source, size_bytes)

    runtime.copy, runtime.wait = refuse_with_a_read_in_flight, lambda: (waiting.set(), wait())
    assert probe(runtime).troubles == {"integer": "could_not_test"}


def test_a_hunted_check_runs_last_and_has_one_result():
    outcome, plain = probe(cpu(), hunt="integer", timeout_seconds=0.4), probe(cpu())
    names = [each.name for each in outcome.messages if isinstance(each, CheckResult)]
    assert names == [*(name for name in plain.results if name != "integer"), "integer"]
    assert outcome.troubles == {}
    assert probe(cpu(), hunt="nothing").troubles == {"nothing": "could_not_test"}
