"""The matrix check and the sustained load on a real, idle GPU. benchmarks/heat.py measures their speed."""

import textwrap

import msgspec
import pytest

from hip_exporter.model.probe import CheckResult
from rigs.probe_worker import probe_request, real_gpus, run_script

pytestmark = pytest.mark.gpu

OPEN = """
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.reference.matrix_formats import matrix_types
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
sys.path.insert(0, "tests")
from rigs import matrix_defects
runtime = open_runtime(request)
def loaded(source):
    runtime.load(runtime.compile(source))
    return Workspace(runtime)
def result(workspace, name, level):
    return run_check(workspace, msgspec.structs.replace(request, level=level), name, lambda message: None)
"""


def on_gpu(request, script):
    return run_script(OPEN + textwrap.dedent(script), request)


@pytest.fixture(scope="module")
def gpu(kernel_cache):
    found = real_gpus(kernel_cache, "nvidia")
    if not found or int(found[0].architecture.removeprefix("sm_")) < 70:
        pytest.skip("these defects are written for an NVIDIA GPU with tensor cores")
    return probe_request(kernel_cache, "nvidia", found[0].address, partition=found[0].partitions[0])


def test_a_defect_in_each_instruction_is_named_at_its_level(gpu):
    script = """
        from hip_exporter.checks import matrix
        workspace, named = loaded(matrix_defects.with_defects(device_source())), {}
        levels = {"1 in 2^16": "standard", "1 in 2^20": "deep"}
        matrix.matrix_loads = lambda trial: []
        for each in matrix_types(runtime.properties):
            matrix.matrix_types = lambda properties: [each]
            for number, instruction in enumerate(each.instructions):
                for trigger in matrix_defects.TRIGGERS:
                    matrix_defects.plant(runtime, each.name, matrix_defects.defect(instruction, trigger, 5))
                    found = result(workspace, "matrix", levels.get(trigger, "quick"))
                    named[f"{each.name} {number}, {trigger}"] = found.bad_units
        answer(named)
    """
    named = on_gpu(gpu, script)
    assert named
    assert {defect: units for defect, units in named.items() if units != ["sm5"]} == {}


def test_each_type_has_a_rate_below_what_the_hardware_could_do(gpu):
    script = "answer([result(loaded(device_source()), 'matrix', 'standard'), runtime.properties])"
    found, properties = on_gpu(gpu, script)
    result = msgspec.convert(found, CheckResult)
    assert result.status == "pass"
    assert set(result.operations_per_second) == {f"matrix_{name}" for name in result.variants}
    # An SM's tensor cores do at most 2,048 FP16 FMAs a cycle by these instructions.
    peak = 2 * 2048 * properties["multiprocessors"] * properties["core_clock_hertz"]
    assert peak / 32 < result.operations_per_second["matrix_fp16"] < peak


def test_sustained_names_a_slow_unit_and_no_other(gpu):
    script = """
        loop = "for (u32 first = 0; first < work.rounds; first += SUSTAINED_TURNS) {"
        dawdle = "if (sizeof(Float) == 8 && unit_id() == 5) __nanosleep(100000);"
        assert device_source().count(loop) == 1
        workspace = loaded(device_source().replace(loop, loop + dawdle))
        request = msgspec.structs.replace(request, timeout_seconds=4)
        answer(result(workspace, "sustained", "deep"))
    """
    result = msgspec.convert(on_gpu(gpu, script), CheckResult)
    assert (result.status, list(result.slow_units)) == ("pass", ["sm5"])
