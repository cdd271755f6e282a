"""Generated programs: what every one holds, that a seed repeats it, and that it shows a defect."""

import re
from itertools import product
from typing import get_args

import pytest

from hip_exporter.checks.harness.movement import own_scratch
from hip_exporter.checks.harness.program import build_generated, build_program
from hip_exporter.checks.harness.sweep import sweep
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.checks.harness.units import layout_of
from hip_exporter.checks.harness.vote import ballot
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.mixed import amd, nvidia
from hip_exporter.kernels.mixed.generator import program_source
from hip_exporter.kernels.mixed.operations import PLAIN, Pipe
from hip_exporter.vendors.runtime import CannotTestError
from rigs.checks import POSED_UNITS, cpu, posing_as_gpu
from rigs.probe_worker import probe_request

FEED = "INLINE To feed(From result) {"


def run(runtime, seed=0):
    return run_check(Workspace(runtime), probe_request("unused", seed=seed), "mixed", lambda _: None)


def parts_of(program):
    return re.split(r"^#elif defined\(MIXED_AMD\)$|^#else$", program_source(program), flags=re.MULTILINE)


@pytest.mark.parametrize("program", range(5))
def test_a_program_has_every_operation_and_every_pair_of_pipes(program):
    parts = parts_of(program)
    for text, table in zip(parts, (nvidia.OPERATIONS, amd.OPERATIONS, PLAIN), strict=True):
        assert [each.code for each in table if each.code not in text] == []
    for text in parts[:2]:
        assert set(re.findall(r"feed<Pipe::(\w+), Pipe::(\w+)", text)) == set(
            product(get_args(Pipe), repeat=2)
        )


def test_a_number_always_gives_the_same_program_and_no_other_does():
    assert parts_of(7) == parts_of(7)
    assert len({parts_of(program)[1] for program in range(5)}) == 5


def test_amds_programs_have_no_assembly():
    assert not re.search(r"\basm\b", "".join(parts_of(1)[1:]))


def test_the_seed_chooses_the_program_that_runs():
    runtime, seed = cpu(), 7 << 32 | 1
    assert run(runtime, seed).variants == ("program 0",)
    program = build_program(runtime, seed)
    runtime.load(program.code, program.generated)
    result = run(runtime, seed)
    assert (result.status, result.variants) == ("pass", ("program 7",))
    assert runtime.has_kernel("unit_integer")


def test_a_program_that_does_not_build_is_dropped():
    def reject(source):
        raise CannotTestError("unsupported", "internal compiler error")

    assert build_generated(reject, 7) == b""
    assert build_generated(str.encode, 7).endswith(program_source(7).encode())


def test_a_defect_between_two_pipes_names_its_unit():
    """The giver's own result is right. Only what the special functions get from a product is wrong."""
    defect = """if constexpr (FROM == Pipe::tensor && TO == Pipe::special && sizeof result == 4)
        if (UNIT == 2 && threadIdx.x == 5) result = reinterpret<From>(reinterpret<u32>(result) ^ 1 << 20);"""
    result = run(posing_as_gpu((FEED, FEED + defect), checks=["mixed"]))
    assert (result.status, result.bad_units, result.voted) == ("wrong_answer", (POSED_UNITS[2],), True)


@pytest.mark.parametrize(
    ("strikes", "status"),
    [
        ([1], "could_not_test"),
        ([1, 2], "could_not_test"),
        ([1, 1, 1, 3, 1], "could_not_test"),
        ([1, None, None, None, None, None, None, None, 1], "wrong_answer"),
    ],
    ids=["once", "then another unit", "mostly one unit", "seldom, and always one unit"],
)
def test_a_dissent_counts_only_if_the_same_units_and_no_others_repeat_it(strikes, status):
    """On an H200, a race that the compiler had made struck a few SMs in one launch, and none in the next."""
    runtime, units = posing_as_gpu(checks=["mixed"]), iter(strikes)
    launch, layout = runtime.launch, layout_of(runtime.properties)
    trial = Trial("mixed", Workspace(runtime), probe_request("unused"), print)
    ids = sweep(trial, [ballot("unit_mixed", 1, 0, argument=own_scratch(trial))])[0].unit_ids

    def struck(kernel, blocks, threads, records, inputs, repeats, *rest, **more):
        unit = next(units, None)
        fault = rest[:3] if unit is None else (layout.mask, ids[POSED_UNITS[unit]], 1)
        launch(kernel, blocks, threads, records, inputs, repeats, *fault, *rest[3:], **more)

    runtime.launch = struck
    result = run(runtime)
    assert (result.status, result.bad_units) == (status, (POSED_UNITS[1],) * (status == "wrong_answer"))


def test_no_warpgroup_product_of_a_program_reads_a_register():
    products = re.findall(r"wgmma\.mma_async\S+ \{[^}]+\}, (.)", parts_of(1)[0])
    assert set(products) == {"%"}


def test_a_race_of_ours_blames_nobody():
    race = "if constexpr (sizeof result == 4) result = reinterpret<From>(reinterpret<u32>(result) + UNIT);"
    assert run(posing_as_gpu((FEED, FEED + race), checks=["mixed"])).status == "inconclusive"
