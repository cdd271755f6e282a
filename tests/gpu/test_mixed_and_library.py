"""Generated programs and the vendor's library on a real, idle GPU. benchmarks/programs.py tries many more."""

import pytest
from msgspec.structs import replace

from hip_exporter.model.probe import CheckResult, Injection
from rigs.probe_worker import run_worker

pytestmark = pytest.mark.gpu


def result_of(check, request):
    return next((one for one in run_worker(request).all(CheckResult) if one.name == check), None)


def test_the_program_that_a_seed_names_passes(gpu):
    result = result_of("mixed", replace(gpu, seed=7 << 32))
    assert (result.status, result.variants) == ("pass", ("program 7",))


def test_the_librarys_products_pass_and_one_wrong_bit_is_found(gpu):
    standard = replace(gpu, level="standard")
    if not (sound := result_of("library", standard)):
        pytest.skip("no matrix library is installed")
    assert sound.status == "pass", sound
    assert {"fp16", "fp32", "fp64"} <= set(sound.variants)
    spoiled = result_of("library", replace(standard, injection=Injection("wrong-answer", "library")))
    assert (spoiled.status, spoiled.mismatch_count) == ("wrong_answer", 1)
